"""Backpropagation through time, against autograd over the same steps."""

import copy

import pytest
import torch
from support import assert_fused_equals_eager
from torch import nn

from dopatorch.agents import A2C, PPO, TD, RecurrentTD
from dopatorch.core import Box, Discrete, Observation, Stream, populate, state
from dopatorch.core.population import precision
from dopatorch.core.tensors import put_row
from dopatorch.engine.choose import choose_engine
from dopatorch.envs import Env, Outcome
from dopatorch.errors import SettingError
from dopatorch.nn import GRU, Network, Recurrent
from dopatorch.training.simulation import Simulation

STEPS = 14
GAMMA = 0.9


class Journal(Env):
    """Shows random numbers, ends at random, and keeps all its steps. A step pays the first number shown."""

    observations = Box((0.0,) * 3, (1.0,) * 3)
    actions = Discrete(2)
    max_steps = 5

    def __init__(self):
        super().__init__()
        self.random = Stream()
        self.now = state(torch.zeros(3))
        self.rows = state(torch.zeros(40, 9))
        self.count = state(0)
        self.t = state(0)

    def reset(self):
        self.t.zero_()
        return Observation(self.now.copy_(self.random.uniform(3)).clone())

    def step(self, action):
        there = self.random.uniform(3)
        terminated = there[:, 1] > 0.8
        self.t += 1
        flags = torch.stack([action, terminated, terminated | (self.t == self.max_steps)], 1)
        put_row(self.rows, self.count, torch.cat([self.now, there, flags], 1))
        self.count += 1
        self.now.copy_(there)
        return Outcome(Observation(there), there[:, 0], terminated)

    def steps(self, k):
        """Each is the state, the next one, the action, whether that is terminal, and whether it is last."""
        return [(x[None, :3], x[None, 3:6], int(x[6]), x[7], x[8]) for x in self.rows[k, : self.count[k]]]


class Leaky(nn.Module):
    """A rate network of one's own, with a learnt first state."""

    def __init__(self, inputs):
        super().__init__()
        self.drive = nn.Linear(inputs + 5, 5)
        self.out = nn.Linear(5, 4)
        self.start = nn.Parameter(torch.zeros(1, 5))

    def initial_state(self):
        return self.start

    def forward(self, x, h):
        h = 0.7 * h + 0.3 * self.drive(torch.cat([x, h], 1)).tanh()
        return self.out(h), h


class Stacked(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.first = nn.Linear(inputs, 3)
        self.lstm = nn.LSTM(3, 4, num_layers=2, batch_first=True)

    def forward(self, x, state=None):
        output, state = self.lstm(self.first(x).relu()[:, None], state)
        return output[:, 0], state


MAKERS = {
    "GRUCell": lambda n: nn.GRUCell(n, 4),
    "LSTMCell": lambda n: nn.LSTMCell(n, 4),
    "RNNCell": lambda n: nn.RNNCell(n, 4),
    "GRU": lambda n: nn.GRU(n, 4),
    "LSTM": lambda n: nn.LSTM(n, 6, proj_size=4),
    "RNN": lambda n: nn.RNN(n, 4, 2, nonlinearity="relu"),
    "own": Leaky,
    "stacked": Stacked,
}


@pytest.fixture(autouse=True)
def in_float64():
    torch.manual_seed(0)
    with precision(torch.float64):
        yield


@pytest.fixture(autouse=True)
def in_short_stretches(monkeypatch):
    """So that gradients pass from one stretch to the next, and the last is only partly filled."""
    monkeypatch.setattr("dopatorch.learning.unrolled.STRETCH", 3)


def trained(agent, engine):
    learners = populate(Simulation(agent, Journal()), [0, 1, 2])
    learners.run_until(100)
    choose_engine(learners, engine).advance(STEPS)
    return learners


def applied(module, x, h):
    if h is None and isinstance(module, Leaky):
        h = module.start
    result = module(x, h)
    if isinstance(module, nn.RNNCellBase):
        return result[0] if isinstance(result, tuple) else result, result
    return result


def detached(h):
    return tuple(map(detached, h)) if isinstance(h, tuple) else None if h is None else h.detach()


def plain_td(module, head, steps, window=None, clip_norm=None, carry=False, feedback=False):
    parameters = [*module.parameters(), *head.parameters()]
    optimiser = torch.optim.Adam(parameters, 0.01)
    h = None
    loss = 0
    last = torch.zeros(1, 3 if feedback else 0)
    for t, (here, there, action, terminated, ended) in enumerate(steps, 1):
        code, h = applied(module, torch.cat([here, last], 1), h)
        if feedback:
            last = torch.tensor([[action == 0, action == 1, there[0, 0]]])
        ahead = head(applied(module, torch.cat([there, last], 1), h)[0]).detach()
        loss = loss + (there[0, 0] + GAMMA * (1 - terminated) * ahead - head(code)).square().sum() / 2
        if ended and not carry:
            h = None
            last = torch.zeros_like(last)
        if t % window == 0 if window else ended:
            optimiser.zero_grad()
            loss.backward()
            for x in module.parameters():  # a window with no start in it still counts as a step of Adam
                x.grad = torch.zeros_like(x) if x.grad is None else x.grad
            if clip_norm:
                nn.utils.clip_grad_norm_(parameters, clip_norm)
            optimiser.step()
            loss = 0
            h = detached(h)


def assert_td_follows_autograd(name, engine, window=None, clip_norm=None, **options):
    module = MAKERS[name](6 if options.get("feedback") else 3)
    head = nn.Linear(4, 1)
    agent = RecurrentTD(
        Recurrent(module, **options), None, Network(head, "adam"), 0.01, GAMMA, window, clip_norm=clip_norm
    )
    learners = trained(agent, engine)
    for k in range(3):
        plain = copy.deepcopy(nn.ModuleList([module, head]))
        plain_td(*plain, learners.env.steps(k), window, clip_norm, **options)
        ours = nn.ModuleList([learners.agent.features.export(k), learners.agent.value.export(k)])
        torch.testing.assert_close(ours.state_dict(), plain.state_dict())
        assert not torch.equal(next(plain.parameters()), next(module.parameters()))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["eager", "fused"])
