"""SARSA by differential Hebbian learning (after Kolodziejski, Porr & Wörgötter 2009)."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dopatorch.agents.base import ChoosesAhead, Signals, Situation
from dopatorch.core import (
    Gradient,
    NonNegative,
    Observation,
    Part,
    Positive,
    Real,
    Task,
    Transition,
    hyper,
    repeat,
    state,
)
from dopatorch.core.tensors import pick_row
from dopatorch.errors import SettingError
from dopatorch.learning.traces import NEGLIGIBLE
from dopatorch.nn import Encoding, EpsilonGreedy, Linear, OneHot, Policy, Schedule
from dopatorch.rules.choice import best_value
from dopatorch.rules.gates import Gate, Timing

Ticks = Annotated[int, Field(strict=True, ge=-(10**6), le=10**6)]
MOST_HUMPS = 64
GATES = {"local": (0, 50), "global": (-5, 8)}  # the usual offset and length


class Neuron(Part):
    """The neuron that all state-action pairs converge on, as seen through its inputs that are still active.

    Each visit is an input of its own, newest first, and visits to one pair share its weight. So a pair that
    follows itself gives two humps, as any other succession does.

    A reward is an input of fixed weight that rises with the newest visit, and is reset once the gate shuts.
    If it fell along with that visit, the next gate would take it out of that visit's weight.
    """

    def __init__(self, timing: Timing) -> None:
        super().__init__()
        faded = timing.duration - timing.theta * math.log(NEGLIGIBLE)
        humps = max(2, math.ceil((faded - timing.opening) / timing.period))
        if humps > MOST_HUMPS:
            raise SettingError(f"theta is so long that {humps} visits overlap; the limit is {MOST_HUMPS}")
        self.length = state(timing.length)
        self.plastic = slice(0, humps) if timing.gate == "global" else slice(1, 2)
        # The filters take the same course at every gate. Nearby lengths are padded to form one population.
        ticks = np.arange(64 * math.ceil(timing.length / 64) + 1).clip(max=timing.length)
        u = timing.hump(timing.opening + ticks[:, None] + timing.period * np.arange(humps))
        self.rises = state(np.diff(u, axis=0).tolist(), finite=False)
        self.means = state(((u[:-1] + u[1:]) / 2)[:, self.plastic].tolist(), finite=False)
        self.synapses = state([0] * humps)
        self.visited = state(torch.zeros(humps))
        self.response = state(torch.zeros(self.means.shape[2], humps), finite=False)  # ∂y/∂w
        self.sharing = state(torch.full((humps, self.means.shape[2]), -1.0), finite=False)  # that it is for

    def clear(self) -> None:
        """Silence all inputs."""
        self.visited.zero_()

    def receive(self, synapse: Tensor, visited: Tensor) -> None:
        """Take in a new visit to each learner's `synapse`, where `visited` is true; both are (learners,)."""
        for inputs, newest in ((self.synapses, synapse), (self.visited, visited)):
            inputs.copy_(torch.cat([newest[:, None], inputs[:, :-1]], 1))

    def _integrate(self, sharing: Tensor, needed: Tensor) -> None:
        """Step through the gate, with y += u·v′ at each tick, for a weight of 1 on each input by itself.

        v′ = Σ w·u′ has two terms, one for the weights as the gate found them and one for their change since.
        """
        y = torch.zeros_like(self.response)

        def tick(t: Tensor) -> None:
            u = pick_row(self.means, t)
            rise = pick_row(self.rises, t)
            feedback = (rise[..., None] * sharing).sum(1)
            slope = rise + (feedback[..., None] * y).sum(1)
            y.add_(u[..., None] * slope[:, None])

        repeat(self.length * needed, tick, self.rises.shape[1])
        for kept, new in ((self.response, y), (self.sharing, sharing)):
            kept.copy_(torch.where(needed[:, None, None], new, kept))

    def forward(self, weight: Tensor, reward: Tensor, opens: Tensor, mu: Tensor) -> Gradient:
        """Returns the change in the weights while the gate is open: Δw = μ·M·y, with y = ∫ u·v′.

        y is linear in the weights that the gate found. Its coefficients stay as they were at the last gate,
        unless μ has changed, or which of the visits share a synapse.
        """
        w = self.visited * weight.flatten(1).gather(1, self.synapses)
        w[:, 0] += reward
        changing = self.synapses[:, self.plastic]
        rate = (mu * opens)[:, None] * self.visited[:, self.plastic]
        sharing = (self.synapses[:, :, None] == changing[:, None]) * self.visited[:, :, None] * rate[:, None]
        self._integrate(sharing, opens & (sharing != self.sharing).flatten(1).any(1))
        y = (self.response * w[:, None]).sum(2)
        return Gradient(changing, (rate * y)[..., None])


