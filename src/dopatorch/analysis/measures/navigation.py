"""Measures of learning a path."""

from typing import NamedTuple

import numpy as np
from torch import nn

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.routes import shortest_routes
from dopatorch.analysis.statistics import final_window
from dopatorch.core import Count, Positive
from dopatorch.training.results import Results

# In the standard arena, whose shortest path takes 18 steps, these make 45 steps and 100.
LEARNT = 45 / 18
ASTRAY = 100 / 18
LAST = 50
WINDOWS = 6  # a run that is this many times as long as its final window has had its chance to learn
LOST = 3  # a trial that was cut short might have lasted this many times the limit for divergence


class _Trials(NamedTuple):
    """Each is (learners, episodes)."""

    steps: np.ndarray
    shortest: np.ndarray
    found: np.ndarray
    """Whether the trial ended in the best goal."""
    cut: np.ndarray
    """Whether the time limit ended it."""


def _trials(results: Results) -> _Trials:
    run = results.run
    steps = results.table("steps")
    ended = results.table("terminated") == 1
    routes = {}
    keys = []
    for point in run.points:  # most grids leave the task alone
        key = repr([(name, x) for name, x in point.items() if "." not in name or name.startswith("env.")])
        if key not in routes:
            routes[key] = shortest_routes(run.build(point).env, steps.shape[1])
        keys += [key] * results.settings.seeds
    shortest = np.array([routes[key].steps for key in keys])
    best = np.array([routes[key].reward for key in keys])
    return _Trials(steps, shortest, ended & (results.table("return") >= best[:, None]), ~ended)


def _is_blank(agent: nn.Module, learners: int) -> np.ndarray:
    """Whether each learner's weights are all alike, as before it has learnt anything."""
    rows = [weight.reshape(learners, -1) for weight in agent.parameters() if weight.numel()]
    if not rows:  # it keeps what it learns elsewhere
        return np.zeros(learners, bool)
    return np.all([(row.amin(1) == row.amax(1)).cpu().numpy() for row in rows], 0)


def _blank(results: Results) -> np.ndarray:
    blank = np.zeros(results.run.size, bool)
    for cohort in results.run.cohorts:
        blank[cohort.learner.cpu().numpy()] = _is_blank(cohort.agent, len(cohort.learner))
    return blank


def _moving_sums(table: np.ndarray, window: int) -> np.ndarray:
    totals = np.pad(table.cumsum(1, float), ((0, 0), (1, 0)))
    return totals[:, window:] - totals[:, :-window]


def _learning_times(trials: _Trials, allowed: np.ndarray, window: int) -> np.ndarray:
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


def _divergent(trials: _Trials, limits: np.ndarray, times: np.ndarray, last: int, wanted: int) -> np.ndarray:
    """1, 0, or NaN where it is not yet known."""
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


def convergence(
    results: Results,
    criterion: Positive | None = None,
    window: Count = 10,
    last: Count | None = None,
    divergent: Positive | None = None,
) -> dict[str, Measure]:
    """How soon and how well a path is learnt.

    The learning time is the first trial, counted from 1, at which the last `window` trials all reach the
    best goal, in at most `criterion` steps on average. It is inf if that does not happen within the run.
    A learner is divergent if its `last` trials average more than `divergent` steps, although it had learnt
    before them or, in a run six times as long, has stopped improving. Where it is too soon to tell, or the
    time limit hides the answer, that is missing. A learner with blank weights has done neither.

    Args:
        criterion: by default 2.5 times the steps of the shortest path.
        last: by default 50, or the last sixth of a shorter run.
        divergent: by default 5.6 times the steps of the shortest path.
    """
    trials = _trials(results)
    episodes = results.settings.episodes
    final = final_window(episodes, last or max(1, min(LAST, episodes // WINDOWS)))
    allowed = LEARNT * trials.shortest if criterion is None else np.full_like(trials.shortest, criterion)
    limits = ASTRAY * trials.shortest if divergent is None else np.full_like(trials.shortest, divergent)
    times = _learning_times(trials, allowed, window)
    verdicts = _divergent(trials, limits, times, final, last or LAST)
    blank = _blank(results)
    times[blank & np.isfinite(times)] = np.inf
    verdicts[blank] = 0
    beyond = "never" if blank.all() or episodes >= WINDOWS * LAST else f"over {episodes}"
    return {
        "first_steps": Measure(trials.steps[:, 0], "steps, first trial"),
        "final_steps": Measure(trials.steps[:, -final:].mean(1), f"median steps, last {final}", "median"),
        "learning_time": Measure(times, "median trials to learn", "median", beyond),
        "divergent": Measure(verdicts, "divergent", "count"),
    }


def latency(results: Results, block: Count = 4) -> dict[str, Measure]:
    """The mean time to the platform in the first and in the last block of trials, as on a day of training.

    A block is at most half of the run.
    """
    seconds = results.table("latency")
    block = min(block, max(1, seconds.shape[1] // 2))
    return {
        "first_latency": Measure(seconds[:, :block].mean(1), f"latency (s), first {block}"),
        "final_latency": Measure(seconds[:, -block:].mean(1), f"latency (s), last {block}"),
    }
