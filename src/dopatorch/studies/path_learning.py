"""Judges from the steps of each trial when a learner had learnt its path, and whether it then diverged."""

from typing import NamedTuple

import numpy as np

from dopatorch.analysis.routes import shortest_routes
from dopatorch.training.results import Results

WINDOWS = 6  # a run that is this many times as long as its final window has had its chance to learn
LOST = 3  # a trial that was cut short might have lasted this many times the limit for divergence


class PathTrials(NamedTuple):
    """How each trial went. Each field is (learners, episodes)."""

    steps: np.ndarray
    shortest: np.ndarray
    """The steps of the shortest path."""
    found: np.ndarray
    """Whether the trial ended in the best goal."""
    cut: np.ndarray
    """Whether the time limit ended it."""


def path_trials(results: Results) -> PathTrials:
    """The trials of a run, beside the shortest paths of its tasks."""
    steps = results.table("steps")
    ended = results.table("terminated") == 1
    routes = {}
    keys = []
    for point, settings in enumerate(results.grid):  # most grids leave the task alone
        key = repr([(name, x) for name, x in settings.items() if "." not in name or name.startswith("env.")])
        if key not in routes:
            routes[key] = shortest_routes(results.untrained(point).env, steps.shape[1])
        keys += [key] * results.settings.seeds
    shortest = np.array([routes[key].steps for key in keys])
    best = np.array([routes[key].reward for key in keys])
    return PathTrials(steps, shortest, ended & (results.table("return") >= best[:, None]), ~ended)


def is_blank(results: Results) -> np.ndarray:
    """Whether each learner's weights are all alike, as before it has learnt anything, (learners,)."""
    blank = np.zeros(results.size, bool)
    for population in results.populations():
        numbers = population.learner.cpu().numpy()
        rows = [
            weight.reshape(len(numbers), -1) for weight in population.agent.parameters() if weight.numel()
        ]
        if rows:  # otherwise it keeps what it learns elsewhere
            blank[numbers] = np.all([(row.amin(1) == row.amax(1)).cpu().numpy() for row in rows], 0)
    return blank


def _moving_sums(table: np.ndarray, window: int) -> np.ndarray:
    totals = np.pad(table.cumsum(1, float), ((0, 0), (1, 0)))
    return totals[:, window:] - totals[:, :-window]


def learning_times(trials: PathTrials, allowed: np.ndarray, window: int) -> np.ndarray:
    """The trial that ends each learner's first `window` successes within the `allowed` steps on average.

    It is counted from 1. It is inf if there is none, and NaN if that cannot be known.
    """
    if trials.steps.shape[1] < window:
        return np.full(len(allowed), np.nan)
    short = _moving_sums(trials.steps, window) <= _moving_sums(allowed, window)
    learnt = short & (_moving_sums(trials.found, window) == window)
    times = np.where(learnt.any(1), window + learnt.argmax(1), np.inf)
    return np.where(np.isnan(allowed).any(1), np.nan, times)


def _improving(steps: np.ndarray, last: int) -> np.ndarray:
    """Whether the last trials are shorter than those before them, by three standard errors."""
    late = steps[:, -last:]
    earlier = steps[:, -3 * last : -last]
    error = np.sqrt(late.var(1) / late.shape[1] + earlier.var(1) / earlier.shape[1])
    return earlier.mean(1) - late.mean(1) > 3 * error


def is_divergent(
    trials: PathTrials, limits: np.ndarray, times: np.ndarray, last: int, wanted: int
) -> np.ndarray:
    """Whether each learner's `last` trials average more steps than `limits`: 1, 0, or NaN if not yet known.

    `times` are the learning times. Only a run of twice the `wanted` window can show that a learner diverged.
    """
    episodes = trials.steps.shape[1]
    steps = trials.steps[:, -last:]
    limit = limits[:, -last:].mean(1)
    at_worst = np.where(trials.cut[:, -last:], np.maximum(steps, LOST * limit[:, None]), steps)
    verdict = np.where(at_worst.mean(1) <= limit, 0.0, np.nan)
    if episodes >= 2 * wanted:
        had_its_chance = times <= episodes - last
        if episodes >= WINDOWS * wanted:
            had_its_chance |= ~_improving(trials.steps, last)
        verdict[had_its_chance & (steps.mean(1) > limit)] = 1.0
    return verdict
