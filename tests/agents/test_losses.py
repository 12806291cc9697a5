"""Agents that descend a loss, against plain PyTorch loops over the same recorded steps."""

import numpy as np
import pytest
import torch
from support import assert_fused_equals_eager
from torch import nn
from torch.distributions import Categorical, Normal

import dopatorch
from dopatorch.agents import A2C, DQN, PPO
from dopatorch.core import Stream, populate, state, weights
from dopatorch.envs import Maze, Reach
from dopatorch.errors import SettingError
from dopatorch.nn import MLP, SGD, AdamW, EpsilonGreedy, Gaussian, Raw

ROOM = ["S..", "..G"]
STEPS, GAMMA, LAM, ALPHA = 6, 0.9, 0.8, 0.02
OPTIMISERS = {
    "sgd": ("sgd", torch.optim.SGD, {}),
    "momentum": (SGD(0.9), torch.optim.SGD, {"momentum": 0.9}),
    "nesterov": (SGD(0.9, nesterov=True), torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    "rmsprop": ("rmsprop", torch.optim.RMSprop, {}),
    "adam": ("adam", torch.optim.Adam, {}),
    "adamw": (AdamW(weight_decay=0.3), torch.optim.AdamW, {"weight_decay": 0.3}),
}


def recording(kind):
    """The agent, with columns for what it saw."""

    class Recording(kind):
        def update(self, here, transition, there):
            seen = {"x": self.features.dense(here.code).clone(), "y": self.features.dense(there.code)}
            if here.legal is not None:
                seen |= {"legal": here.legal.clone(), "next_legal": there.legal}
            return super().update(here, transition, there) | seen | {"ends": transition.terminated}

    return Recording


def run(agent, env, engine="eager"):
    """The untrained learner, the trained one, and each column of its steps as a tensor."""
    settings = {"episodes": 7, "max_steps": 5, "dtype": "float64", "record": {"episodes": "all"}}
    results = dopatorch.train(agent, env, engine=engine, **settings)
    trace = results.trace
    steps = {
        name: torch.tensor(trace.filter(regex=rf"^{name}(_\d+)?$").to_numpy()).squeeze(1)
        for name in ("x", "y", "legal", "next_legal", "action", "reward", "ends", "episode")
    }
    with results.environment():
        return populate(results.untrained(0), [0]), results.learner(0), steps


def policy(actor, steps, rows):
    preferences = actor(steps["x"][rows].view(len(rows), -1))
    if steps["action"].is_floating_point():
        return torch.distributions.Independent(Normal(preferences, 0.5), 1)
    if steps["legal"].numel():
        preferences = preferences.masked_fill(~steps["legal"][rows], -1e30)
    return Categorical(logits=preferences)


def plain_actor_critic(first, steps, optimiser, options, clipping, orders=None):
    """A2C, or PPO if `orders` gives each epoch's minibatches."""
    critic, actor = first.agent.value.export(), first.agent.actor.export()
    parameters = [*critic.parameters(), *actor.parameters()]
    optimiser = optimiser(parameters, lr=ALPHA, **options)
    count = len(steps["x"])
    x, y = steps["x"].view(count, -1), steps["y"].view(count, -1)
    actions = steps["action"].view(count, -1) if steps["action"].is_floating_point() else steps["action"]
    for start in range(0, count - STEPS + 1, STEPS):
        rows = torch.arange(start, start + STEPS)
        with torch.no_grad():
            value = critic(x[rows])[:, 0]
            delta = steps["reward"][rows] + GAMMA * critic(y[rows])[:, 0] * ~steps["ends"][rows] - value
            old = policy(actor, steps, rows).log_prob(actions[rows])
        advantage = delta.clone()
        for t in reversed(range(STEPS - 1)):
            if steps["episode"][start + t] == steps["episode"][start + t + 1]:
                advantage[t] += GAMMA * LAM * advantage[t + 1]
        for some in orders() if orders else [torch.arange(STEPS)]:
            pi = policy(actor, steps, rows[some])
            log_pi, a = pi.log_prob(actions[rows[some]]), advantage[some]
            gain = a * log_pi
            if orders:
                a, ratio = (a - a.mean()) / (a.std() + 1e-8), (log_pi - old[some]).exp()
                gain = torch.min(ratio * a, ratio.clamp(0.98, 1.02) * a)
            error = nn.functional.mse_loss(critic(x[rows[some]])[:, 0], (advantage + value)[some])
            optimiser.zero_grad()
            (0.25 * error - gain.mean() - 0.01 * pi.entropy().mean()).backward()
            clipping(parameters)
            optimiser.step()
    return critic, actor


def assert_same(network, module, first):
    torch.testing.assert_close(network.export().state_dict(), module.state_dict(), rtol=1e-7, atol=1e-8)
    assert not network.weight.allclose(first.weight, atol=1e-4)


def small(kind, **settings):
    networks = {"value": MLP([4]), "actor": MLP([4])}
    return recording(kind)(**networks, alpha=ALPHA, gamma=GAMMA, lam=LAM, steps=STEPS, **settings)


def by_norm(parameters):
    nn.utils.clip_grad_norm_(parameters, 0.5)


@pytest.mark.parametrize("name", OPTIMISERS)
def test_a2c_with_each_optimiser(name):
    ours, theirs, options = OPTIMISERS[name]
    first, last, steps = run(small(A2C, optimiser=ours), Maze(text=ROOM, bumps="illegal"))
    critic, actor = plain_actor_critic(first, steps, theirs, options, by_norm)
    assert_same(last.agent.value, critic, first.agent.value)
    assert_same(last.agent.actor, actor, first.agent.actor)


def test_a2c_with_continuous_actions_and_clipping_by_value():
    agent = small(A2C, features=Raw(), policy=Gaussian(), optimiser="sgd", clip_norm=None, clip_value=0.01)
    first, last, steps = run(agent, Reach())
    _, actor = plain_actor_critic(
        first, steps, torch.optim.SGD, {}, lambda parameters: nn.utils.clip_grad_value_(parameters, 0.01)
    )
    assert_same(last.agent.actor, actor, first.agent.actor)


def test_ppo_fused():
    first, last, steps = run(small(PPO, epochs=2, minibatches=2, clip=0.02), Maze(text=ROOM), "fused")
    assert steps["ends"].any()
    assert steps["ends"].sum() < 7  # so that a time limit cuts some episodes

    def orders():
        return [some for _ in range(2) for some in first.agent.random.permutation(STEPS).view(2, -1)]

    critic, actor = plain_actor_critic(first, steps, torch.optim.Adam, {}, by_norm, orders)
    assert_same(last.agent.value, critic, first.agent.value)
    assert_same(last.agent.actor, actor, first.agent.actor)


def test_dqn_with_a_loss_of_ones_own():
    class Huber(DQN):
        def loss(self, batch):
            value, delta = self.errors(batch)
            return nn.functional.huber_loss(value, (value + delta).detach(), delta=0.3)

    network = MLP([4], optimiser="rmsprop")
    agent = recording(Huber)(value=network, alpha=ALPHA, gamma=GAMMA, batch=1, refresh=4, clip_norm=0.1)
    first, last, steps = run(agent, Maze(text=ROOM, bumps="illegal"))
    q, target = first.agent.value.export(), first.agent.value.export()
    optimiser = torch.optim.RMSprop(q.parameters(), lr=ALPHA)
    for t, (x, y) in enumerate(zip(steps["x"], steps["y"])):
        if t % 4 == 0:
            target.load_state_dict(q.state_dict())
        best = q(y).masked_fill(~steps["next_legal"][t], -torch.inf).argmax()
        goal = steps["reward"][t] + GAMMA * target(y)[best].detach() * ~steps["ends"][t]
        optimiser.zero_grad()
        nn.functional.huber_loss(q(x)[steps["action"][t]], goal, delta=0.3).backward()
        nn.utils.clip_grad_norm_(q.parameters(), 0.1)
        optimiser.step()
    assert_same(last.agent.value, q, first.agent.value)


@pytest.mark.slow
def test_learners_whose_rollouts_fill_at_different_times_keep_apart():
    agent = PPO(value=MLP([4]), actor=MLP([4]), steps=4, epochs=2, minibatches=2)
    assert_fused_equals_eager(agent, Maze(text=ROOM), steps=14, max_steps=3)
    settings = {"episodes": 6, "max_steps": 9, "dtype": "float64", "engine": "eager"}
    crowd = dopatorch.train(agent, Maze(text=ROOM), seeds=3, **settings).learner(2)
    alone = dopatorch.train(agent, Maze(text=ROOM), seed=2, **settings).learner(0)
    torch.testing.assert_close(crowd.agent.actor.weight, alone.agent.actor.weight)


def test_a_loss_trains_the_agents_own_weights_and_may_change_its_state():
    class Mean(A2C):
        def build(self, task):
            self.guess = weights(0.0)
            self.updates = state(0)
            super().build(task)

        def loss(self, batch):
            self.updates += 1
            return super().loss(batch) + (self.guess - batch.reward).square().mean() / 2

    agent = Mean(value=MLP([2]), actor=MLP([2]), alpha=0.5, steps=2, optimiser="sgd", clip_norm=None)
    results = dopatorch.train(agent, Maze(text=["S....G"]), seeds=2, episodes=2, max_steps=3, engine="eager")
    assert float(results.learner(1).agent.guess) == pytest.approx(-(1 - 0.5**3))
    assert int(results.learner(1).agent.updates) == 3


def test_a_gradient_whose_square_overflows_in_adam_stops_the_learner():
    class Steep(A2C):
        def loss(self, batch):
            return 1e25 * super().loss(batch)

    agent = Steep(value=MLP([2]), actor=MLP([2]), steps=2, clip_norm=None)
    results = dopatorch.train(agent, Maze(text=["S....G"]), episodes=9, max_steps=2, engine="eager")
    assert results.learners.status[0] == "overflowed"
    assert results.learners.episodes[0] <= 2


class NoMean(A2C):
    def loss(self, batch):
        return batch.advantage


class Remembers(A2C):
    def loss(self, batch):
        self.latest = super().loss(batch)
        return self.latest


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (NoMean, "must return one number"),
        (Remembers, "assigns to self.latest"),
        (lambda: A2C(policy=EpsilonGreedy()), "differentiable policy"),
        (lambda: A2C(value=MLP(optimiser="adam")), "agent's own optimiser"),
        (lambda: PPO(steps=10, minibatches=4), "divide steps"),
    ],
)
def test_what_is_refused(make, cause):
    with pytest.raises(SettingError, match=cause):
        dopatorch.train(make(), Maze(text=ROOM), episodes=20)


def test_every_order_is_equally_likely():
    orders = populate(Stream(), range(24_000)).permutation(4).numpy()
    found, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(found) == np.arange(4)).all()
    assert len(found) == 24
    assert ((counts - 1000) ** 2 / 1000).sum() < 49.7  # χ² with 23 degrees of freedom, at p = 0.001


@pytest.mark.slow
def test_ppo_solves_cartpole():
    assert (dopatorch.experiment("cartpole_ppo", "seeds=100").learners.final_return >= 475).sum() >= 95
