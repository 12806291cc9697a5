"""Actor-critics that descend a loss over their latest steps: A2C and PPO."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from dopatorch.agents.actor_critic import ActorAndCritic
from dopatorch.agents.base import Signals, Situation
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Box,
    Count,
    Episode,
    Fraction,
    NonNegative,
    Positive,
    Stream,
    Task,
    Transition,
    hyper,
    repeat,
    state,
)
from dopatorch.core.tensors import pick_row, pick_rows
from dopatorch.errors import BadValue, SettingError
from dopatorch.learning import Clipping, Descent, Rollout, Unrolled, trainable
from dopatorch.learning.descent import drawing_only
from dopatorch.nn import MLP, Features, Network, Policy, Recurrent, Schedule, join
from dopatorch.nn.values import OptimiserSetting, optimiser_of
from dopatorch.rules.advantage import clipped_surrogate, generalised_advantages
from dopatorch.rules.td import td_error


class Step(NamedTuple):
    """What a rollout keeps of a step."""

    features: Tensor
    legal: Tensor | None
    action: Tensor
    log_probability: Tensor
    reward: Tensor
    next_features: Tensor
    terminated: Tensor
    last: Tensor


class Batch(NamedTuple):
    """Steps of one learner, as `loss` gets them. Each tensor has the step as its first axis."""

    features: Tensor
    legal: Tensor | None
    """None if the task has no illegal actions."""
    action: Tensor
    log_probability: Tensor
    """ln π(a|s), when the action was taken."""
    reward: Tensor
    next_features: Tensor
    """No gradient passes through these to recurrent features."""
    terminated: Tensor
    last: Tensor
    """True where an episode ended within the rollout, by termination or by a time limit."""
    advantage: Tensor
    """GAE(γ, λ), from the values before this rollout's first update."""
    target: Tensor
    """For the critic: the advantage plus that value."""


class A2C(ActorAndCritic):
    """Advantage actor-critic (after Mnih et al. 2016). Every so many steps, both networks descend `loss`.

    A rollout runs on across episodes. To train by another loss, subclass this and write `loss`. Recurrent
    features learn by backpropagation through the rollout.

    Args:
        features: one-hot by default.
        policy: Gibbs by default, or Gaussian for continuous actions.
        value: the critic, an MLP by default.
        actor: the preferences, an MLP by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        lam: GAE's λ.
        steps: the length of a rollout.
        critic_weight: c_V, the weight of the critic's loss.
        entropy_weight: c_H, that of the bonus for the policy's entropy.
        optimiser: `sgd`, `adam`, `adamw`, `rmsprop` or an `Optimiser`, for both networks.
        clip_norm: the greatest length of the gradient.
        clip_value: the greatest size of its entries.
        schedule: anneals α.
    """

    trains_features = True
    rate_names = ("alpha",)
    value: Network
    actor: Network

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Network | None = None,
        actor: Network | None = None,
        alpha: NonNegative = 0.001,
        gamma: Fraction = 0.99,
        lam: Fraction = 0.95,
        steps: Count = 16,
        critic_weight: NonNegative = 0.5,
        entropy_weight: NonNegative = 0.01,
        optimiser: OptimiserSetting = "adam",
        clip_norm: Positive | None = 0.5,
        clip_value: Positive | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value or MLP(), actor or MLP(), gamma, schedule)
        self.alpha = hyper(alpha)
        self.lam = hyper(lam)
        self.steps = steps
        self.critic_weight = hyper(critic_weight)
        self.entropy_weight = hyper(entropy_weight)
        self.optimiser = optimiser_of(optimiser)
        self.clipping = Clipping(clip_norm, clip_value)
        for name, network in (("value", self.value), ("actor", self.actor)):
            if not network.optimiser.is_plain:
                raise BadValue(f"{name}.optimiser", " would have no effect; set the agent's own optimiser")

    def build(self, task: Task) -> None:
        super().build(task)
        if type(self.policy).entropy is Policy.entropy:
            raise SettingError(f"{type(self).__name__} needs a differentiable policy, such as policy=gibbs")
        self.unrolled: Unrolled | None = None
        if isinstance(self.features, Recurrent) and self.features.trainable:
            join(self.features.network, self.value, self.actor)
            self.unrolled = Unrolled(self.features, self.steps)
        self.descent = Descent(
            trainable(self), self.alpha, self.schedule, self.optimiser, self.clipping, self.unrolled
        )
        phi = torch.zeros(1, self.features.size)
        action = (
            torch.zeros(1, task.actions.dimensions) if isinstance(task.actions, Box) else torch.tensor([0])
        )
        number = torch.zeros(1)
        flag = torch.tensor([False])
        blank = Step(phi, self.here.get().legal, action, number, number, phi, flag, flag)
        self.rollout = Rollout[Step](blank, self.steps)
        self.end_values = state(torch.zeros(self.steps), finite=False)
        """V(s′) of the steps that ended an episode. For any other, it is the next step's V(s)."""

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.steps == 1:
            yield "lam", "steps above 1"
        if self.steps > scope.episodes * scope.max_steps:
            yield "steps", "a run that is at least as long as one rollout"

    def loss(self, batch: Batch) -> Tensor:
        """Returns the mean of c_V·½(V − target)² − `gain` − c_H·entropy. This is written for one learner."""
        preferences = self.actor(batch.features)
        log_probability = self.policy.log_probability(preferences, batch.action, batch.legal)
        entropy = self.policy.entropy(preferences, batch.legal)
        error = self.value(batch.features)[:, 0] - batch.target
        critic = self.critic_weight * error.square() / 2
        return (critic - self.gain(log_probability, batch) - self.entropy_weight * entropy).mean()

    def gain(self, log_probability: Tensor, batch: Batch) -> Tensor:
        """Returns what the actor climbs, A·ln π(a|s), for each step of one learner."""
        return batch.advantage * log_probability

    def learn(self, transition: Transition) -> Signals:
        if self.unrolled:
            self.unrolled.append()
        signals = super().learn(transition)
        full = self.rollout.count == self.steps
        repeat(full.long(), lambda _: self._learn_and_clear(full), 1)
        return signals

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        """Add the step to the rollout."""
        value, delta = self.critique(here, transition, there)
        step = Step(
            features=self.features.dense(here.code),
            legal=here.legal,
            action=transition.action,
            log_probability=self.log_probability(transition.action),
            reward=transition.reward,
            next_features=self.features.dense(there.code),
            terminated=transition.terminated,
            last=transition.terminated,
        )
        self.rollout.append(step)
        return {"value": value, "delta": delta}

    def _learn_and_clear(self, full: Tensor) -> None:
        self.learn_from(self._batch(), full)
        self.rollout.clear()
        if self.unrolled:
            self.unrolled.clear()
            features = self.unrolled.features
            features.dense(self.here.get().code).copy_(features.present())

    def end_episode(self, episode: Episode) -> Signals:
        latest = (self.rollout.count[:, None] - 1) % self.steps
        self.rollout.items.last.scatter_(1, latest, True)
        self.end_values.scatter_(1, latest, self.value(self.here.get().code))
        return {}

    def _batch(self) -> Batch:
        steps = self.rollout.items
        value = self.value.batch(steps.features)[..., 0]
        following = torch.cat([value[:, 1:], self.value(steps.next_features[:, -1])], 1)
        next_value = torch.where(steps.last, self.end_values, following)
        delta = td_error(value, steps.reward, self.gamma[:, None], next_value, steps.terminated)
        advantage = generalised_advantages(delta, self.gamma * self.lam, steps.last)
        return Batch(*steps, advantage, target=advantage + value)

    def learn_from(self, batch: Batch, where: Tensor) -> None:
        """Learn from a full rollout, whose tensors are (learners, steps, …), for the learners of `where`."""
        self.descent(self, batch, where)


