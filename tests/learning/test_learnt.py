"""`Learnt`, its traces and optimisers, and what every agent gains from them."""

import inspect

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

import dopatorch
from dopatorch import agents, envs, nn
from dopatorch.agents.average_reward import AverageReward
from dopatorch.animals.fitting.learners import _holders, _learner
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.core import (
    Discrete,
    Gradient,
    Observation,
    Part,
    Task,
    Transition,
    hyper,
    populate,
    state,
    weights,
)
from dopatorch.core.population import precision
from dopatorch.errors import SettingError
from dopatorch.learning import Adam, Learnt, LimitedStep, Rollout, Trace, VisitCounts, WeightDecay
from dopatorch.learning.traces import Dense, Ring
from dopatorch.training.simulation import Simulation

SMALL = envs.Maze(text=["S.", ".G"])
WIDE = envs.Maze(text=["S.G" + "." * 17] + ["." * 20] * 9)
TRIALS = envs.Conditioning("A+ ...", steps=6, cue_at=1, interval=2)
ENDLESS = envs.Maze(text=["S.", ".G"], continuing=True)
UNBROKEN = envs.Conditioning("A+ ...", steps=6, cue_at=1, interval=2, iti=2)
PULSES = envs.ReflexLoop(warning=2, delay=2, onset=2, duration=2, length=12)
RUN = {"episodes": 4, "dtype": "float64", "engine": "eager", "record": {"seeds": "all", "episodes": "all"}}
RATES = ("alpha", "beta", "alpha_v", "alpha_w", "alpha_theta", "beta_hidden", "mu")
RATES += ("alpha_r", "alpha_go", "alpha_no_go")
KINDS = [
    kind
    for kind in vars(agents).values()
    if inspect.isclass(kind) and getattr(kind, "rate_names", ()) and kind is not agents.ActionValueAgent
]
QUICK = {agents.NeuralSarsa: {"duration": 12, "theta": 2.0, "length": 4, "offset": -2, "check_timing": False}}
QUICK |= {kind: {"batch": 2} for kind in (agents.EpisodicNac, agents.NaturalPolicyGradient, agents.DQN)}


def task_for(kind):
    if issubclass(kind, AverageReward):
        return UNBROKEN if issubclass(kind, agents.Pavlovian) else ENDLESS
    if issubclass(kind, agents.Pavlovian):
        return TRIALS
    if issubclass(kind, agents.correlation.Correlator):
        return PULSES
    return envs.LightBox() if kind is agents.Agency else SMALL


def learnt_weights(agent):
    return torch.cat([x.flatten() for x in agent.parameters() if x.is_floating_point()])


def trained(agent, env):
    limit = 15 if env.max_steps > 30 and env is not TRIALS else None
    return dopatorch.train(agent, env, max_steps=limit, **RUN).learner(0).agent


def by_hand(agent, env, change=lambda agent: None, steps=60):
    """The weights after a loop of one's own, with a change to the agent once it is built."""
    with precision(torch.float64):
        agent, env = agent.replace(), env.replace()
        agent.build(Task(env.observations, env.actions, 100))
        agent, env = populate(agent, [0, 1]), populate(env, [0, 1])
        change(agent)
        agent.begin_episode(env.reset())
        for t in range(steps):
            action = agent.act()
            outcome = env.step(action)
            reward = outcome.reward + np.cos(t)
            agent.learn(Transition(action, reward, outcome.observation, torch.zeros(2, dtype=torch.bool)))
    return learnt_weights(agent)


class Holder(Part):
    def __init__(self, lam: float, sparse: bool, optimiser=None):
        super().__init__()
        self.w = weights(torch.zeros(500))
        self.alpha, self.gamma, self.lam = hyper(0.1), hyper(0.9), hyper(lam)
        like = Gradient(torch.zeros(1, 1, dtype=torch.int64), torch.zeros(1, 1, 1)) if sparse else None
        trace = Trace(self.gamma, self.lam, like=like)
        self.learnt = Learnt(self.w, self.alpha, trace=trace, optimiser=optimiser)


def one_entry(place, size=1.0):
    return Gradient(torch.tensor([[place]]), torch.tensor([[[size]]]))


@given(
    st.lists(st.sampled_from([0.0, 0.3, 0.6, 1.0]), min_size=3, max_size=3), st.booleans(), st.integers(0, 99)
)
def test_a_trace_follows_a_lambda_that_changes_on_the_way(lams, sparse, seed):
    random = np.random.default_rng(seed)
    with precision(torch.float64):
        part = Holder(lams[0] or 0.1, sparse)
        w, e = np.zeros(500), np.zeros(500)
        for lam in np.repeat(lams, 20):
            place, size, delta = int(random.integers(30)), random.normal(), random.normal()
            part.lam.fill_(lam)
            part.learnt.reinforce(one_entry(place, size), torch.tensor([delta]))
            e *= 0.9 * lam
            e[place] += size
            w += 0.1 * delta * e
    np.testing.assert_allclose(part.w[0], w, atol=1e-5)


