"""The one loop: an agent meets an environment."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from dopatorch.agents.base import Agent
from dopatorch.core import Count, Episode, Task, Transition, state
from dopatorch.core.part import is_finite, parts
from dopatorch.core.tensors import per_learner
from dopatorch.engine.program import Phase, Program, Row
from dopatorch.envs.base import Env

UNCOUNTED = -1
"""The number of a step that follows the end of an episode's record."""


class Simulation(Program):
    """A population of agents, each with an environment of its own."""

    def __init__(self, agent: Agent, env: Env, max_steps: Count | None = None) -> None:
        super().__init__()
        limit = max_steps or env.max_steps
        extra = env.extra_steps(agent, limit)
        self.has_extra_steps = extra > 0
        task = Task(env.observations, env.actions, limit + extra, env.masks_actions)
        agent.build(task)
        self.agent = agent
        self.env = env
        self.precision = torch.get_default_dtype()
        self.frozen = False
        self.max_steps = state(limit)
        self.learner = state(0)
        self.episodes = state(1)  # how many to run
        self.episode = state(0)
        self.t = state(0)
        self.lifetime = state(0)  # steps in all the episodes that have ended
        self.total = state(torch.zeros((), dtype=torch.float64))
        self.terminated = state(False)
        self.overflowed = state(False)

    def initialise(self) -> None:
        """A continuing task is reset here, once."""
        if self.env.continuing:
            self._tick()
            self.agent.begin_episode(self.env.reset())

    def run_until(self, episodes: int) -> None:
        """Let each learner go on until it has had this many episodes."""
        self.episodes.fill_(episodes)
        wakes = (self.phase == Phase.STOPPED) & ~self.overflowed & (self.episode < episodes)
        self.phase.masked_fill_(wakes, Phase.BEGIN)

    def _tick(self) -> None:
        for part in parts(self):
            part.on_episode(self.episode)

    def begin_episode(self) -> None:
        """Move the clock on, reset the task, and show the agent its first observation."""
        self._tick()
        if not self.env.continuing:
            self.agent.begin_episode(self.env.reset())
        self.t.zero_()
        self.total.zero_()
        self.phase.fill_(Phase.STEP)

    def step(self) -> Row:
        """The agent acts, the task answers, and the agent learns. Returns a row of the trace."""
        recorded = self.env.recorded_action()
        action = self.agent.act() if recorded is None else recorded.clone()
        outcome = self.env.step(action)
        row = {"learner": self.learner, "episode": self.episode, "step": self.t}
        row |= {"action": action, "reward": outcome.reward, **outcome.signals}
        row = {name: x.clone() for name, x in row.items()}
        transition = Transition(
            action, outcome.reward, outcome.observation, outcome.terminated, self.env.recorded_action()
        )
        with self._learning():
            row |= self.agent.learn(transition)
        self.t += 1
        self.total += outcome.reward
        self.terminated.copy_(outcome.terminated)
        over = outcome.terminated | (self.t >= self.max_steps)
        if outcome.truncated is not None:
            over = over | outcome.truncated
        if self.has_extra_steps:
            row["step"] = torch.where(self.t > self._counted_steps(), UNCOUNTED, row["step"])
            over = over & ~self.env.needs_extra_step(self.agent, outcome, row)
        self.phase.copy_(Phase.STEP + over)
        return row

    def _counted_steps(self) -> Tensor:
        """The steps of this episode, without the task's extra ones."""
        if self.has_extra_steps:
            return self.t.minimum(self.max_steps.clamp(max=self.env.max_steps))
        return self.t

    def end_episode(self) -> Row:
        """The agent learns from the whole episode. Returns a row of the episodes."""
        steps = self._counted_steps()
        row = {
            "learner": self.learner,
            "episode": self.episode.clone(),
            "steps": steps,
            "return": self.total,
        }
        with self._learning():
            learnt = self.agent.end_episode(Episode(self.t, self.terminated))
        row |= {"terminated": self.terminated} | learnt | self.env.end_episode()
        self.overflowed.copy_(~is_finite(self))
        self.episode += 1
        self.lifetime += steps
        stops = self.overflowed | (self.episode >= self.episodes)
        self.phase.copy_(torch.where(stops, Phase.STOPPED, Phase.BEGIN))
        return row

    def unlearning(self) -> Tensor | None:
        """True for the learners that are frozen or being probed. None if there never are any."""
        return torch.ones_like(self.terminated) if self.frozen else self.env.probing()

    @contextlib.contextmanager
    def _learning(self) -> Iterator[None]:
        """Takes back what agents learn within the block, if they are being probed or are frozen."""
        undone = self.unlearning()
        if undone is None:
            yield
            return
        before = [(weight, weight.clone()) for weight in self.agent.parameters()]
        yield
        for weight, old in before:
            weight.copy_(torch.where(per_learner(undone, weight), old, weight))
