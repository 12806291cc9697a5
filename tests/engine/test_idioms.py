"""Ways in which users write tasks and rules, each against its meaning in plain Python.

The idioms were written without a look at the guards. A mark on each says what should become of it.
"""

import copy
import importlib

import idioms_indirect
import idioms_own_state
import idioms_random
import idioms_rules
import idioms_shared_state
import idioms_sound
import numpy as np
import pytest
import torch
from idioms_base import Rule, Toy

import dopatorch
from dopatorch.core import Episode, Part, Task, Transition, state
from dopatorch.errors import SettingError

EPISODES = 12
POINTS = [1.0, 2.0, 3.0]
CAUSES = "mixes learners|all learners share|changes its own argument|from the same seed"

OUTSIDE = ("File", "ConstructorWritesFile", "LibraryState")
UNWATCHED = pytest.mark.xfail(reason="learners share files and loggers, as in plain Python, unwatched")


def idioms(*modules):
    """A test parameter, the pair of a module and a name, for each marked class."""
    return [
        pytest.param((module, name), id=name, marks=[UNWATCHED] if name in OUTSIDE else [])
        for module in modules
        for name, value in vars(module).items()
        if isinstance(value, type) and "outcome" in vars(value)
    ]


EXACT = idioms(idioms_indirect, idioms_own_state, idioms_shared_state, idioms_sound, idioms_rules)
RANDOM = idioms(idioms_random)
SOUND = [each for each in EXACT if getattr(*each.values[0]).outcome in ("fused", "mixed", "eager")]


def kind_of(idiom):
    module, name = idiom
    return getattr(module, name)


def construct(idiom, k=1.0):
    """An agent and a task, one of which is the idiom, as at the start of a new program."""
    if idiom[0] is idioms_shared_state:
        idioms_shared_state.FOLDER.cleanup()
        importlib.reload(idioms_shared_state)
    kind = kind_of(idiom)
    part = kind(k, **copy.deepcopy(getattr(kind, "arguments", {})))
    return (part, Toy()) if issubclass(kind, Rule) else (Rule(), part)


def plain(idiom, k=1.0, episodes=EPISODES):
    """The return and the rule's total in each episode, (episodes, 2), from a loop that uses no engine."""
    agent, env = construct(idiom, k)
    agent.build(Task(env.observations, env.actions, env.max_steps))
    parts = [part for part in (*env.modules(), *agent.modules()) if isinstance(part, Part)]
    for part in parts:
        part.initialise()
    rows = []
    for episode in range(episodes):
        for part in parts:
            part.on_episode(torch.tensor([episode]))
        agent.begin_episode(env.reset())
        rewards = []
        terminated = False
        while not terminated:
            action = agent.act()
            observation, reward, terminated, *_ = env.step(action)
            rewards.append(float(reward))
            agent.learn(Transition(action, reward, observation, terminated))
        env.end_episode()
        signals = agent.end_episode(Episode(torch.tensor([len(rewards)]), terminated))
        rows.append([sum(rewards), float(signals["total"])])
    return np.array(rows)


def train(idiom, k=1.0, seeds=1, **settings):
    return dopatorch.train(*construct(idiom, k), seeds=seeds, episodes=EPISODES, threads=1, **settings)


def sweep(idiom, seeds=1):
    key = "agent.k" if issubclass(kind_of(idiom), Rule) else "env.k"
    return train(idiom, seeds=seeds, grid={key: POINTS})


def numbers(results):
    """As `plain` gives them, for each learner."""
    return np.stack([results.table("return"), results.table("total")], -1)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def check(idiom, run, points):
    """`run` gives each learner the plain numbers of its point, or is refused if the mark says so."""
    outcome = kind_of(idiom).outcome
    expected = {k: plain(idiom, k) for k in set(points)}
    refusals = {"refused": True, "alone": len(points) > 1, "unsweepable": len(expected) > 1}
    if refusals.get(outcome):
        with pytest.raises(SettingError, match=CAUSES):
            run()
        return
    results = run()
    assert_close(numbers(results), [expected[k] for k in points])
    if outcome in ("fused", "mixed", "eager"):
        assert results.summary["engine"] == outcome


@pytest.mark.slow
@pytest.mark.parametrize("idiom", EXACT)
def test_one_learner(idiom):
    check(idiom, lambda: train(idiom), [1.0])


@pytest.mark.slow
@pytest.mark.parametrize("idiom", EXACT)
def test_three_seeds(idiom):
    check(idiom, lambda: train(idiom, seeds=3), [1.0] * 3)


@pytest.mark.parametrize("idiom", EXACT)
def test_grid(idiom):
    check(idiom, lambda: sweep(idiom), POINTS)


@pytest.mark.parametrize("idiom", RANDOM)
def test_random_numbers_follow_from_the_seed(idiom):
    results = train(idiom, seeds=3)
    crowd = numbers(results)
    assert len(np.unique(crowd, axis=0)) == 3
    np.testing.assert_array_equal(numbers(train(idiom, seeds=3)), crowd)
    assert_close(numbers(train(idiom, seed=1))[0], crowd[1])
    if not issubclass(kind_of(idiom), idioms_random.Once):
        assert len(set(crowd[0, ::2, 1])) > 1, "one draw was frozen"  # even episodes have the same actions
    assert results.summary["engine"] == kind_of(idiom).outcome


