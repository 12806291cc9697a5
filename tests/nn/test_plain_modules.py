"""A module means what it means in PyTorch, or is refused with the remedy."""

import copy

import layers
import pytest
import torch
from support import assert_fused_equals_eager
from torch import nn
from torch.func import grad, vmap

import dopatorch
from dopatorch.agents import TD, ActorCritic, DoubleQ, GradientActorCritic, NacTD, QLearning, Reinforce
from dopatorch.core import Box, Discrete, Observation, Stream, populate, state
from dopatorch.core.population import precision
from dopatorch.engine.choose import choose_engine
from dopatorch.envs import Env, Outcome
from dopatorch.errors import SettingError
from dopatorch.nn import Linear, Network, NetworkFeatures, Raw
from dopatorch.nn.network import renew_noise
from dopatorch.training.simulation import Simulation

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
STEPS = 6
GAMMA = 0.9


class Diary(Env):
    """Shows random numbers, and keeps all that happens in its one episode."""

    observations = Box((0.0,) * 4, (1.0,) * 4)
    actions = Discrete(2)
    max_steps = STEPS

    def __init__(self):
        super().__init__()
        self.random = Stream()
        self.seen = state(torch.zeros(STEPS + 1, 4))
        self.done = state(torch.zeros(STEPS, dtype=torch.int64))

    def reset(self):
        self.seen.copy_(torch.cat([self.seen[:, 1:], self.random.uniform(1, 4)], 1))
        return Observation(self.seen[:, -1].clone())

    def step(self, action):
        self.done.copy_(torch.cat([self.done[:, 1:], action[:, None]], 1))
        observation = self.reset()
        return Outcome(observation, observation.state[:, 0], action < 0)

    def steps(self, k):
        return zip(self.seen[k, :-1, None], self.done[k], self.seen[k, 1:, 0], self.seen[k, 1:, None])


@pytest.fixture(autouse=True)
def in_float64():
    torch.manual_seed(0)
    with precision(torch.float64):
        yield


def trained(agent, engine="eager"):
    learners = populate(Simulation(agent, Diary()), [0, 1])
    learners.run_until(1)
    choose_engine(learners, engine).advance(STEPS)
    return learners


def q_learning(module, steps):
    optimiser = torch.optim.SGD(module.parameters(), 0.1)
    for here, action, reward, there in steps:
        target = reward + GAMMA * module(there).max().detach()
        optimiser.zero_grad()
        ((target - module(here)[0, action]) ** 2 / 2).backward()
        optimiser.step()


def finished(name):
    module = layers.SOUND[name]()
    module(torch.zeros(2, 4))
    return module


def assert_learns_as_in_torch(name, engine):
    module = finished(name)
    first = copy.deepcopy(module.state_dict())
    learners = trained(QLearning(Raw(), value=module, alpha=0.1, gamma=GAMMA), engine)
    torch.testing.assert_close(module.state_dict(), first, rtol=0, atol=0)
    q_learning(module, learners.env.steps(1))
    torch.testing.assert_close(learners.agent.value.export(1).state_dict(), module.state_dict())
    assert any(not x.equal(first[key]) for key, x in module.state_dict().items())


@pytest.mark.slow
@pytest.mark.parametrize("name", layers.SOUND)
def test_each_layer_ends_with_the_weights_of_a_plain_loop_when_fused(name):
    assert_learns_as_in_torch(name, "fused")


@pytest.mark.parametrize("name", layers.SOUND)
def test_each_layer_has_torchs_gradients_for_a_rule_and_for_a_loss(name):
    network = built(layers.SOUND[name], [0, 1])
    x = torch.rand(2, 3, 4)

    def loss(weight, fixed, inputs):
        return network.function(weight, fixed, inputs).square().sum() / 2

    of_loss = vmap(grad(loss))(network.weight, network.fixed_tensors(), x)
    of_rule = network.batch_gradient(x, network.batch(x)).values[:, 0]
    torch.testing.assert_close(of_loss, of_rule)
    plain = network.export(1)
    (plain(x[1]).square().sum() / 2).backward()
    network.weight.copy_(of_rule)
    for ours, theirs in zip(network.export(1).parameters(), plain.parameters()):
        if theirs.grad is not None:
            torch.testing.assert_close(ours, theirs.grad)


@pytest.mark.parametrize("name", ["hook on a weight", "old weight norm"])
def test_a_finished_module_survives_being_copied_for_a_run(name):
    module = finished(name)
    results = dopatorch.train(
        QLearning(Raw(), value=module, gamma=GAMMA), Diary(), episodes=1, engine="eager", dtype="float64"
    )
    learner = results.learner(0)
    q_learning(module, learner.env.steps(0))
    torch.testing.assert_close(learner.agent.value.export().state_dict(), module.state_dict())


def built(module, seeds):
    features = Raw()
    features.build(Diary.observations)
    network = Network(module)
    network.build(features, 2)
    return populate(network, seeds)


@pytest.mark.parametrize("name", layers.REFUSED)
def test_what_would_mean_something_else_is_refused_with_the_remedy(name):
    maker, remedy = layers.REFUSED[name]
    with pytest.raises(SettingError, match=remedy):
        built(maker, [0])


