"""Asks learners about every state of a finite task, so that their answers can be set beside the truth."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents import PolicyAgent, Situation
from dopatorch.agents.coagents import Coagents
from dopatorch.agents.prediction import Predictor
from dopatorch.analysis import exact
from dopatorch.analysis.conjugate import TooManyPatterns, network_policies
from dopatorch.analysis.gradients import seen_states
from dopatorch.core import Discrete, select
from dopatorch.envs.mdp import FiniteMDP, Model
from dopatorch.nn.distributions import Logistic
from dopatorch.training.results import Results, repetition
from dopatorch.training.run import Run

MOST_AT_ONCE = 100_000  # pairs of learner and state


class Survey:
    """Learners of one grid point, at one episode. Noisy features are replaced by their means."""

    def __init__(self, learners: Any) -> None:
        self.agent, self.model, self.count = learners.agent, learners.env.current_model, len(learners.learner)
        self.gamma = float(f"{self.agent.gamma[0]:.7g}")  # as it was given, before float32 rounded it
        self.predicts = isinstance(self.agent, Predictor)

    @staticmethod
    def applies(learners: Any) -> bool:
        agent, env = learners.agent, learners.env
        return (
            isinstance(env, FiniteMDP)
            and isinstance(env.actions, Discrete)
            and isinstance(agent, PolicyAgent)
            # With probabilities of its own making, an agent's preferences tell too little.
            and (type(agent).probabilities is PolicyAgent.probabilities or isinstance(agent, Coagents))
            and hasattr(agent, "gamma")
        )

    def ask(self, question: Callable[[Tensor, Situation], Tensor]) -> np.ndarray:
        """The answers (learners, states, …) to a question about an observed state and how it is sensed."""
        model = self.model

        def at(place: Tensor, legal: Tensor) -> Tensor:
            place, legal = place.expand(self.count), legal.expand(self.count, -1)
            return question(place, Situation(self.agent.features.expected(place), legal))

        rows = seen_states(model), torch.as_tensor(model.used | model.terminal[:, None])
        chunk = max(1, 2**24 // self.count // self.agent.features.size)
        try:
            answers = torch.vmap(at, out_dims=1, chunk_size=chunk)(*rows)
        except RuntimeError:  # vmap cannot follow every part that a user may write
            answers = torch.stack(list(map(at, *rows)), 1)
        return answers.double().numpy()

    def values(self) -> np.ndarray | None:
        """None for an agent that has no values."""
        try:
            return self.ask(lambda _, situation: self.agent.state_value(situation))
        except NotImplementedError:
            return None

    def greedy(self) -> np.ndarray:
        """The policies that take the most preferred actions, (learners, states, actions)."""
        preferences = self.policies() if isinstance(self.agent, Coagents) else None
        if preferences is None:
            preferences = self.ask(lambda _, situation: self.agent.preferences(situation.code))
            if isinstance(self.agent.policy, Logistic):  # its one preference is for action 1 over action 0
                preferences = preferences * np.arange(2)
        return exact.greedy_policy(self.model, np.nan_to_num(preferences))

    def policies(self) -> np.ndarray | None:
        """Those that are followed or, by a predictor, evaluated. None if the policy has a memory."""
        agent = self.agent
        if agent.policy.remembers:
            return None
        if isinstance(agent, Coagents):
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
        return exact.evaluate_policy(together, np.concatenate(policies), self.gamma).reshape(
            len(policies), -1
        )

    def from_start(self, values: np.ndarray) -> np.ndarray:
        starts = self.model.start > 0
        return values[..., starts] @ self.model.start[starts]

    def errors(self) -> np.ndarray:
        """Each predictor's root-mean-square error, over the states from which steps can be taken."""
        if not self.predicts or (policies := self.policies()) is None:
            return np.full(self.count, np.nan)
        inner = self.model.reachable & ~self.model.terminal
        return np.sqrt(((self.values() - self.evaluate(policies[:1]))[:, inner] ** 2).mean(1))

    def greedy_returns(self) -> np.ndarray:
        """What each learner's most preferred actions are truly worth from the start."""
        if self.predicts:
            return np.full(self.count, np.nan)
        return self.from_start(self.evaluate(self.greedy()))

    def is_optimal(self) -> np.ndarray:
        """Whether each learner's most preferred actions make an optimal policy from the start."""
        returns, best = (
            self.greedy_returns(),
            self.from_start(exact.value_iteration(self.model, self.gamma).values),
        )
        return np.where(np.isnan(returns), np.nan, np.isclose(returns, best, 1e-9, 0))


def _copies(model: Model, count: int) -> Model:
    """Several copies of a model side by side, as one."""
    offsets = np.arange(count).repeat(len(model.start))[:, None, None] * len(model.start)
    fields = (model.successors, model.probabilities, model.rewards, model.terminal, model.start, model.used)
    successors, probabilities, rewards, terminal, start, legal = (np.concatenate([x] * count) for x in fields)
    return Model(successors + offsets, probabilities, rewards, terminal, start / count, legal)


def per_learner(run: Run, measure: Callable[[Survey], np.ndarray]) -> np.ndarray:
    """A measure of each learner's survey. NaN where there is none, or the learner has overflowed."""
    values = np.full(run.size, np.nan)
    cohorts: list[Any] = run.cohorts
    for cohort in filter(Survey.applies, cohorts):
        numbers, sound = cohort.learner.cpu().numpy(), ~cohort.overflowed.cpu().numpy()
        own_points, most = numbers // run.settings.seeds, max(1, MOST_AT_ONCE // len(cohort.env.model.start))
        for point in np.unique(own_points[sound]):
            places = np.flatnonzero((own_points == point) & sound)
            for some in np.split(places, range(most, len(places), most)):
                with run.environment(), np.errstate(all="ignore"):
                    values[numbers[some]] = measure(Survey(select(cohort, torch.from_numpy(some)).cpu()))
    return values


def retrace(results: Results, point: int, episodes: Sequence[int], seeds: int) -> Iterator[Run]:
    """Repeats the training of a grid point's first seeds, and pauses after each of these episodes."""
    run = repetition(results.run, point, seeds=seeds)
    run.stages = sorted({*episodes, run.settings.episodes})
    for episode in episodes:
        while run.reached < episode:
            run.advance()
        yield run
