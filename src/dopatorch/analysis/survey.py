"""Asks learners about every state of a finite task, so that their answers can be set beside the truth."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.agents.capabilities import FollowsFixedPolicy, HasHiddenLayers
from dopatorch.analysis import exact
from dopatorch.analysis.conjugate import TooManyPatterns, network_policies
from dopatorch.analysis.gradients import legal_actions, seen_states
from dopatorch.core import Discrete, select
from dopatorch.core.part import parts
from dopatorch.envs.mdp import FiniteMDP, Model, reached
from dopatorch.nn import Approximator, Linear
from dopatorch.nn.distributions import Logistic
from dopatorch.training.results import Results

MOST_AT_ONCE = 100_000  # pairs of learner and state
CHUNK = 2**19  # features that are worked out together
Question = Callable[[Tensor, Situation], Tensor]


def _features_read(agent: PolicyAgent) -> int:
    """How many features one state's answer takes. Only linear functions leave a sparse code sparse."""
    features = agent.features
    functions = [part for part in parts(agent) if isinstance(part, Approximator)]
    if features.width is not None and functions and all(isinstance(each, Linear) for each in functions):
        return features.width * features.block
    return features.size


def answers(
    agent: PolicyAgent, learners: int, states: Tensor, legal: Tensor, question: Question
) -> np.ndarray:
    """The answers (learners, states, …) to a question about an observed state and how it is sensed."""

    def at(place: Tensor, allowed: Tensor) -> Tensor:
        place = place.expand(learners, *place.shape)
        return question(place, Situation(agent.features.expected(place), allowed.expand(learners, -1)))

    chunk = max(16, CHUNK // learners // _features_read(agent))
    # Answers that are kept one by one would fragment the memory that the chunks leave free.
    first = at(states[0], legal[0])
    table = torch.empty(learners, len(states), *first.shape[1:], dtype=torch.float64)
    for some, *rows in zip(table.split(chunk, 1), states.split(chunk), legal.split(chunk)):
        try:
            some.copy_(torch.vmap(at, out_dims=1)(*rows))
        except RuntimeError:  # vmap cannot follow every part that a user may write
            some.copy_(torch.stack(list(map(at, *rows)), 1))
    return table.numpy()


class Survey:
    """Learners of one grid point, whose tasks are alike. Noisy features are replaced by their means."""

    def __init__(self, learners: Any) -> None:
        self.agent = learners.agent
        self.model = learners.env.current_model
        self.count = len(learners.learner)
        self.gamma = float(f"{self.agent.gamma[0]:.7g}")  # as it was given, before float32 rounded it
        self.predicts = isinstance(self.agent, FollowsFixedPolicy)

    @staticmethod
    def applies(learners: Any) -> bool:
        """Whether the task is finite, and the agent can be asked what it would do in each state."""
        agent = learners.agent
        env = learners.env
        return (
            isinstance(env, FiniteMDP)
            and isinstance(env.observations, Discrete)
            and isinstance(env.actions, Discrete)
            and agent.maps_states
            # With probabilities of its own making, an agent's preferences tell too little.
            and (agent.follows_preferences or isinstance(agent, HasHiddenLayers))
            and hasattr(agent, "gamma")
        )

    def ask(self, question: Question) -> np.ndarray:
        """The answers (learners, states, …) to a question about each state."""
        return answers(self.agent, self.count, seen_states(self.model), legal_actions(self.model), question)

    def values(self) -> np.ndarray | None:
        """The learnt values, (learners, states), or None for an agent that has none."""
        try:
            return self.ask(lambda _, situation: self.agent.state_value(situation))
        except NotImplementedError:
            return None

    def greedy(self) -> np.ndarray:
        """The policies that take the most preferred actions, (learners, states, actions)."""
        preferences = self.policies() if isinstance(self.agent, HasHiddenLayers) else None
        if preferences is None:
            preferences = self.ask(lambda _, situation: self.agent.preferences(situation.code))
            if isinstance(self.agent.policy, Logistic):  # its one preference is for action 1 over action 0
                preferences = preferences * np.arange(2)
        return exact.greedy_policy(self.model, np.nan_to_num(preferences))

    def policies(self) -> np.ndarray | None:
        """The policies that are followed or, by a predictor, evaluated, (learners, states, actions).

        None if they cannot be listed, as for a policy with a memory.
        """
        agent = self.agent
        if agent.policy.remembers:
            return None
        if isinstance(agent, HasHiddenLayers):
            try:
                return network_policies(agent, self.model)
            except TooManyPatterns:
                return None
        if self.predicts:
            return self.ask(lambda place, situation: agent.evaluated_policy(place, situation.legal))
        return self.ask(lambda _, seen: agent.policy.probabilities(agent.preferences(seen.code), seen.legal))

    def evaluate(self, policies: np.ndarray) -> np.ndarray:
        """The true values of each learner's policy, (learners, states), from one linear system."""
        together = _copies(self.model, len(policies))
        values = exact.evaluate_policy(together, np.concatenate(policies), self.gamma)
        return values.reshape(len(policies), -1)

    def from_start(self, values: np.ndarray) -> np.ndarray:
        """The mean of values (…, states) over the starts."""
        starts = self.model.start > 0
        return values[..., starts] @ self.model.start[starts]

    def errors(self) -> np.ndarray:
        """Each predictor's root-mean-square error, over the states from which steps can be taken."""
        if not self.predicts or (policies := self.policies()) is None:
            return np.full(self.count, np.nan)
        inner = self.model.reachable & ~self.model.terminal
        misses = self.values() - self.evaluate(policies[:1])
        return np.sqrt((misses[:, inner] ** 2).mean(1))

    def greedy_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """The true return of each learner's preferred actions from the start, and their steps to the end.

        Equal preferences are equally likely. Where time costs nothing, even a random walk earns the best
        return, so a learner that has no preference at the start has no return there.
        """
        if self.predicts:
            return np.full(self.count, np.nan), np.full(self.count, np.nan)
        greedy = self.greedy()
        policy = np.concatenate(greedy)
        together = _copies(self.model, self.count)
        unvisited = ~reached(together.chain(policy), together.start > 0)
        together = dataclasses.replace(together, terminal=together.terminal | unvisited)
        values, times = exact.undiscounted(together, policy)
        if self.gamma < 1:
            values = exact.evaluate_policy(together, policy, self.gamma)
        returns = self.from_start(values.reshape(self.count, -1))
        steps = self.from_start(times.reshape(self.count, -1))
        if self.gamma == 1:
            returns[self._wanders_for_free(greedy)] = np.nan
        return returns, steps

    def _wanders_for_free(self, greedy: np.ndarray) -> np.ndarray:
        """Whether each learner is indifferent at its first choices, in a task in which steps can be free."""
        model = self.model
        free = (exact.action_values(model, np.zeros(len(model.start)), 0.0) == 0) & model.used
        free &= ~model.terminal[model.successors].all(2)
        choosing = model.used.sum(1) > 1
        forced = reached(model.chain(model.used & ~choosing[:, None]), model.start > 0)
        first = forced & choosing
        indifferent = ((greedy[:, first] > 0) == model.used[first]).all((1, 2))
        return indifferent & first.any() & free.any()

    def is_optimal(self) -> np.ndarray:
        """Whether each learner's most preferred actions make an optimal policy from the start."""
        if self.predicts:
            return np.full(self.count, np.nan)
        returns, _ = self.greedy_outcomes()
        best = self.from_start(exact.value_iteration(self.model, self.gamma).values)
        return np.isclose(returns, best, 1e-9, 0).astype(float)


def _copies(model: Model, count: int) -> Model:
    """Several copies of a model side by side, as one."""
    offsets = np.arange(count).repeat(len(model.start))[:, None, None] * len(model.start)
    fields = (model.successors, model.probabilities, model.rewards, model.terminal, model.start, model.used)
    successors, probabilities, rewards, terminal, start, legal = (np.concatenate([x] * count) for x in fields)
    return Model(successors + offsets, probabilities, rewards, terminal, start / count, legal)


def surveys(results: Results) -> Iterator[tuple[np.ndarray, Survey]]:
    """Surveys of the learners that can have one and have not overflowed, each with the learners' numbers."""
    for population in filter(Survey.applies, results.populations()):
        numbers = population.learner.cpu().numpy()
        sound = ~results.overflowed[numbers]
        # Learners of one grid point can end on either side of a change of the task.
        stages = population.env.stage
        groups = numbers // results.settings.seeds * len(population.env.models)
        groups += 0 if stages is None else stages.cpu().numpy()
        most = max(1, MOST_AT_ONCE // len(population.env.model.start))
        for group in np.unique(groups[sound]):
            places = np.flatnonzero((groups == group) & sound)
            for some in np.split(places, range(most, len(places), most)):
                yield numbers[some], Survey(select(population, torch.from_numpy(some)).cpu())


def surveyed(results: Results, question: Callable[[Survey], np.ndarray]) -> np.ndarray:
    """A number for each learner, from its survey. NaN where there is none, or the learner has overflowed."""
    values = np.full(results.size, np.nan)
    with results.environment(), np.errstate(all="ignore"):
        for numbers, survey in surveys(results):
            values[numbers] = question(survey)
    return values
