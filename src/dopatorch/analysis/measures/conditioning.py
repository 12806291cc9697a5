"""Measures of conditioning and of dopamine's responses."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import mean_where
from dopatorch.analysis.trials import on_last_trial, require_trials, steady_state, trials_run
from dopatorch.core import Count, Index
from dopatorch.training.results import Results


def _rising(steps: tuple[int, int]) -> tuple[int, int]:
    if steps[0] >= steps[1]:
        raise ValueError("the first step must come before the second")
    return steps


Span = Annotated[tuple[Index, Index], AfterValidator(_rising)]


def _last(results: Results, labels: dict[str, str]) -> dict[str, Measure]:
    require_trials(results)
    readings = {name: Measure(on_last_trial(results, name), label) for name, label in labels.items()}
    return {"trials": Measure(trials_run(results), "trials")} | readings


def errors(results: Results) -> dict[str, Measure]:
    """δ on the last trial."""
    return _last(results, {"delta_cue": "last δ at the cue", "delta_reward": "last δ at the reward"})


def expectation(results: Results) -> dict[str, Measure]:
    """What is expected on the last trial, which in most designs is a probe."""
    return _last(
        results, {"prediction": "last v before reward", "peak_value": "peak v", "response": "peak CR"}
    )


def shift(results: Results) -> dict[str, Measure]:
    """The overlap is the largest min(δ at the cue, δ at the reward) on any one trial."""
    last = errors(results)
    both = np.minimum(results.table("delta_cue"), results.table("delta_reward"))
    return last | {
        "overlap": Measure(np.fmax.reduce(both, 1), "overlap"),
        "between": Measure(np.fmax.reduce(results.table("delta_between"), 1), "largest δ between"),
    }


def steady(results: Results) -> dict[str, Measure]:
    """Mean responses over the second half of the trials."""
    require_trials(results)
    late = steady_state(results)
    rewarded = results.table("return") != 0
    cued = results.table("cue_at") >= 0  # without a cue there is nothing to omit
    outcome = results.table("delta_reward")
    return {
        "delta_cue": Measure(mean_where(results.table("delta_cue"), late), "δ at the cue"),
        "delta_rewarded": Measure(mean_where(outcome, late & rewarded), "δ at a reward"),
        "delta_omitted": Measure(mean_where(outcome, late & cued & ~rewarded), "δ at an omission"),
    }


def reversal_points(results: Results) -> dict[str, Measure]:
    """Each channel's mean V over the second half of the trials."""
    require_trials(results)
    names = [name for name in results.run.history.tables if name.startswith("reversal_")]
    late = steady_state(results)
    return {name: Measure(mean_where(results.table(name), late), f"V{k}") for k, name in enumerate(names)}


def agency(results: Results, early: Span = (40, 80), last: Count = 100) -> dict[str, Measure]:
    """The share of action 0 in the blocks within some `early` steps, and within the `last` ones.

    The first is missing if the run ends before those steps do, and the second if the two overlap.
    """
    presses = results.table("presses")
    ends = results.table("steps").cumsum(1)
    starts = ends - results.table("steps")
    total = ends[:, -1:]
    first = (starts >= early[0]) & (ends <= early[1]) & (total >= early[1])
    final = (starts >= total - last) & (total - last >= early[1])
    measures = {
        "early_presses": Measure(mean_where(presses, first), f"action 0, steps {early[0]}–{early[1] - 1}"),
        "final_presses": Measure(mean_where(presses, final), f"action 0, last {last} steps"),
    }
    if "contingency" in results.run.history.tables:
        measures["contingency"] = Measure(results.table("contingency")[:, -1], "contingency learnt")
    return measures
