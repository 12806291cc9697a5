"""Fuses the agent where the environments are Python objects: the kernel and Python take turns."""

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.core import Discrete, Episode, Observation, Space, Transition, populate, repeat, state
from dopatorch.core.part import learner_tensors
from dopatorch.core.population import with_state
from dopatorch.engine.choose import EngineName, choose_engine
from dopatorch.engine.eager import Eager
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.program import Engine, Phase, Program, Row, Sink
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.external import External, World, by_learner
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
SHORTEST_VISIT = 200  # turns, which repay the switch from one learner to the next


def _slot(space: Space) -> Tensor:
    return state(0 if isinstance(space, Discrete) else torch.zeros(space.dimensions), finite=False)


class Inbox(Env):
    """Stands in for the environments, and shows what Python has put there."""

    def __init__(self, observations: Space, masked_actions: int) -> None:
        super().__init__()
        self.states = _slot(observations)
        self.legal = state(torch.ones(masked_actions, dtype=torch.bool)) if masked_actions else None
        self.rewards = state(0.0, finite=False)
        self.terminated = state(False)
        self.truncated = state(False)

    def reset(self) -> Observation:
        return Observation(self.states.clone(), None if self.legal is None else self.legal.clone())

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
        repeat(goes_on.long(), lambda _: self.simulation.agent.choose(), 1)  # type: ignore[operator]
        self.phase.copy_(torch.where(self.simulation.phase == Phase.END, Phase.END, Phase.STOPPED))
        return row

    def end_episode(self) -> Row:
        self.phase.fill_(Phase.STOPPED)
        return self.simulation.end_episode()


def turn_of(program: Program) -> Turn | None:
    """None unless the environment is external, and does nothing beyond what its worlds do."""
    if type(program) is not Simulation or not isinstance(env := program.env, External):
        return None
    if not program.phase.is_cpu or any(getattr(type(env), x) != getattr(External, x) for x in HOOKS):
        return None
    learners = range(len(program.phase))
    twin = with_state(program, learner_tensors(program))
    committed = populate(Committed(env.actions), learners)
    committed.agent = twin.agent
    twin.agent = committed
    masked_actions = env.actions.size if env.masks_actions and isinstance(env.actions, Discrete) else 0
    twin.env = populate(Inbox(env.observations, masked_actions), learners)
    turn = populate(Turn(), learners)
    turn.simulation = twin
    turn.watched.copy_(program.watched)
    return turn


def simulation_engine(simulation: Simulation, wanted: EngineName = "auto", threads: int = 1) -> Engine:
    """`choose_engine`, which sees only the agent's side if the environments are Python objects."""
    turn = turn_of(simulation)
    if turn is None:
        return choose_engine(simulation, wanted, threads)
    engine = choose_engine(turn, wanted)
    return Relay(simulation, turn, engine) if isinstance(engine, Fused) else Eager(simulation)


class Relay(Engine):
    """Steps the environments in Python, and between their steps runs the agent's kernel for one turn."""

    program: Simulation

    def __init__(self, simulation: Simulation, turn: Turn, fused: Fused) -> None:
        super().__init__(simulation)
        self.turn = turn
        self.fused = fused
        self.name = fused.name

    def advance(self, steps: int, sink: Sink | None = None) -> int:
        """Visits one learner after another. If `steps` are very few, some learners take the others' share."""
        env: External = self.program.env  # type: ignore[assignment]
        self.turn.watched.copy_(self.program.watched)
        self.fused.locate()
        running = np.flatnonzero(self.program.phase.numpy() != Phase.STOPPED).tolist()
        taken = 0
        for learner in running:
            world = env.world(learner)
            with world.in_use():
                taken += self._visit(learner, world, max(steps, SHORTEST_VISIT), sink)
            if taken >= steps * len(running):
                break
        return taken

    def _visit(self, k: int, world: World, turns: int, sink: Sink | None) -> int:
        """Give learner k up to so many turns, and return how many it took. The loop is tuned for speed."""
        twin = self.turn.simulation
        inbox = {name: by_learner(x) for name, x in twin.env.named_buffers()}
        states = inbox["states"]
        masks = inbox.get("legal")
        rewards = inbox["rewards"]
        terminated = inbox["terminated"]
        truncated = inbox["truncated"]
        actions = by_learner(twin.agent.get_buffer("action"))
        phases = by_learner(self.program.phase)
        turn_phases = by_learner(self.turn.phase)
        step = int(Phase.STEP)
        begin = int(Phase.BEGIN)
        with self.fused.by_hand(k, sink) as (take_turn, room):
            for taken in range(min(turns, room)):
                phase = phases[k]
                if phase == step:
                    states[k], legal, rewards[k], terminated[k], truncated[k] = world.move(actions[k])
                elif phase == begin:
                    states[k], legal = world.start()
                else:
                    return taken
                if masks is not None:
                    masks[k] = legal
                turn_phases[k] = phase
                if status := take_turn():
                    self.fused.check(status)
        return min(turns, room)
