"""Models that learn once per trial, and in which experience sets how fast each cue is learnt about."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.agents.base import Signals
from dopatorch.agents.rescorla_wagner import RescorlaWagner
from dopatorch.core import Episode, Fraction, Gradient, NonNegative, Positive, Task, hyper, weights
from dopatorch.nn import Recorder, Schedule

LEAST_ATTENTION = 0.05


class Kalman(RescorlaWagner):
    """The Kalman filter, whose covariance C holds its doubt about the weights:

        C += q·I;   k = C·x / (xᵀC·x + σ²);   w += k·δ;   C −= k·xᵀC

    Args:
        prior: each weight's first variance.
        noise: σ², the variance of a reward about w·x.
        drift: q, the variance that each weight gains in a trial.
        recorder: sums up each trial.
    """

    rate_names = ()

    def __init__(
        self,
        prior: Positive = 1.0,
        noise: Positive = 1.0,
        drift: NonNegative = 0.0,
        recorder: Recorder | None = None,
    ) -> None:
        super().__init__(1.0, recorder)
        self.prior = hyper(prior)
        self.noise = hyper(noise)
        self.drift = hyper(drift)

    def build(self, task: Task) -> None:
        super().build(task)
        self.covariance = weights(self.prior * torch.eye(self.seen.shape[1]))

    def update(self, delta: Tensor) -> None:
        identity = torch.eye(self.seen.shape[1], device=delta.device)
        self.covariance += self.drift[:, None, None] * identity
        doubt = (self.covariance * self.seen[:, None]).sum(2)
        gain = doubt / ((doubt * self.seen).sum(1) + self.noise)[:, None]
        self.learnt_weight.reinforce(Gradient.dense(gain * delta))
        self.covariance -= gain[:, :, None] * doubt[:, None]


class PearceHall(RescorlaWagner):
    """A cue gains attention from surprise. For each cue that came: w += α·a·δ, and a += η·(|δ| − a).

    Each episode's row has the associabilities as `attention_0`, `attention_1`, ….

    Args:
        alpha: the learning rate α.
        eta: the rate η at which attention changes.
        attention: each cue's first associability a.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    def __init__(
        self,
        alpha: NonNegative = 0.3,
        eta: Fraction = 0.3,
        attention: Fraction = 1.0,
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(alpha, recorder, schedule)
        self.eta = hyper(eta)
        self.first_attention = hyper(attention)

    def build(self, task: Task) -> None:
        super().build(task)
        self.attention = weights(self.first_attention.expand(self.seen.shape[1]))

    def update(self, delta: Tensor) -> None:
        self.learnt_weight.reinforce(Gradient.dense(self.attention * delta * self.seen))
        self.attention += self.eta[:, None] * (delta.abs() - self.attention) * self.seen

    def end_episode(self, episode: Episode) -> Signals:
        attention = self.attention.clone()
        return super().end_episode(episode) | {"attention": attention}


class Mackintosh(PearceHall):
    """A cue gains attention by predicting better than the others. For each cue that came:

        w += α·a·(r − w);   a += η·(|δ + w| − |r − w|), within 0.05 to 1

    Args:
        alpha: the learning rate α.
        eta: the rate η at which attention changes.
        attention: each cue's first associability a.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    def __init__(
        self,
        alpha: NonNegative = 0.3,
        eta: Fraction = 0.3,
        attention: Annotated[Fraction, Field(ge=LEAST_ATTENTION)] = 0.5,
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(alpha, eta, attention, recorder, schedule)

    def update(self, delta: Tensor) -> None:
        weight = self.weight[:, 0]
        own_error = self.reward[:, None] - weight
        others_error = delta + weight
        self.learnt_weight.reinforce(Gradient.dense(self.attention * own_error * self.seen))
        self.attention += self.eta[:, None] * (others_error.abs() - own_error.abs()) * self.seen
        self.attention.clamp_(LEAST_ATTENTION, 1)
