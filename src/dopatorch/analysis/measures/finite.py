"""Measures against the exact solution of a finite task. On any other task they give nothing."""

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.survey import Survey, per_learner, surveys
from dopatorch.training.results import Results


def value_error(results: Results) -> dict[str, Measure]:
    """A predictor's root-mean-square error at the end."""
    errors = per_learner(results.run, Survey.errors)
    return {} if np.isnan(errors).all() else {"value_error": Measure(errors, "RMS error")}


def greedy_return(results: Results) -> dict[str, Measure]:
    """The exact discounted return of each learner's preferred actions, and their expected steps to the end.

    A loop takes inf steps, and with γ = 1 its costs sum to −inf. A task without an end has no steps.
    """
    returns, steps = np.full((2, results.run.size), np.nan)
    acts = False
    ends = False
    with results.run.environment(), np.errstate(all="ignore"):
        for numbers, survey in surveys(results.run):
            returns[numbers], steps[numbers] = survey.greedy_outcomes()
            acts |= not survey.predicts
            ends |= bool(survey.model.terminal.any())
    measures = {}
    if acts:
        measures["greedy_return"] = Measure(returns, "median greedy return", "median")
    if acts and ends:
        measures["greedy_steps"] = Measure(steps, "median greedy steps", "median")
    return measures
