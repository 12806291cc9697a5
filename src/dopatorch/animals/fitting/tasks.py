"""The tasks that a table of choices stands for: the one that was lived, and those that simulations meet."""

import numpy as np
import torch
from torch import Tensor

from dopatorch.animals.fitting.choices import Choices
from dopatorch.core import Discrete, Fraction, Stream, shared, state
from dopatorch.envs import Env, Outcome, Playback, Recorded, TwoStep
from dopatorch.spaces.stages import COMMON, TwoStages


def lengths_of(choices: Choices) -> np.ndarray:
    """The number of answered rows in each run."""
    runs = choices.runs
    return np.bincount(runs[choices.answered.index], minlength=runs.max() + 1)


def uncrossed(choices: Choices, states: np.ndarray) -> np.ndarray:
    """A two-step task's states, numbered so that choice c usually leads to 1 + c; or the way back."""
    return np.where(choices.answered.crossed & (states > 0), 3 - states, states)


def common_share(choices: Choices) -> float:
    """The usual probability of a common transition, unless the table's is three standard errors from it."""
    common = choices.answered.common[choices.answered.ends].to_numpy(bool)
    error = np.sqrt(COMMON * (1 - COMMON) / len(common))
    return COMMON if abs(common.mean() - COMMON) < 3 * error else float(common.mean())


def playback_of(choices: Choices) -> Playback:
    """The answered rows. A trial is an episode, and a run is a subject of the playback."""
    rows = choices.answered
    arms = len(choices.arms)
    action = rows.choice.to_numpy()
    seen = uncrossed(choices, choices.states) if choices.is_two_step else choices.states
    count = len(rows.state.cat.categories) if "state" in rows else 1
    lengths = lengths_of(choices)
    terminated = rows.ends.to_numpy() if "ends" in rows else np.ones(len(rows), bool)
    ends = terminated | np.isin(np.arange(1, len(rows) + 1), lengths.cumsum())  # a table may stop in a trial
    observations = Discrete(count)
    last = last_legal = None
    if "next_state" in rows:
        arrived = rows.next_state.cat.codes.to_numpy(int)
        ways_on = np.zeros((count, arms), bool)
        ways_on[seen] = choices.offered
        terminated = ends & ~ways_on[arrived].any(1)
        last = arrived[ends]
        last_legal = ways_on[last]
    elif choices.has_steps:  # each way to end has a state of its own, to which a map can tie the reward
        final = np.array([1, 2]) if choices.is_two_step else np.unique(seen[terminated])
        observations = TwoStages() if choices.is_two_step else Discrete(count + len(final) * arms)
        last = np.where(terminated, count + np.searchsorted(final, seen) * arms + action, seen)[ends]
    return Playback(
        observations,
        seen,
        rows.reward,
        Discrete(arms),
        action,
        choices.offered,
        terminated,
        ends,
        lengths,
        last,
        last_legal,
    )


class Yoked(Recorded):
    """The subject's states and options, in trials of one step. The agent chooses, and `payoffs` pays."""

    def __init__(self, playback: Playback, payoffs: np.ndarray) -> None:
        super().__init__(playback)
        self.payoffs = shared(payoffs)

    def recorded_action(self) -> None:
        return None

    def step(self, action: Tensor) -> Outcome:
        outcome = super().step(action)
        return outcome._replace(reward=self.payoffs[outcome.signals["row"].clamp(min=0), action])


class ListedTwoStep(TwoStep):
    """The two-step task, in which `payoffs`, (steps, 4), says what each option of the second stage pays."""

    def __init__(self, payoffs: np.ndarray, common: Fraction) -> None:
        super().__init__(common)
        self.payoffs = shared(payoffs)
        self.row = state(0)

    def pay(self, option: Tensor) -> Tensor:
        reward = self.payoffs[self.row, option]
        self.row.copy_((self.row + 1).clamp(max=len(self.payoffs) - 1))
        return reward


class Resampled(Recorded):
    """The agent chooses, and what follows is what followed a random recorded step of that state and action.

    The step is one of the subject's own, or else anyone's. An action that nobody took there ends the trial.
    Trials begin as the subject's did, over and over. The trace has the `row` that the agent was led to, the
    row that was `drawn`, and whether the trial `ends`.
    """

    def __init__(self, playback: Playback) -> None:
        super().__init__(playback)
        episodes = np.searchsorted(playback.ends, np.arange(len(playback.reward)), "right")
        subject = np.searchsorted(playback.first_episodes, episodes, "right") - 1
        self.max_steps = int(np.bincount(subject).max()) + 1
        self.arms = playback.actions.size  # type: ignore[union-attr]
        pairs = (playback.observation.max() + 1) * self.arms
        pair = playback.observation * self.arms + playback.action
        everyone = len(playback.first_episodes) - 1
        keys = np.concatenate([subject * pairs + pair, everyone * pairs + pair])
        counts = np.bincount(keys, minlength=(everyone + 1) * pairs)
        starts = (counts.cumsum() - counts).reshape(-1, pairs)
        counts = counts.reshape(-1, pairs)
        places = np.tile(np.arange(len(pair)) + episodes, 2)[np.argsort(keys, kind="stable")]
        self.places = shared(np.append(places, int(self.beginnings[-1])))
        self.starts = shared(np.where(counts, starts, np.where(counts[-1], starts[-1], len(places))))
        self.counts = shared(np.where(counts, counts, counts[-1]))
        self.subject = state(0)
        self.random = Stream()

    def on_episode(self, episode: Tensor) -> None:
        super().on_episode(episode % (self.stop_episode - self.first_episode).clamp(min=1))

    def recorded_action(self) -> None:
        return None

    def step(self, action: Tensor) -> Outcome:
        row = self.here(self.rows)
        pair = self.here(self.seen) * self.arms + action
        offset = (self.random.uniform() * self.counts[self.subject, pair]).to(torch.int64)
        self.place.copy_(self.places[self.starts[self.subject, pair] + offset])
        outcome = super().step(action)
        signals = {"row": row, "drawn": outcome.signals["row"], "ends": outcome.truncated}
        return outcome._replace(signals=signals)  # type: ignore[arg-type]


def task_of(choices: Choices, payoffs: np.ndarray | None) -> tuple[Env, dict[str, np.ndarray]]:
    """The recorded task or, with `payoffs`, one for simulations; and the states that select each run."""
    if payoffs is not None and choices.is_two_step:
        lengths = lengths_of(choices)
        first_rows = (lengths.cumsum() - lengths).clip(max=len(payoffs) - 1)
        return ListedTwoStep(payoffs, common_share(choices)), {"row": first_rows}
    playback = playback_of(choices)
    episodes = {"first_episode": playback.first_episodes[:-1], "stop_episode": playback.first_episodes[1:]}
    if payoffs is None:
        return Recorded(playback), episodes
    if choices.has_steps:
        return Resampled(playback), episodes | {"subject": np.arange(len(playback.first_episodes) - 1)}
    return Yoked(playback, payoffs), episodes