def test_adam_with_a_trace_is_torchs_adam_on_delta_times_the_trace():
    with precision(torch.float64):
        part = Holder(0.5, True, Adam())
        w, e = torch.zeros(500, requires_grad=True), torch.zeros(500)
        reference = torch.optim.Adam([w], 0.1, maximize=True)
        for t in range(15):
            part.learnt.reinforce(one_entry(t % 4), torch.tensor([np.cos(t)]))
            e *= 0.45
            e[t % 4] += 1
            w.grad = np.cos(t) * e
            reference.step()
    torch.testing.assert_close(part.w[0], w.detach())


@pytest.mark.parametrize(
    ("optimiser", "expected"),
    [
        (VisitCounts(1.0), 0.1 * (2 + 2 / 2)),
        (WeightDecay(0.5), (0.2 / 2 + 0.2) / 2),
        (LimitedStep(0.15), 0.3),
        (VisitCounts(1.0, WeightDecay(0.5, Adam())), (0.1 / 2 + 0.1 / 2) / 2),
    ],
)
def test_two_steps_of_an_optimiser_with_a_masked_one_between(optimiser, expected):
    w = weights(torch.zeros(3))
    learnt = Learnt(w, hyper(0.1), optimiser=optimiser)
    for real in (True, False, True):
        learnt.reinforce(one_entry(1), torch.tensor([2.0 if real else torch.nan]), where=torch.tensor([real]))
    assert w[0].tolist() == pytest.approx([0, expected, 0], abs=1e-6)


def test_a_rule_that_passes_its_rate_to_learn_gets_the_same_adam():
    class Spelt(agents.QLearning):
        def update(self, here, transition, there):
            target = transition.reward + self.gamma * self.state_value(there)
            delta = target - self.value.at(here.code, transition.action)
            change = self.value.eligibility(here.code, transition.action).times(self.alpha * delta)
            self.value.learn(change, self.alpha)

    own, shipped = (
        by_hand(kind(value=nn.MLP([3], optimiser="adam")), SMALL) for kind in (Spelt, agents.QLearning)
    )
    torch.testing.assert_close(own, shipped)


@pytest.mark.parametrize("lam", [0.0, 0.3, 0.99])
@pytest.mark.parametrize(
    "kind", [agents.Sarsa, agents.QLearning, agents.TD, agents.ActorCritic, agents.NacTD, agents.Coagents]
)
def test_gamma_and_lambda_can_be_changed_in_place(kind, lam):
    def change(agent):
        agent.gamma.fill_(0.9)
        agent.lam.fill_(0.8)

    expected = by_hand(kind(gamma=0.9, lam=0.8), WIDE, steps=30)
    torch.testing.assert_close(by_hand(kind(gamma=0.5, lam=lam), WIDE, change, 30), expected)


@pytest.mark.parametrize("convert", [lambda agent: agent, lambda agent: agent.float().double()])
def test_a_rate_that_is_assigned_or_converted_still_counts(convert):
    def change(agent):
        agent.alpha = torch.full((2,), 0.125)
        convert(agent).alpha.mul_(2)

    expected = by_hand(agents.Sarsa(alpha=0.25, gamma=0.5), SMALL)
    torch.testing.assert_close(by_hand(agents.Sarsa(gamma=0.5), SMALL, change), expected)


def test_a_function_cannot_be_replaced_behind_its_learnts_back():
    def alias(agent):
        agent.spare = agent.value
        agent.spare = nn.Linear()

    assert torch.equal(by_hand(agents.Sarsa(), SMALL, alias), by_hand(agents.Sarsa(), SMALL))
    with pytest.raises(SettingError, match="already holds the agent's value"):
        by_hand(agents.Sarsa(), SMALL, lambda agent: setattr(agent, "value", nn.Linear()))


class Rising(agents.Sarsa):
    def on_episode(self, episode):
        self.lam.copy_(torch.where(episode >= 2, 0.95, self.lam))


@pytest.mark.parametrize(("lam", "engine"), [(0.0, "fused"), (0.0, "eager"), (0.3, "eager")])
def test_a_run_whose_lambda_outgrows_its_trace_is_refused(lam, engine):
    with pytest.raises(SettingError, match="gamma·lam rose during the run"):
        dopatorch.train(Rising(lam=lam), WIDE, seeds=3, episodes=3, max_steps=9, engine=engine)


def test_room_can_be_reserved_for_it():
    class Ready(Rising):
        def build(self, task):
            super().build(task)
            self.trace.reserve(0.95)

    assert trained(Ready(), WIDE).trace.past.values.count_nonzero() > 1


@pytest.mark.parametrize(("highest", "kind"), [(0.6, Ring), (1.0, Dense)])
def test_a_fit_can_free_lambda_and_gamma(highest, kind):
    free = {"lam": Parameter("lam", (0.0, highest)), "gamma": Parameter("gamma", (0.0, 1.0))}
    model = Model("traces", agents.Sarsa(), free)
    with precision(torch.float64):
        template = _learner(Simulation, model, {}, WIDE)
        assert [_holders(model, name, template) for name in free] == [["agent.lam"], ["agent.gamma"]]
    assert type(template.agent.trace.past) is kind
    assert template.agent.trace.highest >= highest


