"""Agents that only predict: neuronal TD, and the base of every model of classical conditioning."""

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import Episode, Fraction, NonNegative, Observation, Real, Task, Transition, hyper, state
from dopatorch.nn import Approximator, Features, Linear
from dopatorch.nn.instruments import Laser, Recorder
from dopatorch.nn.representations import SerialCompound
from dopatorch.nn.traces import make_trace
from dopatorch.rules.td import td_error
from dopatorch.spaces.stimuli import Moment, stimuli_of


class Pavlovian(Agent):
    """An animal that has no choice to make. A model defines `predict`."""

    def __init__(self, recorder: Recorder | None = None) -> None:
        super().__init__()
        self.recorder, self.action = recorder or Recorder(), state(0)

    def predict(self, transition: Transition) -> tuple[Tensor, Tensor]:
        """Take in one step of a trial, and return v and δ."""
        raise NotImplementedError

    def begin_episode(self, observation: Observation) -> None:
        self.recorder.begin_episode()

    def probabilities(self) -> Tensor:
        return torch.ones(len(self.action), 1, device=self.action.device)

    def act(self) -> Tensor:
        return self.action

    def learn(self, transition: Transition) -> Signals:
        return self.recorder(Moment.of(transition.observation.state), *self.predict(transition))

    def end_episode(self, episode: Episode) -> Signals:
        return self.recorder.readings()


class NeuronalTD(Pavlovian):
    """TD(λ) in its causal form, with the reward expectation v_t = w·x_t:

        δ_t = r_t + γ·w·x_t − w·x_{t−1};   e ← γλ·e + x_{t−1};   w += α·δ_t·e

    Args:
        features: the representation x, a serial compound by default.
        floor: the least δ that the cells can signal, for learning too.
    """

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
    ) -> None:
        super().__init__(recorder)
        self.features, self.value = features or SerialCompound(), value or Linear()
        self.alpha, self.gamma, self.lam = hyper(alpha), hyper(gamma), hyper(lam)
        self.floor, self.laser = None if floor is None else hyper(floor), laser or Laser()

    def build(self, task: Task) -> None:
        stimuli = stimuli_of(task.observations, self)
        self.features.build(stimuli)
        self.value.build(self.features, 1)
        self.laser.build(task)
        example = self.value.eligibility(self.features.blank())
        self.trace = make_trace(float(self.gamma * self.lam), example, self.value.weight)
        self.last_state = state([0] * stimuli.dimensions)

    def idle_settings(self, scope: Scope) -> Idle:
        if self.gamma == 0:
            yield "lam", "gamma above 0"

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.last_state.copy_(observation.state)
        self.trace.clear()

    def predict(self, transition: Transition) -> tuple[Tensor, Tensor]:
        before, now = self.features(self.last_state), self.features(transition.observation.state)
        value = self.value.at(now)
        delta = td_error(self.value.at(before), transition.reward, self.gamma, value, transition.terminated)
        delta = self.laser(delta if self.floor is None else delta.maximum(self.floor), transition)
        self.value.learn(self.trace(self.value.eligibility(before)).times(self.alpha * delta), self.alpha)
        self.last_state.copy_(transition.observation.state)
        return value, delta
