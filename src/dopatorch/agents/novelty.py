"""A dopamine bonus for what is new, which any agent can take (after Kakade & Dayan 2002)."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.checks import Idle, Scope
from dopatorch.core import Episode, Fraction, Gradient, Observation, Real, Task, Transition, hyper, state
from dopatorch.errors import BadValue
from dopatorch.nn import Features, Linear, OneHot, Policy
from dopatorch.nn.representations import SerialCompound
from dopatorch.rules.td import td_error
from dopatorch.spaces.stimuli import Stimuli


class Novelty(Agent):
    """Adds a bonus to the reward that `learner` learns from. The recorded reward and return do not have it.

    Args:
        learner: any agent.
        bonus: a state's novelty n at its first visit.
        decay: the share of it that outlasts a visit.
        kind: `novelty` adds n(s′), which can distort the policy. `shaping` adds γ·n(s′) − n(s) with the
            learner's γ, which sums to the same along every path.
        places: what counts as the same state: by default a table, or in conditioning each cue's onset.
        features: takes the place of the learner's.
        policy: likewise.
    """

    def __init__(
        self,
        learner: Agent,
        bonus: Real = 0.1,
        decay: Fraction = 0.5,
        kind: Literal["novelty", "shaping"] = "novelty",
        places: Features | None = None,
        features: Features | None = None,
        policy: Policy | None = None,
    ) -> None:
        super().__init__()
        given = {name: part for name, part in (("features", features), ("policy", policy)) if part}
        self.learner = learner.replace(**given)
        self.settings |= {"learner": self.learner, "features": None, "policy": None}  # each has one home
        self.bonus = hyper(bonus)
        self.decay = hyper(decay)
        self.shaping = kind == "shaping"
        self.newness = Linear(initial=1.0, normalise=True)
        self.potential = state(0.0)
        self.total = state(0.0)
        if self.shaping and not hasattr(self.learner, "gamma"):
            raise BadValue("kind", f"=shaping needs a discount, and {type(learner).__name__} has no gamma")

    def build(self, task: Task) -> None:
        self.learner.build(task)
        in_trials = isinstance(task.observations, Stimuli)
        self.places = self.settings["places"] or (SerialCompound(length=1) if in_trials else OneHot())
        self.places.build(task.observations)
        self.newness.build(self.places, 1)

    def idle_settings(self, scope: Scope) -> Idle:
        if self.bonus == 0:
            yield "decay kind places", "a bonus other than 0"

    def _visit(self, observation: Observation) -> Tensor:
        """n(s), which then fades."""
        code = self.places(observation.state)
        novelty = self.bonus * self.newness.at(code)
        active = self.newness.eligibility(code)
        fading = self.decay[:, None, None] ** active.values.abs() - 1
        self.newness.add(Gradient(active.rows, fading * active.touched(self.newness.weight)))
        return novelty

    def begin_episode(self, observation: Observation) -> None:
        self.learner.begin_episode(observation)
        self.places.begin_episode()
        self.potential.copy_(self.bonus * self.newness.at(self.places(observation.state)))

    def on_episode(self, episode: Tensor) -> None:
        self.total.zero_()

    def probabilities(self) -> Tensor:
        return self.learner.probabilities()

    def log_probability(self, action: Tensor) -> Tensor:
        return self.learner.log_probability(action)

    def act(self) -> Tensor:
        return self.learner.act()

    def learn(self, transition: Transition) -> Signals:
        self.places.observe(transition)
        novelty = self._visit(transition.observation)
        bonus = novelty
        if self.shaping:
            gamma: Tensor = self.learner.gamma  # type: ignore[assignment]
            bonus = td_error(self.potential, torch.zeros_like(novelty), gamma, novelty, transition.terminated)
            self.potential.copy_(novelty)
        self.total += bonus
        return self.learner.learn(transition._replace(reward=transition.reward + bonus)) | {"bonus": bonus}

    def end_episode(self, episode: Episode) -> Signals:
        return self.learner.end_episode(episode) | {"bonus": self.total}