@pytest.mark.parametrize("kind", KINDS)
def test_every_agent_anneals_all_of_its_rates(kind):
    agent = kind(**QUICK.get(kind, {}))
    names = [name for name in RATES if name in agent.settings]
    if kind is agents.GainNeed:
        names.remove("beta")  # an inverse temperature
    annealed = trained(agent.replace(schedule=nn.Schedule("linear", 0.0625, 0)), task_for(kind))
    constant = trained(agent.replace(**dict.fromkeys(names, 0.0625)), task_for(kind))
    assert learnt_weights(constant).any()
    assert torch.equal(learnt_weights(annealed), learnt_weights(constant))
    assert [getattr(annealed, name).item() for name in names] == [0.0625] * len(names)


@pytest.mark.parametrize(
    ("kind", "function"),
    [(agents.Reinforce, "actor"), (agents.NacTD, "actor"), (agents.BasalGanglia, "striosomes")],
)
def test_adam_takes_its_first_step_at_the_agents_rate(kind, function):
    agent = kind(**{function: nn.Linear(optimiser="adam")})
    rate = agent.settings["alpha_theta" if kind is agents.NacTD else "alpha"]
    learner = dopatorch.train(agent, envs.Bandit(means=[1.0, 2.0]), **RUN | {"episodes": 1}).learner(0)
    assert getattr(learner.agent, function).weight.abs().max() == pytest.approx(rate, rel=1e-4)


def test_new_settings_fuse():
    value = nn.Linear(optimiser=WeightDecay(0.9, Adam()))
    assert_fused_equals_eager(agents.MonteCarlo(value=value, schedule=nn.Schedule("inverse")), SMALL)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: agents.Sarsa(value=nn.Linear(optimiser="adam"), update="toward_target"), "optimiser=sgd"),
        (lambda: Learnt(nn.Linear(), hyper(0.1)), "call its build"),
        (lambda: Holder(0.5, False).learnt.reinforce(one_entry(0), where=torch.tensor([True])), "no where="),
        (lambda: trained(agents.ActorCritic(schedule=nn.Schedule("linear", 0.1)), SMALL), "other than alpha"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(SettingError, match=message):
        make()


class Counter(nn.Encoder):
    """Its features are 1, the observations so far in this episode, and the last reward."""

    size = 3
    graded = signed = True

    def build(self, space):
        self.code = state([1.0, 0.0, 0.0])

    def begin_episode(self):
        self.code[:, 1:] = 0

    def observe(self, transition):
        self.code[:, 2] = transition.reward

    def forward(self, state):
        self.code[:, 1] += 1
        return self.code.clone()


def test_an_encoder_sees_each_observation_once_and_resets_with_the_episode():
    weights = nn.Preset([0.0, 1.0, 100.0])
    control = dopatorch.train(
        agents.TD(Counter(), value=weights, alpha=0.0), envs.Cliff(), max_steps=5, **RUN
    )
    last_reward = control.trace.groupby("episode").reward.shift(fill_value=0)
    assert control.trace.value.tolist() == (control.trace.step + 1 + 100 * last_reward).tolist()
    assert not control.learner(0).agent.maps_states
    trace = dopatorch.train(agents.NeuronalTD(Counter(), weights, 0.0, 1.0), TRIALS, **RUN).trace
    value = trace.step + 2 + 100 * trace.reward
    assert trace.value.tolist() == value.tolist()
    before = value.groupby(trace.episode).shift(fill_value=1)
    pd.testing.assert_series_equal(trace.delta[:4], (trace.reward + value - before)[:4], check_names=False)


@pytest.mark.parametrize(
    "agent",
    [agents.Sarsa(), agents.Coagents(), agents.Novelty(agents.ActorCritic(actor=nn.Preset([[0, 1, 2, 3]])))],
)
def test_log_probability_is_that_of_the_probabilities(agent):
    agent = trained(agent, SMALL)
    logs = torch.stack([agent.log_probability(torch.tensor([action])) for action in range(4)], 1)
    torch.testing.assert_close(logs.exp(), agent.probabilities())


def test_log_probability_holds_where_the_probability_underflows():
    agent = agents.ActorCritic(actor=nn.Preset([[0.0, 1000.0]]))
    agent.build(Task(Discrete(1), Discrete(2), 1))
    agent.begin_episode(dopatorch.core.Observation(torch.tensor([0])))
    assert agent.log_probability(torch.tensor([0])).item() == -1000


def test_a_rollout_refuses_an_item_that_is_unlike_its_example():
    rollout = Rollout(Observation(torch.zeros(1), torch.ones(1, 3, dtype=torch.bool)), capacity=4)
    with pytest.raises(SettingError, match="None in both or in neither"):
        rollout.append(Observation(torch.zeros(1)))