@pytest.mark.parametrize("name", MAKERS)
def test_each_kind_of_network_ends_with_autograds_weights(name, engine):
    assert_td_follows_autograd(name, engine)


def test_a_fused_lstm_with_a_carried_state_a_window_and_clipping_ends_with_autograds_weights():
    assert_td_follows_autograd("LSTM", "fused", window=4, clip_norm=1.0, carry=True, feedback=True)


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 1, 3])
@pytest.mark.parametrize("carry", [False, True])
def test_windows_and_carried_states_end_with_autograds_weights(window, carry):
    assert_td_follows_autograd("own", "eager", window, carry=carry, feedback=True)


def plain_actor_critic(networks, steps, length, epochs):
    """With λ = 0, and a clip too wide to act. Each epoch goes through the rollout again."""
    module, value, actor = networks
    optimiser = torch.optim.SGD(networks.parameters(), 0.3)
    first = None
    for start in range(0, len(steps) - length + 1, length):
        old = {}
        for epoch in range(epochs):
            h = first
            loss = 0
            for t, (here, there, action, terminated, ended) in enumerate(steps[start : start + length]):
                code, h = applied(module, here, h)
                logits = actor(code)[0].log_softmax(0)
                target = there[0, 0] + GAMMA * (1 - terminated) * value(applied(module, there, h)[0]).item()
                target, baseline, before = old.setdefault(
                    t, (target, value(code).item(), logits[action].item())
                )
                loss = loss + 0.25 * (value(code)[0, 0] - target) ** 2 + 0.01 * logits.exp() @ logits
                loss = loss - (target - baseline) * (logits[action] - before).exp()
                h = None if ended else h
            if epoch == 0:
                reached = detached(h)
            optimiser.zero_grad()
            (loss / length).backward()
            nn.utils.clip_grad_norm_(networks.parameters(), 0.5)
            optimiser.step()
        first = reached


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["eager", "fused"])
@pytest.mark.parametrize("epochs", [1, 2])
def test_recurrent_a2c_and_ppo_end_with_autograds_weights(epochs, engine):
    networks = nn.ModuleList([nn.LSTMCell(3, 4), nn.Linear(4, 1), nn.Linear(4, 2)])
    settings = dict(zip(("features", "value", "actor"), networks))
    settings |= {"alpha": 0.3, "gamma": GAMMA, "lam": 0, "steps": 4, "optimiser": "sgd"}
    passes = {"epochs": epochs, "minibatches": 1, "clip": 100, "normalise": False}
    learners = trained(A2C(**settings) if epochs == 1 else PPO(**settings, **passes), engine)
    for k in range(3):
        plain = copy.deepcopy(networks)
        plain_actor_critic(plain, learners.env.steps(k), 4, epochs)
        ours = nn.ModuleList(
            getattr(learners.agent, name).export(k) for name in ("features", "value", "actor")
        )
        torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.slow
def test_dropout_between_recurrent_layers_is_fused():
    assert_fused_equals_eager(
        RecurrentTD(Recurrent(lambda n: nn.GRU(n, 3, 2, dropout=0.3))), Journal(), 12, 5
    )


def test_a_frozen_network_is_a_reservoir_for_any_agent():
    learners = populate(Simulation(TD(GRU(4, frozen=True)), Journal()), [0])
    first = learners.agent.features.export()
    learners.run_until(1)
    choose_engine(learners, "eager").advance(STEPS)
    steps = learners.env.steps(0)
    h = None
    for x in [steps[0][0], *(step[1] for step in steps)]:
        h = first(x, h)
    torch.testing.assert_close(learners.agent.here.get().code, h)
    assert learners.agent.value.table.any()


class HiddenStart(Leaky):
    initial_state = property()

    def forward(self, x, h):
        return super().forward(x, self.start if h is None else h)


class NoStart(Leaky):
    initial_state = property()


@pytest.mark.parametrize(
    ("module", "remedy"),
    [
        (HiddenStart, "does not start from zeros.*initial_state"),
        (NoStart, "None at first.*initial_state"),
        (nn.GRU(3, 4, bidirectional=True), "bidirectional"),
        (nn.GRU(5, 4), r"must take \(1, 3\)"),
        (nn.Linear(3, 4), "return its output and its new state"),
    ],
)
def test_a_module_that_cannot_be_stepped_is_refused(module, remedy):
    with pytest.raises(SettingError, match=remedy):
        Simulation(RecurrentTD(Recurrent(module)), Journal())
