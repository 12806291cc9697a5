"""An agent lives through sessions of trials. Each trial is an episode, and each session a new learner."""

import contextlib
import sys
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents.base import Agent
from dopatorch.animals.fitting.choices import MISSED, Choices
from dopatorch.animals.fitting.models import Model
from dopatorch.checks import Scope
from dopatorch.core import Discrete, Observation, populate, shared, state
from dopatorch.core.part import learner_tensors, parts
from dopatorch.core.population import precision, reseed
from dopatorch.core.tensors import per_learner
from dopatorch.engine.choose import EngineName, choose_engine
from dopatorch.engine.fingerprint import structure
from dopatorch.engine.program import Phase, Row, Rows
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import SettingError
from dopatorch.learning.traces import require_room_in_traces, traces_in
from dopatorch.training.effects import declared_idle
from dopatorch.training.simulation import Simulation

POPULATION_BYTES = 2**24  # more learners than fit in this take turns


class ListedTrials(Env):
    """A bandit that pays what a table says, (trials, arms). Given `choices`, it makes them for the agent."""

    observations = Discrete(1)
    max_steps = 1

    def __init__(self, payoffs: np.ndarray, choices: np.ndarray | None = None) -> None:
        super().__init__()
        self.actions = Discrete(payoffs.shape[1])
        self.payoffs = shared(payoffs)
        self.choices = None if choices is None else shared(choices)
        self.row = state(0)

    def reset(self) -> Observation:
        return Observation(torch.zeros_like(self.row))

    def recorded_action(self) -> Tensor | None:
        return None if self.choices is None else self.choices[self.row]

    def step(self, action: Tensor) -> Outcome:
        reward = self.payoffs[self.row, action]
        self.row.copy_((self.row + 1).clamp(max=len(self.payoffs) - 1))
        return Outcome(self.reset(), reward, torch.ones_like(action, dtype=torch.bool))


class Scored(Simulation):
    """Adds up the log probability that the agent gave to each recorded choice."""

    def __init__(self, agent: Agent, env: Env) -> None:
        super().__init__(agent, env)
        self.log_likelihood = state(0.0, finite=False)

    def step(self) -> Row:
        agent, choice = self.agent, self.env.recorded_action()
        if choice is None:
            return super().step()
        before = {"probabilities": agent.probabilities().clone()}
        if agent.follows_preferences:
            before["preferences"] = agent.present_preferences().clone()  # type: ignore[operator]
        self.log_likelihood += agent.log_probability(choice)
        return super().step() | before

    def end_episode(self) -> Row:
        super().end_episode()
        return {}


class Steps:
    """A sink that keeps every step."""

    def __init__(self) -> None:
        self.chunks: list[Rows] = []

    def add_episodes(self, rows: Rows) -> None:
        pass

    def add_steps(self, rows: Rows) -> None:
        self.chunks.append({name: column.copy() for name, column in rows.items()})


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    with precision(torch.float64), torch.no_grad():
        yield


