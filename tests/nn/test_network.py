import pytest
import torch
from support import assert_fused_equals_eager
from torch import nn

import dopatorch
from dopatorch.agents import ActorCritic, Sarsa
from dopatorch.agents.policy_gradient import GradientActorCritic
from dopatorch.core import Box, populate
from dopatorch.core.population import precision
from dopatorch.envs import Arena, Cliff
from dopatorch.envs.maze import Maze
from dopatorch.errors import SettingError
from dopatorch.experiments.assemble import instantiate
from dopatorch.nn import MLP, Network, NetworkFeatures
from dopatorch.nn.raw import Raw


class Quirky(nn.Module):
    """Has its own initialisation, a random buffer, a frozen layer and dropout."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("phase", torch.rand(5))
        self.first, self.drop = nn.Linear(inputs, 5).requires_grad_(False), nn.Dropout()
        self.last = nn.Parameter(10 + torch.randn(5, outputs))

    def forward(self, x):
        return self.drop(torch.sin(self.first(x) + self.phase)) @ self.last


def population(network, seeds, inputs=3, outputs=2):
    features, network = Raw(), network.replace()
    features.build(Box((0.0,) * inputs, (1.0,) * inputs))
    network.build(features, outputs)
    return populate(network, seeds)


NETWORKS = [
    MLP([4, 3]),
    Network(Quirky, eval_mode=True),
    Network(nn.Sequential(nn.Linear(3, 4), nn.ELU(), nn.Linear(4, 2)), pretrained=False),
]


@pytest.mark.parametrize("network", NETWORKS)
def test_outputs_and_gradients_are_those_of_each_learners_plain_module(network):
    with precision(torch.float64):
        many = population(network, [0, 1, 2])
        x, direction = torch.linspace(-1, 1, 9).view(3, 3), torch.linspace(-2, 3, 6).view(3, 2)
        outputs, slopes = many(x), population(network, [0, 1, 2])
        slopes.weight.copy_(many.gradient(x, direction).values[:, 0])
        for k in range(3):
            plain = many.export(k)
            own = plain(x[k, None])[0]
            own.backward(direction[k])
            torch.testing.assert_close(outputs[k], own)
            for ours, theirs in zip(slopes.export(k).parameters(), plain.parameters()):
                if theirs.requires_grad:
                    torch.testing.assert_close(ours, theirs.grad)


@pytest.mark.parametrize("network", NETWORKS)
def test_first_weights_depend_on_the_learners_seed_alone(network):
    before = torch.get_rng_state()
    many = population(network, [5, 6, 7])
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(3)
    alone = population(network, [6])
    torch.testing.assert_close(alone.export().state_dict(), many.export(1).state_dict(), rtol=0, atol=0)
    assert (many.weight[0] != many.weight[1]).all()


def test_a_class_keeps_its_own_initialisation_and_a_pretrained_module_its_weights():
    assert population(Network(Quirky), range(20)).weight.mean() == pytest.approx(10, abs=0.3)
    given = nn.Linear(3, 2)
    many = population(Network(given), [0, 1])
    torch.testing.assert_close(many.export(1).state_dict(), given.state_dict())


@pytest.mark.parametrize("module", [nn.Linear(4, 2), nn.Linear(3, 5), nn.LSTM(3, 2)])
def test_a_module_of_the_wrong_shape_is_refused(module):
    with pytest.raises(SettingError, match=r"must map \(batch, 3\) to \(batch, 2\)"):
        population(Network(module), [0])


def test_networks_run_fused():
    assert_fused_equals_eager(Sarsa(value=MLP([4], "relu"), lam=0.5, alpha=0.001), Cliff())
    agent = ActorCritic(Raw(75.0, [75.0, 50.0]), value=Network(Quirky), actor=MLP([4]), alpha=0.01)
    assert_fused_equals_eager(agent, Arena())


def test_a_grid_can_vary_a_networks_shape():
    agent, grid = Sarsa(Raw(), value=MLP(), alpha=1e-4), {"agent.value.hidden": [[2], [3]]}
    results = dopatorch.train(agent, Cliff(), seeds=1, episodes=1, max_steps=5, grid=grid, engine="fused")
    assert [results.learner(k).agent.value.weight.numel() for k in (0, 1)] == [18, 25]


def test_a_finished_module_keeps_what_is_frozen_and_is_refused_if_it_cannot_be_redrawn():
    given = nn.Sequential(nn.Linear(3, 4).requires_grad_(False), nn.Linear(4, 2))
    learner = population(Network(given, pretrained=False), [0]).export()
    assert torch.equal(learner[0].weight, given[0].weight)
    assert not torch.equal(learner[1].weight, given[1].weight)
    with pytest.raises(SettingError, match="redraws Quirky.last"):
        population(Network(Quirky(3, 2), pretrained=False), [0])


def test_a_module_as_features_is_used_as_it_is_and_a_maker_is_drawn_for_each_learner():
    given, x = nn.Linear(3, 5), torch.ones(2, 3)

    def codes(source):
        features = NetworkFeatures(source)
        features.build(Box((0.0,) * 3, (1.0,) * 3))
        assert features.size == 5
        return populate(features, [0, 1])(x)

    torch.testing.assert_close(codes(given), given(x))
    assert not torch.equal(*codes(lambda inputs: nn.Linear(inputs, 5)))
    assert_fused_equals_eager(Sarsa(NetworkFeatures(nn.Linear(2, 5), Raw(75.0, 75.0))), Arena())


@pytest.mark.parametrize(
    "config",
    [
        {"_target_": "test_network.Quirky"},
        {"_target_": "test_network.Quirky", "inputs": 3, "outputs": 2},
        {
            "_target_": "torch.nn.Sequential",
            "_args_": [{"_target_": "test_network.Quirky", "_args_": [3, 2]}],
        },
    ],
)
def test_a_module_named_in_a_config_is_constructed_under_each_learners_seed(config):
    named = population(Network(instantiate(config)), [0, 1])
    assert torch.equal(named.weight, population(Network(Quirky), [0, 1]).weight)
    trained = named.export(1)
    assert torch.equal(population(Network(trained, pretrained=True), [5]).weight[0], named.weight[1])


def test_plain_modules_serve_as_features_critic_and_policy():
    maze = Maze(text=["S...", ".##.", "...G"])

    def layers(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))

    agent = GradientActorCritic(value=layers, actor=Network(layers, "adam"), alpha=0.03, beta=0.003)
    steps = dopatorch.train(agent, maze, seeds=5, episodes=400, engine="fused").table("steps")
    assert steps[:, 0].mean() > 15
    assert steps[:, -50:].mean() < 5.5  # the shortest path has 5
    assert isinstance(Sarsa(features=nn.Linear(2, 5)).features, NetworkFeatures)


def test_with_adam_the_agents_alpha_is_the_step_size():
    agent, grid = (
        Sarsa(Raw(-1.0), value=MLP([], zero_output=True, optimiser="adam")),
        {"agent.alpha": [0, 0.2]},
    )
    results = dopatorch.train(agent, Cliff(), episodes=1, max_steps=1, grid=grid, engine="fused")
    assert [results.learner(k).agent.value.weight.min() for k in (0, 1)] == pytest.approx([0, -0.2])


@pytest.mark.slow
def test_the_rat_with_an_mlp_learns_and_replay_speeds_it_up():
    steps = dopatorch.experiment("rat_mlp").learners.groupby("condition")
    assert steps.final_steps.mean()["MLP with replay"] < 25  # the shortest path has about 18
    assert steps.mean_steps.mean()["MLP with replay"] < steps.mean_steps.mean()["MLP, online"]
