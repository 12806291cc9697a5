"""Agents that improve a table of Q from a learnt model (Sutton & Barto 2018, chapter 8)."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Count,
    Episode,
    Fraction,
    Gradient,
    Index,
    NonNegative,
    Stream,
    Task,
    Transition,
    hyper,
    repeat,
    repeat_while,
    state,
    weights,
)
from dopatorch.core.tensors import pick, pick_row, put_row
from dopatorch.errors import BadValue
from dopatorch.learning import Learnt, ListedModel, MeanModel, SampleModel
from dopatorch.nn import Encoding, EpsilonGreedy, Features, OneHot, Policy, Schedule
from dopatorch.nn.features import blocks
from dopatorch.rules.choice import allowed, best_value, masked
from dopatorch.rules.td import td_error, td_target

MOST_SWEEPS = 10_000


class TabularPlanner(PolicyAgent):
    """The base of planners. `q` is (learners, states, actions), and a rule defines `digest`."""

    has_action_values = True

    def __init__(self, features: Features | None, policy: Policy | None, alpha: float, gamma: float) -> None:
        super().__init__(features or OneHot(), policy or EpsilonGreedy())
        self.alpha = hyper(alpha)
        self.gamma = hyper(gamma)
        if not isinstance(self.features, OneHot):
            raise BadValue(
                "features",
                f"={type(self.features).__name__} gives a planner no states to model; use features=table",
            )

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        self.states = self.features.size
        self.actions = self.policy.inputs
        self.q = weights(torch.zeros(self.states, self.actions), finite=False)
        self.legal = weights(torch.ones_like(self.q[0], dtype=torch.bool)) if task.masks_actions else None

    def preferences(self, code: Encoding) -> Tensor:
        return pick_row(self.q, _place(code))

    def state_value(self, situation: Situation) -> Tensor:
        return best_value(self.preferences(situation.code), situation.legal)

    def legal_in(self, place: Tensor) -> Tensor | None:
        """Returns the actions that a state allowed when it was last seen, (learners, actions)."""
        return None if self.legal is None else pick_row(self.legal, place)

    def best(self, place: Tensor) -> Tensor:
        """Returns max Q in each learner's state, (learners,)."""
        return best_value(pick_row(self.q, place), self.legal_in(place))

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        if self.legal is not None and here.legal is not None and there.legal is not None:
            put_row(self.legal, _place(here.code), here.legal)
            put_row(self.legal, _place(there.code), there.legal)
        value = pick(self.preferences(here.code), transition.action)
        delta = td_error(value, transition.reward, self.gamma, self.state_value(there), transition.terminated)
        pair = _place(here.code) * self.actions + transition.action
        self.digest(pair, transition.reward.to(value.dtype), _place(there.code), transition.terminated)
        return {"value": value, "delta": delta}

    def digest(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        """Learn from a real step, and plan. A pair is s·actions + a. All are (learners,)."""
        raise NotImplementedError


def _place(code: Encoding) -> Tensor:
    return blocks(code).rows[:, 0]


class Replayer(TabularPlanner):
    """The base of planners that apply Q-learning's update to remembered outcomes."""

    rate_names = ("alpha",)

    def __init__(
        self,
        features: Features | None,
        policy: Policy | None,
        alpha: float,
        gamma: float,
        planning: int,
        schedule: Schedule | None,
    ) -> None:
        super().__init__(features, policy, alpha, gamma)
        self.planning = planning
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        super().build(task)
        self.learnt = Learnt(self.q, self.alpha, self.schedule)

    def target(self, reward: Tensor, next_state: Tensor, terminated: Tensor) -> Tensor:
        """Returns r + γ·max Q(s′). All are (learners,)."""
        return td_target(reward, self.gamma, self.best(next_state), terminated)

    def back_up(self, pair: Tensor, target: Tensor, where: Tensor | None = None) -> None:
        """Move Q of each learner's pair toward a target, for all learners or those of `where`."""
        entry = Gradient(pair[:, None], torch.ones_like(target)[:, None, None])
        self.learnt.reinforce(entry, target - pick(self.q.flatten(1), pair), where=where)


class DynaQ(Replayer):
    """Q-learning that, after each real step, learns again from remembered ones, drawn uniformly.

    Args:
        features: a table.
        policy: ε-greedy by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        planning: n, the remembered steps for each real one.
        kappa: κ. Above 0 this is Dyna-Q+, which in planning adds κ√τ to the reward of a pair that was last
            tried τ steps ago, and also plans with the untried actions of the states that it has visited.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 0.1,
        gamma: Fraction = 0.95,
        planning: Index = 5,
        kappa: NonNegative = 0.0,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, alpha, gamma, planning, schedule)
        self.kappa = hyper(kappa) if kappa else None
        self.random = Stream()

    def build(self, task: Task) -> None:
        super().build(task)
        self.model = ListedModel(self.states, self.actions)
        if self.kappa is not None:
            self.clock = weights(0)
            self.tried_at = weights(torch.zeros(self.states * self.actions, dtype=torch.int64))

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if not self.planning:
            yield "kappa", "planning above 0"

    def digest(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        self.model.record(pair, reward, next_state, terminated)
        self.back_up(pair, self.target(reward, next_state, terminated))
        if self.kappa is not None:
            self._note_the_try(pair)
        rounds, rest = divmod(self.planning, 2)  # one hash makes two draws
        if rounds:
            repeat(torch.full_like(pair, rounds), lambda _: self._replay(2), rounds)
        if rest:
            self._replay(rest)

    def _note_the_try(self, pair: Tensor) -> None:
        self.clock += 1
        put_row(self.tried_at, pair, self.clock)
        place = pair // self.actions
        legal = allowed(pick_row(self.q, place), self.legal_in(place)) > 0
        repeat(
            torch.full_like(pair, self.actions),
            lambda action: self.model.admit(place * self.actions + action, pick(legal, action)),
            self.actions,
        )

    def _replay(self, steps: int) -> None:
        for word in self.random.bits(steps).unbind(1):
            pair, reward, next_state, terminated = self.model.recall(word)
            target = self.target(reward, next_state, terminated)
            if self.kappa is not None:
                untried_for = self.clock - pick(self.tried_at, pair)
                target = target + self.kappa * untried_for.to(target.dtype).sqrt()
            self.back_up(pair, target)


class PrioritisedSweeping(Replayer):
    """Backs up the pairs whose |δ| is largest, and queues those that lead to each.

    Args:
        features: a table.
        policy: ε-greedy by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        planning: the most backups for each real step, which is itself only queued.
        threshold: the |δ| that a pair must exceed to be queued.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 1.0,
        gamma: Fraction = 0.95,
        planning: Count = 5,
        threshold: NonNegative = 1e-4,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, alpha, gamma, planning, schedule)
        self.threshold = hyper(threshold)

    def build(self, task: Task) -> None:
        super().build(task)
        self.model = SampleModel(self.states, self.actions)
        self.priority = weights(torch.zeros(self.states * self.actions), finite=False)

    def digest(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        self.model.record(pair, reward, next_state, terminated)
        error = self.target(reward, next_state, terminated) - pick(self.q.flatten(1), pair)
        put_row(self.priority, pair, pick(self.priority, pair).maximum(error.abs()))
        queued = self.priority.amax(1) > self.threshold
        repeat_while(queued, lambda: self._sweep(queued), self.planning)

    def _sweep(self, queued: Tensor) -> None:
        model = self.model
        pair = self.priority.argmax(1)
        self.back_up(pair, self.target(*model.outcome(pair)))
        put_row(self.priority, pair, torch.zeros_like(self.threshold))
        place = pair // self.actions
        leads_here = model.known & (model.next_state == place[:, None])
        next_value = self.best(place)[:, None]
        errors = td_error(self.q.flatten(1), model.reward, self.gamma[:, None], next_value, model.terminated)
        self.priority.copy_(self.priority.maximum(torch.where(leads_here, errors.abs(), 0)))
        queued.copy_(self.priority.amax(1) > self.threshold)


class ModelBased(TabularPlanner):
    """Estimates P̂ and R̂, and iterates Q = R̂ + γ·P̂·max Q from 0 until it settles.

    Args:
        features: a table.
        policy: ε-greedy by default.
        alpha: a pair's estimates move toward its n-th outcome by 1/n, or by α if that is more. With 0 they
            are means. A world that changes needs more.
        gamma: the discount γ.
        plans: after each `episode`, or after each `step`.
        tolerance: Q has settled once a sweep moves no entry by more than this share of it. It gets 10,000
            sweeps at most, and each episode's row says whether it `settled`.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: Fraction = 0.0,
        gamma: Fraction = 0.95,
        plans: Literal["episode", "step"] = "episode",
        tolerance: Fraction = 1e-6,
    ) -> None:
        super().__init__(features, policy, alpha, gamma)
        self.plans = plans
        self.tolerance = hyper(tolerance)

    def build(self, task: Task) -> None:
        super().build(task)
        self.model = MeanModel(self.states, self.actions)
        self.moving = state(False)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if scope.single_step:
            yield "plans tolerance", "a task whose episodes have more than one step"

    def digest(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        self.model.record(pair, reward, next_state, terminated, self.alpha)
        if self.plans == "step":
            self.plan()

    def end_episode(self, episode: Episode) -> Signals:
        if self.plans == "episode":
            self.plan()
        return {"settled": ~self.moving}

    def plan(self) -> None:
        """Solve the model by value iteration. Old values would linger in its loops, so it starts afresh."""
        q = torch.zeros_like(self.q)
        moving = self.moving.fill_(True)

        def sweep() -> None:
            values = masked(q, self.legal).amax(2)
            ahead = (self.model.transitions * values[:, None]).sum(2)
            new = (self.model.reward + self.gamma[:, None] * ahead).view_as(q)
            moved = (new - q).abs() > self.tolerance[:, None, None] * new.abs()
            q.copy_(new)
            moving.copy_(moved.flatten(1).any(1))

        repeat_while(moving, sweep, MOST_SWEEPS)
        self.q.copy_(q)
