"""A shipped class's shortcuts give way to what a subclass defines."""

import numpy as np
import pytest
import torch

import dopatorch
from dopatorch.agents import ExpectedSarsa, Sarsa
from dopatorch.core import Discrete, Task, populate
from dopatorch.envs import Cliff
from dopatorch.nn import EpsilonGreedy, Gibbs, Linear, OneHot

ODDS = [0.7, 0.2, 0.1, 0.0]
LEARNERS = 4000


def fixed_odds(self, values, legal=None):
    return torch.tensor(ODDS) + 0 * values


@pytest.mark.parametrize(
    "policy",
    [
        type("Own", (Gibbs,), {"probabilities": fixed_odds})(),
        type("Own", (EpsilonGreedy,), {"probabilities": fixed_odds})(),
        type("Own", (EpsilonGreedy,), {"exploit": fixed_odds})(epsilon=0.0),
    ],
)
def test_a_policy_acts_and_is_scored_by_its_own_probabilities(policy):
    policy.build(Task(Discrete(1), Discrete(4), 1))
    policy = populate(policy, range(LEARNERS))
    values = torch.arange(4.0).repeat(LEARNERS, 1)
    actions = policy.sample(values)
    assert np.bincount(actions, minlength=4) / LEARNERS == pytest.approx(ODDS, abs=0.03)
    assert policy.log_probability(values, actions).exp().numpy() == pytest.approx(np.take(ODDS, actions))
    assert policy.best(values).bincount().argmax() == 0


def test_a_softmaxs_entropy_is_that_of_its_own_probabilities():
    policy = type("Own", (Gibbs,), {"probabilities": fixed_odds})()
    values = torch.zeros(1, 4, requires_grad=True)
    entropy = policy.entropy(values)
    assert entropy.item() == pytest.approx(-sum(p * np.log(p) for p in ODDS if p))
    assert torch.autograd.grad(entropy, values)[0].isfinite().all()


class Squashed(Linear):
    def forward(self, code):
        return super().forward(code).tanh()

    def gradient(self, code, direction):
        return super().gradient(code, direction * (1 - self(code) ** 2))


def test_a_linear_function_is_read_and_taught_through_its_own_methods():
    features = OneHot()
    features.build(Discrete(3))
    function = Squashed(initial=1.0)
    function.build(features, 2)
    code = features(torch.tensor([2]))
    action = torch.tensor([1])
    slopes = function.eligibility(code, action).add_to(torch.zeros_like(function.weight))
    assert function.at(code, action).item() == pytest.approx(np.tanh(1))
    assert slopes.flatten().tolist() == pytest.approx([0, 0, 0, 0, 0, 1 - np.tanh(1) ** 2])


@pytest.mark.parametrize("rule", [Sarsa, ExpectedSarsa])
def test_an_on_policy_rule_follows_and_values_its_own_preferences(rule):
    class Upward(rule):
        def preferences(self, code):
            return super().preferences(code) + torch.tensor([1000.0, 0, 0, 0])

    agent = Upward(policy=EpsilonGreedy(0.0), alpha=1.0, gamma=0.5)
    results = dopatorch.train(agent, Cliff(), episodes=1, max_steps=40, record={"seeds": 1})
    assert (results.trace.action == 0).all()
    assert results.trace.value.iloc[-1] == pytest.approx(-2)  # −1 for ever, at the top edge
