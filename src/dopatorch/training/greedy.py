"""Greedy episodes without learning, which a run plays now and then with a twin of each population."""

import logging
import types
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents import Agent
from dopatorch.core import Stream
from dopatorch.core.copying import copies_whole
from dopatorch.core.generators import Generators
from dopatorch.core.part import learner_tensors, parts
from dopatorch.core.population import moved, reseed, select, with_state
from dopatorch.engine.choose import ONE_AT_A_TIME
from dopatorch.engine.guards.inventory import Inventory
from dopatorch.engine.program import Engine, Phase
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.envs.external import External
from dopatorch.errors import SettingError
from dopatorch.nn import Policy
from dopatorch.training.history import History
from dopatorch.training.individual import Individual
from dopatorch.training.relay import simulation_engine
from dopatorch.training.settings import Settings
from dopatorch.training.simulation import Simulation
from dopatorch.training.writes import written_tensors

log = logging.getLogger(__name__)
CHUNK = 100_000


def _most_probable(agent: Agent) -> Tensor:
    return agent.probabilities().argmax(1)


def _policies(agent: Agent) -> list[Policy]:
    return [part for part in parts(agent) if isinstance(part, Policy)]


def _asks_a_policy(cohort: Simulation) -> bool:
    """Whether the agent draws its actions from a `Policy`, as a step of a copy shows."""
    learner = moved(select(cohort, [0]), "cpu")
    asked = []

    def noting(policy: Policy, values: Tensor, legal: Tensor | None = None) -> Tensor:
        asked.append(policy)
        return policy.best(values, legal)

    for policy in _policies(learner.agent):
        policy.sample = types.MethodType(noting, policy)  # type: ignore[method-assign]
    before = Inventory(cohort, "learner's")
    with Generators(0).in_use():
        learner.begin_episode()
        learner.step()
    before.restore()
    return bool(asked)


def _greedy_act(cohort: Simulation) -> Callable[[Agent], Tensor] | None:
    """What takes the place of the agent's `act`. None if greedy policies are enough."""
    kind = type(cohort.agent)
    if hasattr(kind, "act_greedily"):
        return kind.act_greedily
    if _is_ours(kind.act) or _asks_a_policy(cohort):
        return None
    if _is_ours(kind.probabilities):
        raise SettingError(
            f"evaluation needs greedy actions, and {kind.__name__}.act chooses in a way of its own; "
            "give it a method act_greedily() that is like act() and does not explore"
        )
    return _most_probable


def _is_ours(method: Callable) -> bool:
    return method.__module__.startswith("dopatorch.")


class Examiner:
    """Plays the greedy episodes of the population that an engine trains.

    Its twin reads the population's own weights, and has copies only of what an episode changes.
    """

    def __init__(self, trainer: Engine, settings: Settings, threads: int) -> None:
        self.settings = settings
        self.cohort: Simulation = trainer.program  # type: ignore[assignment]
        self.shared = getattr(trainer, "shared", None)
        self.engine: Engine | None = None
        """That of the twin. Without one, each learner is copied whole for each evaluation."""
        if not copies_whole(self.cohort):
            raise SettingError(
                "evaluation would change the training, since this agent or task holds something that "
                "cannot be copied, such as a generator; keep that state in plain values or in tensors"
            )
        self.act = _greedy_act(self.cohort)
        if isinstance(trainer, Individual):
            return
        twin = self._greedy(with_state(self.cohort, learner_tensors(self.cohort)))
        twin.read_only = True
        tensors = learner_tensors(twin)
        self.kept = {"env.slot"} if isinstance(twin.env, External) else set()
        """The twin opens environments of its own, and holds on to them."""
        streams = {f"{path}.counter" for path, part in twin.named_modules() if isinstance(part, Stream)}
        counters = {name for name in tensors if "." not in name}  # the simulation's own
        try:
            with Generators(0).in_use():
                self.own = written_tensors(twin) | streams | counters | self.kept
            twin = with_state(twin, {name: tensors[name].clone() for name in self.own})
            twin.watched.zero_()  # so that no kernel is compiled for recording
            self.engine = simulation_engine(twin, "eager" if trainer.name == "eager" else "auto", threads)
        except NeedsPython as reason:
            log.warning(ONE_AT_A_TIME, reason)

    def _greedy(self, twin: Simulation) -> Simulation:
        """Make a copy of some learners greedy for good, in the task as it was last trained."""
        for policy in _policies(twin.agent):
            policy.sample = policy.best  # type: ignore[method-assign]
        if self.act:
            twin.agent.act = types.MethodType(self.act, twin.agent)  # type: ignore[method-assign]
        twin.frozen = True
        twin.follows_clock = False
        twin.env.follows_clock = False
        twin.budget = None
        twin.means = None
        return twin

    def examine(self, episode: int, sink: History) -> None:
        """Play the greedy episodes of the learners that have just had this many episodes."""
        cohort = self.cohort
        due = (cohort.episode == episode) & ~cohort.overflowed & (cohort.steps_taken() == cohort.lifetime)
        if not due.any():
            return
        if self.engine:
            live = learner_tensors(cohort)
            twins = learner_tensors(self.engine.program)
            for name in self.own - self.kept:
                twins[name].copy_(live[name])
            with self._generators(self.settings.seed, episode).in_use():
                self._play(self.engine, due, episode, sink)
            return
        for k in due.nonzero()[:, 0].tolist():
            twin = self._greedy(select(cohort, [k]))
            generators = self._generators(int(self._seeds(twin)), episode)
            self._play(Individual(twin, generators, self.shared), due[k : k + 1], episode, sink)

    def _seeds(self, twin: Simulation) -> Tensor:
        return self.settings.seed + twin.learner % self.settings.seeds

    @staticmethod
    def _generators(seed: int, episode: int) -> Generators:
        return Generators(int(np.random.SeedSequence([seed, episode]).generate_state(1, np.uint64)[0]))

    def _play(self, engine: Engine, due: Tensor, episode: int, sink: History) -> None:
        twin: Simulation = engine.program  # type: ignore[assignment]
        reseed(twin, self._seeds(twin), f"evaluation {episode}")
        twin.watched.zero_()
        twin.episode.zero_()
        twin.episodes.fill_(sink.shape[1])
        twin.phase.copy_(torch.where(due, Phase.BEGIN, Phase.STOPPED))
        while (twin.phase != Phase.STOPPED).any():
            engine.advance(CHUNK, sink)
