"""Measures against the exact solution of a finite task. On any other task they give nothing."""

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.survey import Survey, per_learner
from dopatorch.training.results import Results


def value_error(results: Results) -> dict[str, Measure]:
    """A predictor's root-mean-square error at the end."""
    errors = per_learner(results.run, Survey.errors)
    return {} if np.isnan(errors).all() else {"value_error": Measure(errors, "RMS error")}


def greedy_return(results: Results) -> dict[str, Measure]:
    """The exact discounted return of each learner's preferred actions. With γ = 1 a loop gives −inf."""
    returns = per_learner(results.run, Survey.greedy_returns)
    return (
        {}
        if np.isnan(returns).all()
        else {"greedy_return": Measure(returns, "median greedy return", "median")}
    )
