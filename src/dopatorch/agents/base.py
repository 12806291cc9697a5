"""What an agent offers, and the part that agents with features and a policy have in common."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Episode, Latch, Observation, Part, Task, Transition, state
from dopatorch.core.part import redefines
from dopatorch.core.tensors import pick
from dopatorch.errors import SettingError
from dopatorch.learning import Learnt, Modifier, StepWeight, Trace
from dopatorch.learning.traces import traces_in
from dopatorch.nn import Encoding, Features, Policy, Schedule

Signals = dict[str, Tensor]
"""Columns for a run's tables, by name. Each is (learners,)."""


def _members(module: nn.Module) -> dict[str, Any]:
    return {**vars(module).get("_buffers", {}), **vars(module).get("_modules", {})}


class Agent(Part):
    """One agent per learner. Its methods act on all, without branching on a tensor's value."""

    schedule: Schedule
    rate_names: ClassVar[tuple[str, ...]] = ()
    """The learning rates that `schedule` anneals, if the agent has one."""
    has_action_values: ClassVar[bool] = False
    """Whether its preferences are estimates of Q(s, a)."""

    def build(self, task: Task) -> None:
        """Create the state that depends on the task, for one learner."""

    def begin_episode(self, observation: Observation) -> None:
        """See an episode's first observation. The base clears every `Trace` of the agent."""
        for trace in traces_in(self):
            trace.clear()

    def probabilities(self) -> Tensor:
        """Returns the distribution of the next action, (learners, actions)."""
        raise NotImplementedError

    def log_probability(self, action: Tensor) -> Tensor:
        """Returns ln of the probability, or the density, that each learner does this next; (learners,)."""
        return pick(self.probabilities(), action).log()

    def act(self) -> Tensor:
        """Returns the next action: (learners,), or (learners, dimensions) if it is continuous."""
        raise NotImplementedError

    def learn(self, transition: Transition) -> Signals:
        """Learn from an action, the agent's own or a recorded one. Returns columns for `trace.parquet`."""
        raise NotImplementedError

    def end_episode(self, episode: Episode) -> Signals:
        """Finish an episode. Returns further columns for `episodes.parquet`."""
        return {}

    @property
    def maps_states(self) -> bool:
        """Whether any state can be put to `features.expected`, `preferences` and `state_value`."""
        return False

    @property
    def follows_preferences(self) -> bool:
        """Whether its choices are just what its `policy` makes of its `preferences`."""
        return False

    def idle_settings(self, scope: Scope) -> Idle:
        if self.rate_names:
            yield from self.schedule.idle_with(**{name: getattr(self, name) for name in self.rate_names})

    def settle(self) -> None:
        if self.rate_names:
            self.schedule.stop(*(getattr(self, name) for name in self.rate_names))

    # Parts such as `Learnt` hold the agent's own hyperparameters and functions. These two keep it so.

    def __setattr__(self, name: str, value: Any) -> None:
        old = _members(self).get(name)
        super().__setattr__(name, value)
        if old is None or any(old is held for held in _members(self).values()):
            return
        for part in self.modules():
            borrows = isinstance(part, Learnt | Trace | StepWeight | Modifier)
            for key in [key for key, held in _members(part).items() if borrows and held is old]:
                if not isinstance(old, Tensor):
                    raise SettingError(f"a Learnt already holds the agent's {name}; set it before build()")
                setattr(part, key, value)

    def _apply(self, fn: Callable, recurse: bool = True) -> Self:
        return super()._apply(functools.cache(fn), recurse)


class Situation(NamedTuple):
    """A state as the agent sees it. Noisy features are drawn once, for both acting and learning."""

    code: Encoding
    """φ(s)"""
    legal: Tensor | None
    """(learners, actions), true for the actions that are allowed. None allows all."""


class PolicyAgent(Agent):
    """Sees states through features, and acts by a policy. A rule defines `preferences` and `update`.

    Args:
        features: how states are represented.
        policy: how actions are chosen.
    """

    trains_features: ClassVar[bool] = False
    """Whether it hands codes only to its own functions, which can then train a module that makes them."""

    def __init__(self, features: Features, policy: Policy) -> None:
        super().__init__()
        self.features = features
        self.policy = policy

    def build(self, task: Task) -> None:
        self.features.expect(task.actions)
        self.features.build(task.observations)
        if self.trains_features:
            self.features.hand_over(self)
        self.policy.build(task)
        legal = torch.ones(1, self.policy.inputs, dtype=torch.bool) if task.masks_actions else None
        self.here = Latch[Situation](Situation(self.features.blank(), legal))

    def require_preference_per_action(self, task: Task) -> None:
        """Refuse a policy that does not choose by one number for each action."""
        if not isinstance(task.actions, Discrete) or self.policy.inputs != task.actions.size:
            raise SettingError(
                f"{type(self).__name__} keeps a number for each action, which {type(self.policy).__name__} "
                "does not choose by; use another policy, or agent=gradient_actor_critic"
            )

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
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

    def preferences(self, code: Encoding) -> Tensor:
        """Returns what the policy chooses by, (learners, actions)."""
        raise NotImplementedError

    def state_value(self, situation: Situation) -> Tensor:
        """Returns what the agent expects from a state, (learners,). Figures and measures ask for it."""
        raise NotImplementedError

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        """Learn from the step that led from `here` to `there`. Returns columns for `trace.parquet`."""
        raise NotImplementedError

    @property
    def maps_states(self) -> bool:
        return not self.features.remembers

    @property
    def follows_preferences(self) -> bool:
        return not redefines(self, PolicyAgent, "present_preferences", "probabilities")

    def sense(self, observation: Observation) -> Situation:
        """Returns an observation as the agent sees it."""
        if (observation.legal is None) != (self.here.get().legal is None):
            raise SettingError(
                "a task that has illegal actions sets masks_actions = True and gives `legal` in every "
                "Observation, and any other does neither"
            )
        return Situation(self.features(observation.state), observation.legal)

    def present_preferences(self) -> Tensor:
        """Returns what the policy is given for the next action, (learners, actions)."""
        return self.preferences(self.here.get().code)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.features.begin_episode()
        self.policy.begin_episode()
        self.here.set(self.sense(observation))

    def probabilities(self) -> Tensor:
        return self.policy.probabilities(self.present_preferences(), self.here.get().legal)

    def log_probability(self, action: Tensor) -> Tensor:
        if redefines(self, PolicyAgent, "probabilities"):
            return super().log_probability(action)
        # The policy's own logarithm holds where a probability underflows.
        return self.policy.log_probability(self.present_preferences(), action, self.here.get().legal)

    def act(self) -> Tensor:
        return self.policy.sample(self.present_preferences(), self.here.get().legal)

    def learn(self, transition: Transition) -> Signals:
        self.policy.observe(transition.action)
        self.features.observe(transition)
        there = self.sense(transition.observation)
        signals = self.update(self.here.get(), transition, there)
        self.here.set(there)
        return signals


class ChoosesAhead(PolicyAgent):
    """Chooses its next action while it learns from the last one, as SARSA must.

    Its `update` calls `choose_next` once, and `act` then gives that action.
    """

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        self.next_action = state(0)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.next_action.copy_(super().act())

    def act(self) -> Tensor:
        return self.next_action.clone()

    def choose_next(self, preferences: Tensor, transition: Transition, there: Situation) -> Tensor:
        """Returns a′, (learners,): the recorded one, or else one drawn by these preferences for `there`."""
        recorded = transition.next_action
        chosen = self.policy.sample(preferences, there.legal) if recorded is None else recorded
        self.next_action.copy_(chosen)
        return chosen
