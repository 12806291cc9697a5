"""Fuses the agent where the environments are Python objects: the kernel and Python take turns."""

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.core import Discrete, Episode, Observation, Space, Transition, populate, repeat, state
from dopatorch.core.part import learner_tensors
from dopatorch.core.population import with_state
from dopatorch.engine.choose import EngineName, population_engine
from dopatorch.engine.eager import Eager
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.program import Engine, Phase, Program, Row, Sink
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.external import External
from dopatorch.training.simulation import Simulation

HOOKS = (
    "reset",
    "step",
    "on_episode",
    "end_episode",
    "recorded_action",
    "probing",
    "extra_steps",
    "continuing",
)


def _slot(space: Space) -> Tensor:
    return state(0 if isinstance(space, Discrete) else torch.zeros(space.dimensions), finite=False)


class Inbox(Env):
    """Stands in for the environments, and shows what Python has put there."""

    def __init__(self, observations: Space) -> None:
        super().__init__()
        self.states = _slot(observations)
        self.rewards = state(0.0, finite=False)
        self.terminated = state(False)
        self.truncated = state(False)

    def reset(self) -> Observation:
        return Observation(self.states.clone())

    def step(self, action: Tensor) -> Outcome:
        return Outcome(self.reset(), self.rewards, self.terminated, self.truncated)


class Committed(Agent):
    """An agent that has chosen its action before the step, so that Python could take it."""

    agent: Agent

    def __init__(self, actions: Space) -> None:
        super().__init__()
        self.action = _slot(actions)

    def choose(self) -> None:
        """Have the agent choose the action that `act` will return."""
        self.action.copy_(self.agent.act())

    def begin_episode(self, observation: Observation) -> None:
        self.agent.begin_episode(observation)
        self.choose()

    def act(self) -> Tensor:
        return self.action.clone()

    def learn(self, transition: Transition) -> Signals:
        return self.agent.learn(transition)

    def end_episode(self, episode: Episode) -> Signals:
        return self.agent.end_episode(episode)


class Turn(Program):
    """The agent's side of a simulation, in its very tensors. It stops whenever it needs the environment."""

    simulation: Simulation

    def begin_episode(self) -> None:
        self.simulation.begin_episode()
        self.phase.fill_(Phase.STOPPED)

    def step(self) -> Row:
        row = self.simulation.step()
        goes_on = self.simulation.phase == Phase.STEP
        # Only the fused engine runs this, where a learner that does not go on skips the loop.
        repeat(goes_on.long(), lambda _: self.simulation.agent.choose(), 1)  # type: ignore[operator]
        self.phase.copy_(torch.where(goes_on, Phase.STOPPED, Phase.END))
        return row

    def end_episode(self) -> Row:
        self.phase.fill_(Phase.STOPPED)
        return self.simulation.end_episode()


def turn_of(program: Program) -> Turn | None:
    """None unless the environment is external, and does nothing beyond its `start` and `move`."""
    if type(program) is not Simulation or not isinstance(env := program.env, External):
        return None
    if not program.phase.is_cpu or any(getattr(type(env), x) != getattr(External, x) for x in HOOKS):
        return None
    learners = range(len(program.phase))
    twin = with_state(program, learner_tensors(program))
    committed = populate(Committed(env.actions), learners)
    committed.agent = twin.agent
    twin.agent = committed
    twin.env = populate(Inbox(env.observations), learners)
    turn = populate(Turn(), learners)
    turn.simulation = twin
    turn.watched.copy_(program.watched)
    return turn


def simulation_engine(simulation: Simulation, wanted: EngineName = "auto", threads: int = 1) -> Engine:
    """`population_engine`, which sees only the agent's side if the environments are Python objects."""
    turn = turn_of(simulation)
    if turn is None:
        return population_engine(simulation, wanted, threads)
    engine = population_engine(turn, wanted)
    return Relay(simulation, turn, engine) if isinstance(engine, Fused) else Eager(simulation)


class Relay(Engine):
    """Steps the environments in Python, and between their steps runs the agent's kernel for one turn."""

    name = "fused"
    program: Simulation

    def __init__(self, simulation: Simulation, turn: Turn, fused: Fused) -> None:
        super().__init__(simulation)
        self.turn = turn
        self.fused = fused

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        env: External = self.program.env  # type: ignore[assignment]
        inbox = {name: x.numpy() for name, x in learner_tensors(self.turn.simulation.env).items()}
        actions = learner_tensors(self.turn.simulation.agent)["action"].numpy()
        phase = self.program.phase.numpy()
        turn_phase = self.turn.phase.numpy()
        self.turn.watched.copy_(self.program.watched)
        self.fused.locate()
        taken = 0
        for _ in range(steps):
            if (phase == Phase.STOPPED).all():
                break
            if beginning := np.flatnonzero(phase == Phase.BEGIN).tolist():
                inbox["states"][beginning] = env.start(beginning)
            if stepping := np.flatnonzero(phase == Phase.STEP).tolist():
                for name, values in env.move(stepping, actions[stepping])._asdict().items():
                    inbox[name][stepping] = values
            turn_phase[:] = phase
            taken += int((phase != Phase.STOPPED).sum())
            self.fused.run(1, sink)
        return taken
