"""A model lives through a timeline, and a sensor follows its v and δ."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dopatorch.agents import Agent
from dopatorch.animals.signals.read import RUN
from dopatorch.animals.signals.settings import SignalSettings
from dopatorch.animals.signals.timeline import Timeline
from dopatorch.core import shared, state
from dopatorch.core.tensors import share
from dopatorch.engine.program import Row
from dopatorch.envs import Playback, Recorded
from dopatorch.errors import BadValue
from dopatorch.training.simulation import Simulation

SIGNALS = ("value", "delta")
CYCLE = 240.0  # seconds, of each of which a share is held out


class Kernel(NamedTuple):
    """K(t) = exp(−t/decay) − exp(−t/rise). A reading is the sum of two levels that each fade."""

    rise: float
    decay: float

    @classmethod
    def of(cls, settings: SignalSettings) -> "Kernel":
        """That of the settings."""
        if settings.rise >= settings.decay:
            raise BadValue("rise", f"={settings.rise:g} must be less than decay={settings.decay:g}")
        return cls(settings.rise, settings.decay)

    def fading(self, lag: np.ndarray) -> np.ndarray:
        """What is left of each level after these times, (times, 2)."""
        return np.exp(-np.asarray(lag)[:, None] / [self.decay, self.rise])

    def impulses(self, step: float) -> np.ndarray:
        """What 1 in each of `SIGNALS` adds to the levels, (2, 2). A steady v reads v, and a δ peaks at δ."""
        area = self.decay - self.rise
        peak_at = np.log(self.decay / self.rise) * self.decay * self.rise / area
        peak = -np.diff(self.fading(np.array([peak_at])))[0, 0]
        return np.outer([step / area, 1 / peak], [1, -1])


class Session(Recorded):
    """Plays a timeline without a break, one trial to an episode. It holds the trace's mean in each step."""

    continuing = True

    def __init__(self, line: Timeline, settings: SignalSettings) -> None:
        steps = line.steps
        lengths = steps.groupby("subject", sort=False).size().to_numpy()
        ends = steps.ends.to_numpy() | np.isin(steps.index + 1, lengths.cumsum())
        before = np.roll(line.moments, 1, 0)
        before[lengths.cumsum() - lengths] = line.moments[0]  # nothing has come yet
        playback = Playback(
            line.stimuli,
            before,
            steps.reward,
            truncated=ends,
            lengths=lengths,
            last_observation=line.moments[ends],
        )
        super().__init__(playback)
        self.first_episodes = playback.first_episodes
        kernel = Kernel.of(settings)
        self.impulses = shared(kernel.impulses(settings.step))
        self.fading = shared(kernel.fading(steps.groupby(RUN).time.diff().fillna(np.inf)))
        self.regressor = SIGNALS.index(settings.regressor)
        self.has_trace = "data" in line.samples
        if self.has_trace:
            self._hold_trace(line, kernel, settings)

    def _hold_trace(self, line: Timeline, kernel: Kernel, settings: SignalSettings) -> None:
        samples = line.samples.dropna(subset="data")
        steps = line.steps
        counts = np.bincount(samples.step, minlength=len(steps))
        seen = np.column_stack([kernel.fading(samples.lag), samples.data])
        sums = np.column_stack([np.bincount(samples.step, x, len(steps)) for x in seen.T])
        means = sums / np.maximum(counts, 1)[:, None]
        self.readout = shared(means[:, :2])
        self.data = shared(means[:, 2])
        following, parts = _stretches(steps[counts > 0], settings)
        self.following = shared(following.reindex(steps.index, fill_value=0).to_numpy(float, copy=True))
        self.parts = shared(parts.reindex(steps.index, fill_value=False).to_numpy(float, copy=True))


def _stretches(seen: pd.DataFrame, settings: SignalSettings) -> tuple[pd.Series, pd.DataFrame]:
    """For each step with samples, the rate at which the baseline follows it, and the part that it is in.

    The baseline starts afresh after a long gap, and wherever the part changes, so that nothing that is held
    out reaches the fit. The step from which it starts is in neither part.
    """
    times = seen.groupby(RUN).time
    gap = times.diff().fillna(np.inf)
    is_held_out = (seen.time - times.transform("first")) % CYCLE >= CYCLE * (1 - settings.held_out)
    goes_on = (gap <= settings.drift) & (is_held_out == is_held_out.shift())
    number = seen.groupby((~goes_on).cumsum()).cumcount() + 1
    following = (1 / number).clip(lower=-np.expm1(-gap / settings.drift))
    return following, pd.DataFrame({"fitted": goes_on & ~is_held_out, "held_out": goes_on & is_held_out})


class Sensed(Simulation):
    """Keeps the sensor's levels, and regresses the trace y on the sensor's reading x as it goes.

    The same running mean is taken from both, so drift is removed without bending the one against the other.
    """

    env: Session

    def __init__(self, agent: Agent, env: Session) -> None:
        super().__init__(agent, env)
        self.levels = state(torch.zeros(len(SIGNALS), 2))
        self.baseline = state(torch.zeros(2))
        self.sums = state(torch.zeros(2, 6))  # of 1, x, y, x², xy and y², where fitted and where held out
        self.gain = state(0.0)
        self.explained = state(0.0)
        self.held_out = state(0.0)

    def step(self) -> Row:
        row = super().step()
        step = row["row"]
        signals = torch.stack([row[name] for name in SIGNALS], 1)
        self.levels.mul_(self.env.fading[step][:, None]).add_(signals[..., None] * self.env.impulses)
        if self.env.has_trace:
            self._regress(step)
        return {name: row[name] for name in ("learner", "row", *SIGNALS)} | {"levels": self.levels}

    def _regress(self, step: Tensor) -> None:
        env = self.env
        reading = (self.levels[:, env.regressor] * env.readout[step]).sum(1)
        both = torch.stack([reading, env.data[step]], 1) - self.baseline
        self.baseline += env.following[step][:, None] * both
        x, y = both.unbind(1)
        terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], 1)
        self.sums += env.parts[step][..., None] * terms[:, None]

    def end_episode(self) -> Row:
        _, x, y, xx, xy, yy = share(self.sums, self.sums[..., :1]).unbind(2)
        spread_x, joint, spread_y = xx - x * x, xy - x * y, yy - y * y
        gain = share(joint, spread_x)[:, :1]
        offset = y[:, :1] - gain * x[:, :1]
        error = spread_y - 2 * gain * joint + gain**2 * spread_x + (y - gain * x - offset) ** 2
        explained, held_out = share(spread_y - error, spread_y).unbind(1)
        self.gain.copy_(gain[:, 0])
        self.explained.copy_(explained)
        self.held_out.copy_(held_out)
        super().end_episode()
        return {}
