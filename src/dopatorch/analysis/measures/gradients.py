"""Measures for policy gradients. Where one does not apply, it gives nothing."""

from collections.abc import Callable

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.survey import Survey, per_learner
from dopatorch.envs.gradient_tasks import TwoState
from dopatorch.training.results import Results


def _of_policies(results: Results, measure: Callable[[Survey, np.ndarray], np.ndarray]) -> np.ndarray:
    def ask(survey: Survey) -> np.ndarray:
        policies = survey.policies()
        return np.full(survey.count, np.nan) if policies is None else measure(survey, policies)

    return per_learner(results.run, ask)


def chance_of_action(results: Results, state: int, action: int) -> np.ndarray:
    """π(a|s) of each learner's final policy."""
    return _of_policies(results, lambda _, policies: policies[:, state, action])


def all_in(results: Results, task: type) -> bool:
    return all(isinstance(cohort.env, task) for cohort in results.run.cohorts)


def exact_value(results: Results) -> dict[str, Measure]:
    """J of each learner's final policy, by dynamic programming with the agent's γ."""
    values = _of_policies(results, lambda survey, policies: survey.from_start(survey.evaluate(policies)))
    return {"exact_value": Measure(values, "exact value of the final policy")}


def escape(results: Results) -> dict[str, Measure]:
    """Whether a learner on the two-state task mostly leaves i, and stays in j 99 times in 100."""
    if not all_in(results, TwoState):
        return {}
    stays_in_i = chance_of_action(results, 0, 1)
    stays_in_j = chance_of_action(results, 1, 1)
    escaped = np.where(np.isnan(stays_in_i), np.nan, (stays_in_i < 0.5) & (stays_in_j > 0.99))
    return {"escaped": Measure(escaped, "left the plateau", "count")}


def gradient_estimates(results: Results) -> np.ndarray:
    """What each frozen actor was asked to add to its last output, per episode and summed over features."""
    values = np.full(results.run.size, np.nan)
    for cohort in results.run.cohorts:
        if (proposed := getattr(getattr(cohort.agent, "actor", None), "proposed", None)) is not None:
            values[cohort.learner.cpu().numpy()] = proposed[:, :, -1].double().sum((1, 2)).cpu().numpy()
    return np.where(results.overflowed, np.nan, values / results.settings.episodes)


def estimates(results: Results) -> dict[str, Measure]:
    """A rule's estimate of the gradient. The mean of `variance` over seeds is that of one episode's."""
    samples, seeds = results.by_point(gradient_estimates(results)), results.settings.seeds
    squares = (
        (samples - samples.mean(1, keepdims=True)) ** 2
        * results.settings.episodes
        * seeds
        / (seeds - 1 or np.nan)
    )
    return {
        "estimate": Measure(samples.ravel(), "mean estimate"),
        "variance": Measure(squares.ravel(), "variance per episode"),
    }
