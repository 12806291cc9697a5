"""Random-effects model selection, in which each subject may follow another model.

After Stephan et al. (2009) and Rigoux et al. (2014).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

MAX_ITERATIONS = 100_000
TOLERANCE = 1e-8  # in subjects
NODES = 200  # of the quadrature


class Selection(NamedTuple):
    """What is known of how frequent some models are in the population. Arrays have an entry for each."""

    counts: np.ndarray
    """The parameters of the frequencies' Dirichlet distribution."""
    exceedance: np.ndarray
    """The probability that the model is the most frequent."""
    omnibus_risk: float
    """The probability that all are equally frequent."""

    @property
    def frequency(self) -> np.ndarray:
        """The expected share of subjects who follow the model."""
        return self.counts / self.counts.sum()

    @property
    def protected_exceedance(self) -> np.ndarray:
        """`exceedance`, allowing that the differences may be due to chance."""
        return (1 - self.omnibus_risk) * self.exceedance + self.omnibus_risk / len(self.counts)


def select(evidence: np.ndarray, prior: float = 1.0) -> Selection:
    """From the log evidences, (subjects, models). Each model starts with a count of `prior` subjects."""
    evidence = evidence - evidence.max(1, keepdims=True)
    counts = start = np.full(evidence.shape[1], float(prior))
    for _ in range(MAX_ITERATIONS):
        follows = special.softmax(evidence + special.digamma(counts), axis=1)
        before, counts = counts, start + follows.sum(0)
        if np.abs(counts - before).max() < TOLERANCE:
            break
    explained = (follows * evidence + special.entr(follows)).sum()
    if_unequal = explained + _log_beta(counts) - _log_beta(start)
    if_equal = special.logsumexp(evidence, axis=1, b=1 / len(counts)).sum()
    return Selection(counts, exceedance(counts), float(special.expit(if_equal - if_unequal)))


def exceedance(counts: np.ndarray) -> np.ndarray:
    """The probability that each share of a Dirichlet distribution is the largest.

    The shares are in proportion to gamma variables, so it is an integral over the quantiles of each.
    """
    nodes, weights = special.roots_sh_legendre(NODES)
    chances = []
    for k, count in enumerate(counts):
        own = special.gammaincinv(count, nodes)
        others_below = special.gammainc(np.delete(counts, k)[:, None], own).prod(0)
        chances.append(others_below @ weights)
    return np.array(chances) / sum(chances)


def _log_beta(counts: np.ndarray) -> float:
    return special.gammaln(counts).sum() - special.gammaln(counts.sum())
