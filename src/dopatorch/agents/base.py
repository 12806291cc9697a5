"""What an agent offers, and the part that agents with features and a policy have in common."""

from typing import NamedTuple

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Episode, Latch, Observation, Part, Task, Transition, state
from dopatorch.nn.features import Code, Features
from dopatorch.nn.policies import Policy

Signals = dict[str, Tensor]


class Agent(Part):
    """One agent per learner. Its methods act on all, without branching on a tensor's value."""

    def build(self, task: Task) -> None:
        """Create the state that depends on the task, for one learner."""

    def begin_episode(self, observation: Observation) -> None:
        raise NotImplementedError

    def probabilities(self) -> Tensor:
        """The distribution of the next action, (learners, actions)."""
        raise NotImplementedError

    def act(self) -> Tensor:
        raise NotImplementedError

    def learn(self, transition: Transition) -> Signals:
        """Learn from an action, the agent's own or a recorded one. Returns columns for `trace.parquet`."""
        raise NotImplementedError

    def end_episode(self, episode: Episode) -> Signals:
        """Returns further columns for `episodes.parquet`."""
        return {}


class Situation(NamedTuple):
    """A state as the agent sees it. Noisy features are drawn once, for both acting and learning."""

    code: Code
    legal: Tensor | None


class PolicyAgent(Agent):
    """Sees states through features, and acts by a policy. A rule defines `preferences` and `update`."""

    def __init__(self, features: Features, policy: Policy) -> None:
        super().__init__()
        self.features, self.policy = features, policy

    def build(self, task: Task) -> None:
        self.features.build(task.observations)
        self.policy.build(task)
        legal = torch.ones(1, self.policy.inputs, dtype=torch.bool) if task.masks_actions else None
        self.here = Latch[Situation](Situation(self.features.blank(), legal))

    def idle_settings(self, scope: Scope) -> Idle:
        if scope.single_step:
            yield "lam trace discount_updates", "a task whose episodes have more than one step"
        if scope.single_step and self.settings.get("gamma") not in (0, 1):  # those two only say what is so
            yield "gamma", "a task whose episodes have more than one step"
        if self.settings.get("lam") == 0:
            yield "trace", "lam above 0"
        if self.settings.get("gamma") == 0:
            yield "lam trace", "gamma above 0"
        if self.settings.get("gamma") == 1:
            yield "discount_updates", "gamma below 1"
        if scope.single_action:
            yield "policy actor beta", "a task with more than one action"

    def preferences(self, code: Code) -> Tensor:
        """What the policy chooses by, (learners, actions)."""
        raise NotImplementedError

    def state_value(self, situation: Situation) -> Tensor:
        """What the agent expects from a state, (learners,). Only figures need it."""
        raise NotImplementedError

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        raise NotImplementedError

    def sense(self, observation: Observation) -> Situation:
        return Situation(self.features(observation.state), observation.legal)

    def begin_episode(self, observation: Observation) -> None:
        self.policy.begin_episode()
        self.here.set(self.sense(observation))

    def probabilities(self) -> Tensor:
        code, legal = self.here.get()
        return self.policy.probabilities(self.preferences(code), legal)

    def act(self) -> Tensor:
        code, legal = self.here.get()
        return self.policy.sample(self.preferences(code), legal)

    def learn(self, transition: Transition) -> Signals:
        self.policy.observe(transition.action)
        there = self.sense(transition.observation)
        signals = self.update(self.here.get(), transition, there)
        self.here.set(there)
        return signals


class Planner(PolicyAgent):
    """Chooses its next action while it learns from the last one, as SARSA must."""

    def build(self, task: Task) -> None:
        super().build(task)
        self.planned = state(0)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.planned.copy_(super().act())

    def act(self) -> Tensor:
        return self.planned.clone()

    def plan(self, preferences: Tensor, transition: Transition, there: Situation) -> Tensor:
        """The next action: the recorded one, if there is one."""
        given = transition.next_action
        return self.planned.copy_(self.policy.sample(preferences, there.legal) if given is None else given)
