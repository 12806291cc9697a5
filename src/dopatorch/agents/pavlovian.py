"""Agents that only predict: neuronal TD, and the base of every model of classical conditioning."""

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Episode,
    Fraction,
    Latch,
    NonNegative,
    Observation,
    Real,
    Task,
    Transition,
    hyper,
    state,
)
from dopatorch.learning import Learnt, Trace
from dopatorch.nn import Approximator, Encoding, Features, Linear, Schedule
from dopatorch.nn.instruments import Laser, Recorder
from dopatorch.nn.representations import SerialCompound
from dopatorch.rules.td import td_error
from dopatorch.spaces.stimuli import Moment, stimuli_of


class Pavlovian(Agent):
    """An animal that has no choice to make. A model defines `predict`.

    Args:
        recorder: sums up each trial.
    """

    def __init__(self, recorder: Recorder | None = None) -> None:
        super().__init__()
        self.recorder = recorder or Recorder()
        self.action = state(0)

    def predict(self, transition: Transition) -> tuple[Tensor, Tensor]:
        """Take in one step of a trial, and return v and δ, each (learners,)."""
        raise NotImplementedError

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.recorder.begin_episode()

    def probabilities(self) -> Tensor:
        return torch.ones(len(self.action), 1, device=self.action.device)

    def act(self) -> Tensor:
        return self.action

    def learn(self, transition: Transition) -> Signals:
        value, delta = self.predict(transition)
        return self.recorder(Moment.of(transition.observation.state), value, delta)

    def end_episode(self, episode: Episode) -> Signals:
        return self.recorder.readings()


class NeuronalTD(Pavlovian):
    """TD(λ) in its causal form, with the reward expectation v_t = w·x_t:

        δ_t = r_t + γ·w·x_t − w·x_{t−1};   e ← γλ·e + x_{t−1};   w += α·δ_t·e

    Args:
        features: the representation x, a serial compound by default.
        value: v, linear in the features by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        lam: λ. The trace fades by γλ at each step.
        floor: the least δ that the cells can signal, for learning too.
        laser: drives the dopamine cells with light.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    rate_names = ("alpha",)

    def __init__(
        self,
        features: Features | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.1,
        gamma: Fraction = 0.98,
        lam: Fraction = 0.0,
        floor: Real | None = None,
        laser: Laser | None = None,
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(recorder)
        self.features = features or SerialCompound()
        self.value = value or Linear()
        self.alpha = hyper(alpha)
        self.gamma = hyper(gamma)
        self.lam = hyper(lam)
        self.floor = None if floor is None else hyper(floor)
        self.laser = laser or Laser()
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        stimuli = stimuli_of(task.observations, self)
        self.features.build(stimuli)
        self.value.build(self.features, 1)
        self.laser.build(task)
        trace = Trace.of(self.value, self.features, self.gamma, self.lam)
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule, trace)
        self.last_state = state([0] * stimuli.dimensions)
        # Features with no memory are quicker to work out again than to keep.
        self.last_code = Latch[Encoding](self.features.blank()) if self.features.remembers else None

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.gamma == 0:
            yield "lam", "gamma above 0"

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.last_state.copy_(observation.state)
        self.features.begin_episode()
        if self.last_code:
            self.last_code.set(self.features(observation.state))

    def predict(self, transition: Transition) -> tuple[Tensor, Tensor]:
        before = self.last_code.get() if self.last_code else self.features(self.last_state)
        self.features.observe(transition)
        now = self.features(transition.observation.state)
        value = self.value.at(now)
        delta = td_error(self.value.at(before), transition.reward, self.gamma, value, transition.terminated)
        if self.floor is not None:
            delta = delta.maximum(self.floor)
        delta = self.laser(delta, transition)
        self.learnt_value.reinforce(self.value.eligibility(before), delta)
        self.last_state.copy_(transition.observation.state)
        if self.last_code:
            self.last_code.set(now)
        return value, delta
