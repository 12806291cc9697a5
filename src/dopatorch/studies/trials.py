"""Looking at a conditioning run: its design, its trials, and further probes of its trained learners."""

import statistics
from typing import NamedTuple, cast

import numpy as np

from dopatorch.core import populate
from dopatorch.envs.conditioning import Conditioning
from dopatorch.envs.design import Design, Reward, Trial
from dopatorch.envs.notation import read_design
from dopatorch.errors import SettingError
from dopatorch.training.results import Results, point_label


def has_trials(results: Results) -> bool:
    return {"prediction", "phase"} <= results.run.history.tables.keys()


def require_trials(results: Results) -> None:
    if not has_trials(results):
        raise SettingError("this experiment's measures need env=conditioning and an agent that predicts")


def task_of(results: Results, point: int) -> Conditioning:
    with results.run.environment():
        return cast(Conditioning, results.run.build(results.run.points[point]).env)


def design_of(results: Results, point: int) -> Design:
    return read_design(task_of(results, point).settings["design"])


def trials_run(results: Results) -> np.ndarray:
    """How many of its design's trials each learner had, (learners,)."""
    reached = np.arange(results.settings.episodes) < results.completed[:, None]
    return ((results.run.history.tables["phase"] >= 0) & reached).sum(1)


def on_last_trial(results: Results, column: str) -> np.ndarray:
    """(learners,)"""
    return results.table(column)[np.arange(results.run.size), trials_run(results) - 1]


def steady_state(results: Results) -> np.ndarray:
    """(learners, episodes), true in the second half of each learner's trials."""
    trials, numbers = trials_run(results)[:, None], np.arange(results.settings.episodes)
    return (trials // 2 <= numbers) & (numbers < trials)


def series(results: Results, key: str) -> dict[str, list[int]]:
    """The grid points that differ only in `key`, under a name made of their other settings."""
    groups: dict[str, list[int]] = {}
    for number, point in enumerate(results.run.points):
        groups.setdefault(point_label({k: x for k, x in point.items() if k != key}), []).append(number)
    return groups


def pairing(results: Results, point: int) -> Trial | None:
    """The design's last type of trial that pairs cues with a reward, rid of all chance."""
    paired = [x for x in design_of(results, point).trials if x.cues and x.reward.p != 0 and not x.probe]
    if not paired:
        return None
    cues, reward = paired[-1].cues, paired[-1].reward
    return Trial(
        cues={name: cue.model_copy(update={"jitter": 0}) for name, cue in cues.items()},
        reward=Reward(at=reward.at, p=1.0, size=reward.size and (statistics.mean(reward.size),), jitter=0),
    )


class Probe(NamedTuple):
    delta: np.ndarray
    value: np.ndarray
    cue_at: int
    """−1 if there is no cue."""
    reward_at: int


def probe(results: Results, learner: int, trial: Trial) -> Probe:
    """Give one more trial to a copy of a trained learner."""
    point = learner // results.settings.seeds
    with results.run.environment():
        animal = results.learner(learner)
        task = task_of(results, point).replace(design=design_of(results, point).probe(trial))
        animal.env = populate(task, [0])
        animal.begin_episode()
        rows = (animal.step() for _ in range(min(task.max_steps, int(animal.max_steps))))
        delta, value = np.array([(float(row["delta"]), float(row["value"])) for row in rows]).T
        times = animal.env.end_episode()
    return Probe(delta, value, int(times["cue_at"]), int(times["reward_at"]))