@pytest.mark.slow
@pytest.mark.parametrize("idiom", RANDOM)
def test_random_numbers_in_a_grid(idiom):
    assert_close(numbers(sweep(idiom, seeds=2))[3], numbers(train(idiom, POINTS[1], seed=1))[0])


@pytest.mark.slow
@pytest.mark.parametrize("idiom", SOUND)
def test_eager_engine(idiom):
    assert_close(numbers(train(idiom, seeds=2, engine="eager")), [plain(idiom)] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("idiom", SOUND)
def test_a_trained_learner_goes_on_where_it_stopped(idiom):
    expected = plain(idiom, POINTS[1], EPISODES + 2)
    results = sweep(idiom)
    assert_close(float(results.learner(1).agent.total), expected[EPISODES - 1, 1])
    if kind_of(idiom).on_episode is Part.on_episode and idiom[1] != "ClockInModuleList":  # no clock to follow
        for _ in range(2):
            assert_close(dopatorch.evaluate(results.learner(1), episodes=2)["return"], expected[EPISODES:, 0])


@pytest.mark.parametrize("engine", ["auto", "eager"])
def test_examining_leaves_no_mark(engine):
    results = train((idioms_shared_state, "GlobalCounter"), engine=engine)
    assert results.summary["steps"] == idioms_shared_state.STEPS == 3 * EPISODES


def test_a_generator_that_no_seed_controls_is_refused():
    with pytest.raises(SettingError, match="env.generator differs .* from the same seed"):
        train((idioms_random, "UnseededPythonGenerator"))


def test_a_refusal_leaves_no_mark():
    with pytest.raises(SettingError, match="LOG"):
        train((idioms_shared_state, "GlobalList"), seeds=2)
    assert idioms_shared_state.LOG == []


def returns(agent, env, seeds=2):
    return dopatorch.train(agent, env, seeds=seeds, episodes=2, threads=1).table("return")


def test_a_second_run_sees_a_changed_global(monkeypatch):
    class Scaled(Toy):
        def pay(self):
            return idioms_sound.SCALES["gain"] * self.h

    env = Scaled()
    before = returns(Rule(), env)
    monkeypatch.setitem(idioms_sound.SCALES, "gain", 3.0)
    assert_close(returns(Rule(), env), before + 3)


@pytest.mark.parametrize(
    "name", ["Generator", "NumpyInPlace", "OwnClosure", "ClosedOverState", "WeakReference"]
)
def test_a_run_leaves_the_task_as_it_was(name):
    module = idioms_own_state if hasattr(idioms_own_state, name) else idioms_sound
    agent, env = construct((module, name))
    for seeds in (1, 2, 1):
        assert_close(returns(agent, env, seeds), [plain((module, name), episodes=2)[:, 0]] * seeds)


EDITS = {
    "number": lambda env: setattr(env, "gain", 2.0),
    "hyper": lambda env: env.h.fill_(2.0),
    "list": lambda env: env.gains.append(1.0),
    "method": lambda env: setattr(env, "factor", lambda: 2.0),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_after_construction_is_not_lost(edit):
    class Edited(Toy):
        def make(self, k):
            self.gain = 1.0
            self.gains = [1.0]

        def factor(self):
            return 1.0

        def pay(self):
            return self.h * self.gain * sum(self.gains) * self.factor()

    env = Edited()
    EDITS[edit](env)
    with pytest.raises(SettingError, match="changed afterwards"):
        returns(Rule(), env)


class Sender(Toy):
    def __init__(self, line=None):
        super().__init__()
        self.line = line

    def pay(self):
        self.line[0] += 1
        return self.h


class Receiver(Rule):
    def __init__(self, line=None):
        super().__init__()
        self.line = line

    def update(self, transition):
        return self.line[0]


class Insider(Rule):
    def __init__(self, env=None):
        super().__init__()
        self.env = env

    def update(self, transition):
        return self.env.age


class ClosureInsider(Rule):
    def __init__(self, peek=None):
        super().__init__()
        self.peek = peek

    def update(self, transition):
        return self.peek()


@pytest.mark.parametrize("seeds", [1, 2])
@pytest.mark.parametrize(
    "make", [lambda: [0], lambda: np.zeros(1), lambda: [state(0)]], ids=["list", "array", "state"]
)
def test_an_agent_and_a_task_that_share_an_object(make, seeds):
    line = make()
    results = dopatorch.train(Receiver(line), Sender(line), seeds=seeds, episodes=2, threads=1)
    assert_close(results.table("total"), [[1 + 2 + 3, 4 + 5 + 6]] * seeds)


def test_an_agent_that_holds_its_task_is_refused():
    env = Toy()
    for agent in (Insider(env), ClosureInsider(lambda: env.age)):
        with pytest.raises(SettingError, match="holds the very Toy"):
            returns(agent, env)