class PPO(A2C):
    """Proximal policy optimisation (Schulman et al. 2017): several passes over each rollout, in minibatches.

    Args:
        features: one-hot by default.
        policy: Gibbs by default, or Gaussian for continuous actions.
        value: the critic, an MLP by default.
        actor: the preferences, an MLP by default.
        alpha: the learning rate α.
        gamma: the discount γ.
        lam: GAE's λ.
        steps: the length of a rollout.
        epochs: the passes over it.
        minibatches: how many each pass is cut into, at random. They must divide `steps`.
        clip: ε. The actor gains nothing by changing an action's probability by more than this share.
        normalise: whether each minibatch's advantages get a mean of 0 and a standard deviation of 1.
        critic_weight: c_V, the weight of the critic's loss.
        entropy_weight: c_H, that of the bonus for the policy's entropy.
        optimiser: `sgd`, `adam`, `adamw`, `rmsprop` or an `Optimiser`, for both networks.
        clip_norm: the greatest length of the gradient.
        clip_value: the greatest size of its entries.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Network | None = None,
        actor: Network | None = None,
        alpha: NonNegative = 0.001,
        gamma: Fraction = 0.99,
        lam: Fraction = 0.95,
        steps: Count = 512,
        epochs: Count = 4,
        minibatches: Count = 4,
        clip: Positive = 0.2,
        normalise: bool = True,
        critic_weight: NonNegative = 0.5,
        entropy_weight: NonNegative = 0.01,
        optimiser: OptimiserSetting = "adam",
        clip_norm: Positive | None = 0.5,
        clip_value: Positive | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(
            features=features,
            policy=policy,
            value=value,
            actor=actor,
            alpha=alpha,
            gamma=gamma,
            lam=lam,
            steps=steps,
            critic_weight=critic_weight,
            entropy_weight=entropy_weight,
            optimiser=optimiser,
            clip_norm=clip_norm,
            clip_value=clip_value,
            schedule=schedule,
        )
        if steps % minibatches or (normalise and steps < 2 * minibatches):
            needs = "divide steps" if steps % minibatches else "leave two steps in each, or normalise=false"
            raise BadValue("minibatches", f"={minibatches} is not valid with steps={steps}: it must {needs}")
        self.epochs = epochs
        self.minibatches = minibatches
        self.clip = hyper(clip)
        self.normalise = normalise
        self.random = Stream()

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.epochs == self.minibatches == 1:
            yield "clip", "more than one of epochs or minibatches"

    def gain(self, log_probability: Tensor, batch: Batch) -> Tensor:
        advantage = batch.advantage
        if self.normalise:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        ratio = (log_probability - batch.log_probability).exp()
        return clipped_surrogate(ratio, advantage, self.clip)

    def learn_from(self, batch: Batch, where: Tensor) -> None:
        always = torch.ones_like(where, dtype=torch.int64)

        def epoch(_: Tensor) -> None:
            with drawing_only(self.random, where):
                order = self.random.permutation(self.steps).view(len(where), self.minibatches, -1)

            def descend(k: Tensor) -> None:
                chosen = pick_row(order, k)
                if self.unrolled:
                    self.unrolled.recompute(batch.features, where)
                self.descent(
                    self, tree_map_only(Tensor, lambda x: pick_rows(x, chosen), batch), where, chosen
                )

            repeat(always * self.minibatches, descend, self.minibatches)

        repeat(always * self.epochs, epoch, self.epochs)
