"""The one loop: an agent meets an environment."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from dopatorch.agents.base import Agent
from dopatorch.core import Count, Episode, Task, Transition, state
from dopatorch.core.part import is_finite, parts
from dopatorch.core.tensors import per_learner
from dopatorch.engine.program import Phase, Program, Row
from dopatorch.envs.base import Env, Outcome
from dopatorch.nn.network import networks_in, renew_noise
from dopatorch.nn.network_features import require_as_in_torch
from dopatorch.training.tallies import Budget, Means
from dopatorch.training.writes import ReadOnly

UNCOUNTED = -1
"""The number of a step that follows the end of an episode's record."""


class Simulation(Program):
    """A population of agents, each with an environment of its own."""

    def __init__(self, agent: Agent, env: Env, max_steps: Count | None = None) -> None:
        super().__init__()
        limit = max_steps or env.max_steps
        extra = env.extra_steps(agent, limit)
        self.has_extra_steps = extra > 0
        task = Task(env.observations, env.actions, limit + extra, env.masks_actions, env.continuing)
        agent.build(task)
        require_as_in_torch(agent)
        self.has_noise = any(network.noisy for network in networks_in(agent))
        self.agent = agent
        self.env = env
        self.precision = torch.get_default_dtype()
        self.frozen = False
        self.read_only = False
        """Whether a frozen agent's writes to its weights are skipped, which is quicker than undoing them."""
        self.follows_clock = True
        self.budget: Budget | None = None
        self.means: Means | None = None
        self.max_steps = state(limit)
        self.learner = state(0)
        self.episodes = state(1)  # how many to run
        self.episode = state(0)
        self.t = state(0)
        self.lifetime = state(0)  # steps in all the episodes that have ended
        self.total = state(torch.zeros((), dtype=torch.float64))
        self.terminated = state(False)
        self.overflowed = state(False)

    def count(self, total_steps: int | None, means: Sequence[str]) -> None:
        """Give a new learner a budget of steps, and have it report the means of these signals."""
        if total_steps:
            self.budget = Budget(total_steps)
        if means:
            self.means = Means(means)

    def initialise(self) -> None:
        """A continuing task is reset here, once."""
        if self.env.continuing:
            self._tick()
            self.agent.begin_episode(self.env.reset())

    def initialises_anywhere(self) -> bool:
        return not self.env.continuing

    def run_until(self, episodes: int) -> None:
        """Let each learner go on until it has had this many episodes, or has spent its budget."""
        self.episodes.fill_(episodes)
        wakes = (self.phase == Phase.STOPPED) & self.can_go_on() & (self.episode < episodes)
        self.phase.masked_fill_(wakes, Phase.BEGIN)
        if self.budget:
            self.phase.masked_fill_(wakes & (self.budget.unfinished > 0), Phase.STEP)
            self.budget.unfinished.masked_fill_(wakes, 0)

    def can_go_on(self) -> Tensor:
        """True for the learners that have neither overflowed nor spent their budget."""
        if self.budget:
            return ~self.overflowed & (self.steps_taken() < self.budget.steps)
        return ~self.overflowed

    def steps_taken(self) -> Tensor:
        """Each learner's steps so far, with those of an episode that has not ended."""
        steps = self.lifetime + self.t * (self.phase == Phase.STEP)
        return steps + self.budget.unfinished if self.budget else steps

    def _tick(self) -> None:
        if self.follows_clock:
            for part in parts(self):
                part.on_episode(self.episode)

    def begin_episode(self) -> None:
        """Move the clock on, reset the task, and show the agent its first observation."""
        self._tick()
        if not self.env.continuing:
            self.agent.begin_episode(self.env.reset())
        self.t.zero_()
        self.total.zero_()
        if self.means:
            self.means.sums.zero_()
        self.phase.fill_(Phase.STEP)

    def step(self) -> Row:
        """The agent acts, the task answers, and the agent learns. Returns a row of the trace."""
        row, outcome, transition = self._play()
        with self._learning():
            row |= self.agent.learn(transition)
        return row | self._count_step(outcome, row if self.has_extra_steps or self.means else {})

    def _play(self) -> tuple[Row, Outcome, Transition]:
        recorded = self.env.recorded_action()
        action = self.agent.act() if recorded is None else recorded.clone()
        outcome = self.env.step(action)
        row = {"learner": self.learner, "episode": self.episode, "step": self.t}
        row |= {"action": action, "reward": outcome.reward, **outcome.signals}
        row = {name: x.clone() for name, x in row.items()}
        transition = Transition(
            action, outcome.reward, outcome.observation, outcome.terminated, self.env.recorded_action()
        )
        return row, outcome, transition

    def _count_step(self, outcome: Outcome, row: Row) -> Row:
        """Returns the columns that are to replace those of the row."""
        if self.has_noise:
            renew_noise(self.agent)
        self.t += 1
        self.total += outcome.reward
        self.terminated.copy_(outcome.terminated)
        over = outcome.terminated | (self.t >= self.max_steps)
        if outcome.truncated is not None:
            over = over | outcome.truncated
        renumbered = {}
        if self.has_extra_steps:
            renumbered["step"] = torch.where(self.t > self._counted_steps(), UNCOUNTED, row["step"])
            row = row | renumbered
            over = over & ~self.env.needs_extra_step(self.agent, outcome, row)
        self.phase.copy_(Phase.STEP + over)
        if self.means:
            self.means.add(row, row["step"] != UNCOUNTED)
        if self.budget:
            self._stop_if_spent(self.budget, over)
        return renumbered

    def _stop_if_spent(self, budget: Budget, over: Tensor) -> None:
        """The episode is left as it stands, so that a larger budget can take it up."""
        spent = (self.lifetime + self.t >= budget.steps) & ~over
        if self.has_extra_steps:  # which cost nothing
            spent = spent & (self.t < self.max_steps.clamp(max=self.env.max_steps))
        budget.unfinished.copy_(torch.where(spent, self.t, 0))
        self.phase.copy_(torch.where(spent, Phase.STOPPED, self.phase))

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
        if self.means:
            row |= self.means.columns(steps)
        if not self.read_only:  # its weights stay as they were, and what it makes of skipped writes is void
            self.overflowed.copy_(~is_finite(self))
        self.episode += 1
        self.lifetime += steps
        stops = self.overflowed | (self.episode >= self.episodes)
        if self.budget:
            stops = stops | (self.lifetime >= self.budget.steps)
        self.phase.copy_(torch.where(stops, Phase.STOPPED, Phase.BEGIN))
        return row

    def unlearning(self) -> Tensor | None:
        """True for the learners that are frozen or being probed. None if there never are any."""
        return torch.ones_like(self.terminated) if self.frozen else self.env.probing()

    @contextlib.contextmanager
    def _learning(self) -> Iterator[None]:
        """Takes back what agents learn within the block, if they are being probed or are frozen."""
        if self.read_only:
            with ReadOnly(self.agent.parameters()):
                yield
            return
        undone = self.unlearning()
        if undone is None:
            yield
            return
        before = [(weight, weight.clone()) for weight in self.agent.parameters()]
        yield
        for weight, old in before:
            weight.copy_(torch.where(per_learner(undone, weight), old, weight))
