"""Looking at a conditioning run: its design, its trials, and further probes of its trained learners."""

import statistics
from typing import NamedTuple, cast

import numpy as np

from dopatorch.analysis.figures.selection import Example, examples
from dopatorch.core import populate
from dopatorch.envs.conditioning import Conditioning
from dopatorch.envs.design import Design, Reward, Trial
from dopatorch.envs.notation import read_design
from dopatorch.errors import SettingError
from dopatorch.training.results import Results


def has_trials(results: Results) -> bool:
    """Whether the run is of a conditioning task and an agent that predicts."""
    return {"prediction", "phase"}.issubset(results.columns)


def require_trials(results: Results) -> None:
    """Refuse a run that is not of conditioning."""
    if not has_trials(results):
        raise SettingError("this experiment's measures need env=conditioning and an agent that predicts")


def task_of(results: Results, point: int) -> Conditioning:
    """A new task with the settings of a grid point."""
    return cast(Conditioning, results.untrained(point).env)


def design_of(results: Results, point: int) -> Design:
    """The phases and trials of a grid point's task."""
    settings = task_of(results, point).settings
    return read_design(settings["design"]).within(settings["context"])


def trials_run(results: Results) -> np.ndarray:
    """How many of its design's trials each learner had, (learners,)."""
    reached = np.arange(results.settings.episodes) < results.completed[:, None]
    return ((results.raw_table("phase") >= 0) & reached).sum(1)


def on_last_trial(results: Results, column: str) -> np.ndarray:
    """A column of `episodes` on each learner's last trial, (learners,)."""
    return results.table(column)[np.arange(results.size), trials_run(results) - 1]


def steady_state(results: Results) -> np.ndarray:
    """(learners, episodes), true in the second half of each learner's trials."""
    trials = trials_run(results)[:, None]
    numbers = np.arange(results.settings.episodes)
    return (trials // 2 <= numbers) & (numbers < trials)


def rewarded(results: Results) -> np.ndarray:
    """(learners, episodes), true for the trials whose own reward was paid."""
    return results.table("rewarded" if "rewarded" in results.columns else "return") != 0


def pairing(results: Results, point: int) -> Trial | None:
    """The design's last type of trial that pairs cues with a reward, rid of all chance."""
    paired = [x for x in design_of(results, point).trials if x.cues and x.reward.p != 0 and not x.probe]
    if not paired:
        return None
    reward = paired[-1].reward
    return Trial(
        cues={name: cue.model_copy(update={"jitter": 0}) for name, cue in paired[-1].cues.items()},
        reward=Reward(
            at=reward.at and (statistics.median_low(reward.at),),
            p=1.0,
            size=reward.size and (statistics.mean(reward.size),),
            jitter=0,
        ),
        context=paired[-1].context,
    )


def pairings(results: Results, most: int) -> dict[Example, Trial]:
    """A learner from each of at most `most` grid points, with the pairing that it was trained on."""
    learners = examples(results, most) if has_trials(results) else []
    return {each: trial for each in learners if (trial := pairing(results, each.point))}


class Probe(NamedTuple):
    """δ and v at each step of one trial, and the steps of its cue and its reward."""

    delta: np.ndarray
    value: np.ndarray
    cue_at: int
    """−1 if there is no cue."""
    reward_at: int


def probe(results: Results, learner: int, trial: Trial) -> Probe:
    """The signals of one more trial, given to a copy of a trained learner."""
    point = learner // results.settings.seeds
    with results.environment():
        animal = results.learner(learner)
        task = task_of(results, point).replace(design=design_of(results, point).probe(trial), iti=None)
        animal.env = populate(task, [0])
        animal.begin_episode()
        rows = (animal.step() for _ in range(min(task.max_steps, int(animal.max_steps))))
        delta, value = np.array([(float(row["delta"]), float(row["value"])) for row in rows]).T
        times = animal.env.end_episode()
    return Probe(delta, value, int(times["cue_at"]), int(times["reward_at"]))