@pytest.mark.parametrize("name", layers.NOISY)
def test_noise_has_torchs_distribution_and_follows_the_seed(name):
    module = layers.NOISY[name]()
    x = torch.rand(1, 4)
    with torch.no_grad():
        theirs = torch.cat([module(x) for _ in range(2000)])
        ours = built(module, range(2000))(x.expand(2000, 4))
        assert torch.equal(built(module, [7])(x)[0], built(module, [3, 7])(x.expand(2, 4))[1])
    assert ((ours.mean(0) - theirs.mean(0)).abs() < 0.15 * theirs.std(0)).all()  # 4.7 standard errors
    torch.testing.assert_close(ours.std(0), theirs.std(0), rtol=0.12, atol=0)


def test_a_value_and_its_gradient_share_their_noise_and_the_next_step_has_its_own():
    network = built(nn.Sequential(nn.Dropout(), nn.Linear(4, 2, bias=False)), range(50))
    x = torch.rand(50, 4)
    values = network.at(x)
    gradient = network.eligibility(x)
    torch.testing.assert_close(gradient.dot(network.weight), values)
    renew_noise(network)
    assert (network.at(x) != values).sum() > 40


@pytest.mark.parametrize(
    "name", [x if x == "dropout" else pytest.param(x, marks=pytest.mark.slow) for x in layers.NOISY]
)
def test_noise_is_fused(name):
    assert_fused_equals_eager(QLearning(Raw(), value=layers.NOISY[name]), Diary(), steps=8)


def actor_critic(value, actor, steps):
    for here, action, reward, there in steps:
        delta = reward + GAMMA * value(there).item() - value(here).item()
        (0.1 * value(here)[0, 0] + 0.3 * actor(here).log_softmax(1)[0, action]).backward()
        for x in {*value.parameters(), *actor.parameters()}:
            x.data += delta * x.grad
            x.grad = None


@pytest.mark.parametrize("engine", ["eager", pytest.param("fused", marks=pytest.mark.slow)])
@pytest.mark.parametrize("shared_as", ["layers", "features", "both"])
def test_a_torso_is_shared_and_trained_by_actor_and_critic(shared_as, engine):
    torso = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    heads = [nn.Linear(4, 1), nn.Linear(4, 2)]
    if shared_as != "features":
        heads = [nn.Sequential(torso, head) for head in heads]
    features = Raw() if shared_as == "layers" else torso
    agent = GradientActorCritic(features, value=heads[0], actor=heads[1], alpha=0.1, beta=0.3, gamma=GAMMA)
    learners = trained(agent, engine)
    whole = heads if shared_as == "layers" else [nn.Sequential(torso, head) for head in heads]
    actor_critic(*whole, learners.env.steps(1))
    torch.testing.assert_close(learners.agent.value.export(1).state_dict(), heads[0].state_dict())
    torch.testing.assert_close(learners.agent.actor.export(1).state_dict(), heads[1].state_dict())
    if shared_as != "layers":
        torch.testing.assert_close(learners.agent.features.export(1).state_dict(), torso.state_dict())


def test_features_are_trained_under_a_linear_value():
    torso = nn.Sequential(nn.Linear(4, 3), nn.Tanh())
    learners = trained(QLearning(torso, value=Linear(0.5), alpha=0.1, gamma=GAMMA))
    head = nn.Linear(3, 2, bias=False)
    nn.init.constant_(head.weight, 0.5)
    q_learning(nn.Sequential(torso, head), learners.env.steps(1))
    torch.testing.assert_close(learners.agent.features.export(1).state_dict(), torso.state_dict())


def test_frozen_features_stay_as_they_are():
    torso = nn.Linear(4, 3)
    for features in (NetworkFeatures(torso, frozen=True), copy.deepcopy(torso).requires_grad_(False)):
        learners = trained(TD(features))
        assert learners.agent.value.table.any()
        torch.testing.assert_close(learners.agent.features.export(1).state_dict(), torso.state_dict())


def test_a_tie_survives_a_redraw_for_each_learner():
    torso = nn.Linear(4, 4)
    value, actor = (Network(nn.Sequential(torso, nn.Linear(4, n)), pretrained=False) for n in (1, 2))
    agent = trained(ActorCritic(Raw(), value=value, actor=actor)).agent
    assert torch.equal(agent.value.export(1)[0].weight, agent.actor.export(1)[0].weight)
    assert (agent.value.export(0)[0].weight - agent.value.export(1)[0].weight).abs().max() > 0.1


TORSO = nn.Linear(4, 4)
VALUE, ACTOR = (nn.Sequential(TORSO, nn.Linear(4, n)) for n in (1, 2))


@pytest.mark.parametrize(
    ("agent", "remedy"),
    [
        (DoubleQ(TORSO), "frozen=True"),
        (TD(nn.GRUCell(4, 3)), "recurrent_td"),
        (TD(TORSO, value=Linear(normalise=True)), "frozen=true"),
        (NacTD(Raw(), value=VALUE, actor=ACTOR), "a2c"),
        (TD(NetworkFeatures(TORSO, frozen=True), value=VALUE), "deepcopy"),
        (Reinforce(Raw(), actor=layers.NOISY["dropout"]), "eval"),
    ],
)
def test_an_agent_that_would_not_follow_torch_says_so(agent, remedy):
    with pytest.raises(SettingError, match=remedy):
        Simulation(agent.replace(), Diary())
