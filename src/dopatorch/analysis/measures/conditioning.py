"""Measures of conditioning and of dopamine's responses."""

import numpy as np

from dopatorch.analysis.measures import Measure
from dopatorch.analysis.trials import on_last_trial, require_trials, steady_state, trials_run
from dopatorch.core import Index
from dopatorch.training.results import Results


def _mean(table: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Over each learner's chosen trials that have the reading."""
    where = where & ~np.isnan(table)
    return np.where(where, table, 0).sum(1) / where.sum(1)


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
    late, rewarded, outcome = (
        steady_state(results),
        results.table("return") != 0,
        results.table("delta_reward"),
    )
    return {
        "delta_cue": Measure(_mean(results.table("delta_cue"), late), "δ at the cue"),
        "delta_rewarded": Measure(_mean(outcome, late & rewarded), "δ at a reward"),
        "delta_omitted": Measure(_mean(outcome, late & ~rewarded), "δ at an omission"),
    }


def reversal_points(results: Results) -> dict[str, Measure]:
    """Each channel's mean V over the second half of the trials."""
    require_trials(results)
    names = [name for name in results.run.history.tables if name.startswith("reversal_")]
    late = steady_state(results)
    return {name: Measure(_mean(results.table(name), late), f"V{k}") for k, name in enumerate(names)}


def agency(results: Results, early: tuple[Index, Index] = (40, 80), last: Index = 100) -> dict[str, Measure]:
    """The share of action 0 in the blocks within some `early` steps, and within the `last` ones."""
    presses, ends = results.table("presses"), results.table("steps").cumsum(1)
    starts = ends - results.table("steps")
    measures = {
        "early_presses": Measure(
            _mean(presses, (starts >= early[0]) & (ends <= early[1])),
            f"action 0, steps {early[0]}–{early[1] - 1}",
        ),
        "final_presses": Measure(
            _mean(presses, starts >= ends[:, -1:] - last), f"action 0, last {last} steps"
        ),
    }
    if "contingency" in results.run.history.tables:
        measures["contingency"] = Measure(results.table("contingency")[:, -1], "contingency learnt")
    return measures
