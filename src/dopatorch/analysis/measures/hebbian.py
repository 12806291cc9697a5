"""Measures of correlation-based learning."""

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.envs.reflex import Pairing
from dopatorch.training.results import Results


def drift(results: Results) -> dict[str, Measure]:
    """The factor by which w₁ changes after the last pairing. It is 1 for a rule that is stable."""
    w = results.table("w_1")
    factor = np.full(len(w), np.nan)
    for cohort in results.run.cohorts:
        if isinstance(cohort.env, Pairing):
            who, pairings = cohort.learner.cpu().numpy(), cohort.env.pairings.cpu().numpy()
            stopped = (pairings > 0) & (pairings < w.shape[1])
            factor[who[stopped]] = w[who[stopped], -1] / w[who[stopped], pairings[stopped] - 1]
    factor[np.isinf(factor)] = np.nan  # a weight of 0 has no factor
    return {"final_w_1": Measure(w[:, -1], "final w₁"), "drift": Measure(factor, "its growth after pairing")}
