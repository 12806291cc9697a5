"""The one loop: an agent meets an environment."""

import contextlib
from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor

from dopatorch.agents.base import Agent
from dopatorch.core import Count, Episode, Task, Transition, state
from dopatorch.core.part import is_finite, parts
from dopatorch.core.tensors import per_learner
from dopatorch.engine.program import Phase, Program, Row
from dopatorch.envs.base import Env
from dopatorch.envs.conditioning import Conditioning
from dopatorch.spaces.stimuli import Moment, goes_on


class Simulation(Program):
    """A population of agents, each with an environment of its own."""

    def __init__(self, agent: Agent, env: Env, max_steps: Count | None = None) -> None:
        super().__init__()
        limit = max_steps or env.max_steps
        extra = env.extra_steps(agent, limit) if isinstance(env, Conditioning) else 0
        self.lingers = extra > 0
        task = Task(env.observations, env.actions, limit + extra, env.masks_actions)
        agent.build(task)
        self.agent, self.env = agent, env
        self.precision, self.frozen = torch.get_default_dtype(), False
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
        self._tick()
        if not self.env.continuing:
            self.agent.begin_episode(self.env.reset())
        self.t.zero_()
        self.total.zero_()
        self.phase.fill_(Phase.STEP)

    def step(self) -> Row:
        recorded = self.env.recorded_action()
        action = self.agent.act() if recorded is None else recorded.clone()
        outcome = self.env.step(action)
        row = {"learner": self.learner, "episode": self.episode, "step": self.t, "action": action}
        row = {name: x.clone() for name, x in {**row, "reward": outcome.reward, **outcome.signals}.items()}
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
        if self.lingers:  # steps past the end of a trial are neither counted nor recorded
            last = self.max_steps.clamp(max=self.env.max_steps)
            row["step"] = torch.where(self.t > last, -1, row["step"])
            self.t.copy_(self.t.minimum(last))
            value = row.get("value", torch.ones_like(outcome.reward))
            over = over & ~goes_on(self, Moment.of(outcome.observation.state), value)
        self.phase.copy_(Phase.STEP + over)
        return row

    def end_episode(self) -> Row:
        row = {
            "learner": self.learner,
            "episode": self.episode.clone(),
            "steps": self.t,
            "return": self.total,
        }
        lived = cast(Conditioning, self.env).t + 1 if self.lingers else self.t
        with self._learning():
            learnt = self.agent.end_episode(Episode(lived, self.terminated))
        row |= {"terminated": self.terminated} | learnt | self.env.end_episode()
        self.overflowed.copy_(~is_finite(self))
        self.episode += 1
        self.lifetime += self.t
        self.phase.copy_(
            torch.where(self.overflowed | (self.episode >= self.episodes), Phase.STOPPED, Phase.BEGIN)
        )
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