class NeuralSarsa(ChoosesAhead):
    """One synapse per state and action learns by Δw = μ·M·u·v′ alone, and comes to hold γ·Q(s, a).

    There is no TD error. The discount γ and the rate α ≈ μκ follow from the timing: see `Timing`.

    Args:
        features: a table.
        policy: ε-greedy by default.
        mu: the learning rate μ.
        gate: whether the third factor M opens for one synapse as its input ends, or for all as any starts.
        duration: the ticks for which a visit's input is on.
        gap: the ticks until the next.
        theta: the inputs' time constant.
        offset: when the gate opens; by default 0 for a local gate and −5 for a global one.
        length: how long it stays open; by default 50 and 8.
        initial: every weight's first value.
        check_timing: refuse a timing under which weights cannot settle on values.
        schedule: anneals μ.
    """

    rate_names = ("mu",)

    def __init__(
        self,
        features: OneHot | None = None,
        policy: Policy | None = None,
        mu: NonNegative = 0.05,
        gate: Gate = "local",
        duration: Annotated[Ticks, Field(ge=1)] = 100,
        gap: Annotated[Ticks, Field(ge=0)] = 1,
        theta: Positive = 10.0,
        offset: Ticks | None = None,
        length: Annotated[Ticks, Field(ge=1)] | None = None,
        initial: Real = 0.0,
        check_timing: bool = True,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features or OneHot(), policy or EpsilonGreedy())
        usual_offset, usual_length = GATES[gate]
        offset = usual_offset if offset is None else offset
        timing = Timing(gate, duration, gap, theta, offset, length or usual_length)
        slack = timing.period - timing.length
        if slack < 0 or not -timing.period <= timing.opening <= slack:
            raise SettingError(
                f"a gate with offset={timing.offset} and length={timing.length} does not fit: it must lie "
                f"within two successive visits, and last at most one, of {timing.period} ticks"
            )
        if check_timing and (fault := timing.fault()):
            raise SettingError(
                f"this timing gives {fault} (change duration, gap, theta, offset or length; "
                "check_timing=false runs it anyway)"
            )
        self.value = Linear(initial)
        self.neuron = Neuron(timing)
        self.mu = hyper(mu)
        self.schedule = schedule or Schedule()
        self.shared_gate = gate == "global"
        self.first = state(True)
        # The rest is for analysis. Learning reads none of it.
        self.gamma = hyper(min(timing.gamma, 1.0) if timing.kappa > 0 else 1.0)
        self.theta = hyper(theta)
        self.ticks = state([duration, gap, timing.offset, timing.length])

    def timing(self, learner: int = 0) -> Timing:
        """Returns the timing of one learner."""
        duration, gap, offset, length = self.ticks[learner].tolist()
        gate: Gate = "global" if self.shared_gate else "local"
        return Timing(gate, duration, gap, float(self.theta[learner]), offset, length)

    def build(self, task: Task) -> None:
        super().build(task)
        self.value.build(self.features, self.policy.inputs)

    def preferences(self, code: Encoding) -> Tensor:
        return self.value(code)

    def state_value(self, situation: Situation) -> Tensor:
        return best_value(self.value(situation.code), situation.legal)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.neuron.clear()
        self.first.fill_(True)

    def _synapse(self, situation: Situation, action: Tensor) -> Tensor:
        return self.value.eligibility(situation.code, action).rows[:, 0]

    def _open_gate(self, reward: Tensor, opens: Tensor) -> None:
        self.value.add(self.neuron(self.value.weight, reward, opens, self.schedule(self.mu)))

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        value = self.value.at(here.code, transition.action)
        next_action = self.choose_next(self.preferences(there.code), transition, there)
        # The newest input is the action that was taken, which in recorded behaviour is not the one chosen.
        self.neuron.synapses[:, 0] = self._synapse(here, transition.action)
        self.neuron.visited[:, 0] = 1
        if self.shared_gate:  # it opens at an episode's first input too
            self._open_gate(torch.zeros_like(value), self.first)
            self.first.fill_(False)
        self.neuron.receive(self._synapse(there, next_action), ~transition.terminated)
        self._open_gate(transition.reward, torch.ones_like(self.first))
        return {"value": value}