class Sessions:
    """Runs a model through the sessions of a table, with any values of its free parameters.

    Missed trials are skipped. With `payoffs`, (answered trials, arms), the agent makes its own choices.
    """

    @_in_float64()
    def __init__(
        self,
        model: Model,
        choices: Choices,
        payoffs: np.ndarray | None = None,
        copies: int = 1,
        engine: EngineName = "auto",
        threads: int = 1,
    ) -> None:
        trials = choices.trials
        self.session = choices.runs.to_numpy()
        self.answered = (trials.choice != MISSED).to_numpy()
        self.lengths = np.bincount(self.session, self.answered).astype(int)
        self.first_rows = self.lengths.cumsum() - self.lengths
        self.owner = choices.subjects.get_indexer(trials.subject.groupby(self.session).first())
        if payoffs is None:
            paid = choices.answered.reward.to_numpy(float)[:, None].repeat(len(choices.arms), 1)
            env = ListedTrials(paid, choices.answered.choice.to_numpy(np.int64, copy=True))
        else:
            env = ListedTrials(payoffs)
        template = _scored(model, {}, env)
        self.blank = learner_tensors(template)
        _require_effects(model, template)
        self.holders = [_holders(model, name, template) for name in model.free]
        room = max(1, POPULATION_BYTES // sum(x.nbytes for x in self.blank.values()))
        self.population = populate(template, range(min(room, copies * len(self.lengths))))
        self.engine = choose_engine(self.population, engine, threads)

    def nll(self, subjects: np.ndarray, values: np.ndarray) -> np.ndarray:
        """−ln likelihood for each row of `subjects` and `values`; infinite where the agent overflows."""
        counts = np.bincount(self.owner)[subjects]
        rows = np.repeat(np.arange(len(subjects)), counts)
        within_subject = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        sessions = np.searchsorted(self.owner, subjects)[rows] + within_subject
        logs = self._run(sessions, values[rows], self.lengths[sessions])
        return np.bincount(rows, np.where(np.isnan(logs), np.inf, -logs), len(subjects))

    def record(self, values: np.ndarray, seed: int = 0) -> Rows:
        """The signals at each trial of the table, given each subject's parameters.

        A missed trial has those of the next choice, which the agent awaits in the same state.
        """
        steps = Steps()
        sessions = np.arange(len(self.lengths))
        self._run(sessions, values[self.owner], self.lengths + 1, steps, seed)
        rows = {name: np.concatenate([each[name] for each in steps.chunks]) for name in steps.chunks[0]}
        places = (self.first_rows + sessions)[rows["learner"]] + rows["episode"]
        if len(places) < (self.lengths + 1).sum():
            raise SettingError("the agent overflows at the fitted parameters; narrow their bounds")
        wanted = np.argsort(places)[self.answered.cumsum() - self.answered + self.session]
        return {name: x[wanted] for name, x in rows.items() if name not in ("learner", "episode", "step")}

    @_in_float64()
    def _run(
        self,
        sessions: np.ndarray,
        values: np.ndarray,
        lengths: np.ndarray,
        steps: Steps | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        """The log likelihood of each of `sessions`."""
        population = self.population
        free_to_choose = population.env.recorded_action() is None
        logs = np.empty(len(sessions))
        for start in range(0, len(sessions), len(population.phase)):
            turn = slice(start, start + len(population.phase))
            count = len(sessions[turn])
            own = {name: x[:count] for name, x in learner_tensors(population).items()}
            for name, x in own.items():
                x.copy_(self.blank[name])
            for names, column in zip(self.holders, values[turn].T):
                for name in names:
                    own[name].copy_(per_learner(torch.tensor(column), own[name]))
            own["learner"].copy_(torch.from_numpy(sessions[turn]))
            own["env.row"].copy_(torch.from_numpy(self.first_rows[sessions[turn]]))
            own["episodes"].copy_(torch.from_numpy(lengths[turn]))
            own["watched"].fill_(steps is not None)
            own["phase"].masked_fill_(own["episodes"] == 0, Phase.STOPPED)
            population.phase[count:] = Phase.STOPPED
            # A likelihood must be a function of the parameters alone, so all its learners draw alike.
            seeds = population.learner + (seed << 32)
            reseed(population, seeds if free_to_choose else torch.zeros_like(seeds))
            for part in parts(population):
                part.initialise()
            self.engine.restart()
            self.engine.advance(int(lengths[turn].max()), steps)
            require_room_in_traces(population)
            logs[turn] = own["log_likelihood"].masked_fill(own["overflowed"], torch.nan).numpy()
        return logs


def _scored(model: Model, values: dict[str, float], env: Env) -> Scored:
    """One learner with these parameters, whose traces have room for any γλ within the model's bounds."""
    learner = Scored(model.agent_at(values), env)
    if traces := traces_in(learner):
        at_most = Scored(model.agent_at({name: each.bounds[1] for name, each in model.free.items()}), env)
        for trace, longest in zip(traces, traces_in(at_most)):
            trace.reserve(longest.highest)
    return learner


def _require_effects(model: Model, template: Scored) -> None:
    """The likelihood would be flat in a setting that one-step trials never use."""
    scope = Scope(episodes=sys.maxsize, max_steps=1, single_step=True, single_action=False)
    needs = {key: need for keys, need in declared_idle(template.agent, scope) for key in keys.split()}
    for name, parameter in model.free.items():
        if parameter.setting in needs:
            raise SettingError(f"{model.name} cannot fit {name}: it needs {needs[parameter.setting]}")


def _holders(model: Model, name: str, template: Scored) -> list[str]:
    """The tensors that hold a parameter. A fit would miss any other way in which it reached the agent."""
    parameter = model.parameters[name]
    middle = sum(parameter.bounds) / 2
    usual = learner_tensors(template)
    holders: set[str] = set()
    for value in parameter.bounds:
        changed = _scored(model, {name: value}, template.env)
        same_shape = structure(changed.agent) == structure(template.agent)
        tensors = learner_tensors(changed) if same_shape else {}
        moved = [
            key for key, x in tensors.items() if not torch.equal(x.nan_to_num(), usual[key].nan_to_num())
        ]
        holders.update(moved)
        if not moved or not all(
            (tensors[key] == value).all() and (usual[key] == middle).all() for key in moved
        ):
            raise SettingError(
                f"{model.name} cannot fit {name}: between its bounds, the agent must keep "
                f"{parameter.setting} as it is in a hyper(), and derive nothing from it when it is built"
            )
    return sorted(holders)
