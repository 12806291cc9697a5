"""A learner that needs Python gets kernels for dopatorch's methods, and does just what it does without."""

import functools
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import assert_same_state

import dopatorch
from dopatorch.agents import A2C, DQN, PPO, QLearning, RecurrentTD
from dopatorch.core import hyper, state
from dopatorch.engine.pieces.methods import FusedMethods
from dopatorch.engine.pieces.piece import Piece
from dopatorch.envs import CartPole, Maze, VariableDelay
from dopatorch.nn import GRU, MLP, EpsilonGreedy, Gibbs, Linear, Raw
from dopatorch.training import individual
from dopatorch.training.recipe import recipe
from dopatorch.training.run import Run

LATE = 9  # steps, by when the kernels have been made


@pytest.fixture
def calls(monkeypatch):
    """The name of each method as its kernel is called."""
    monkeypatch.setattr(individual, "PLAIN_STEPS", 2)
    names = []
    call = Piece.__call__

    def noting(piece, tensors):
        names.append(piece.calling.function.func.__name__)
        return call(piece, tensors)

    monkeypatch.setattr(Piece, "__call__", noting)
    return names


def trained(agent, env=None, episodes=6, **settings):
    env = env or Maze(text=["S..", "..G"])
    return dopatorch.train(agent, env, episodes=episodes, max_steps=8, dtype="float64", threads=1, **settings)


def assert_same_run(first, second):
    np.testing.assert_array_equal(first.table("steps"), second.table("steps"))
    assert_same_state(first.learner(0), second.learner(0), rtol=1e-9, atol=1e-11)


class Meddling(QLearning):
    """Changes something in Python, once the kernels have been made."""

    meddle = None

    def build(self, task):
        super().build(task)
        self.count = 0

    def update(self, *step):
        self.count += 1
        if self.count >= LATE:
            self.meddle()
        return super().update(*step)


def meddler(meddle):
    return type("Meddler", (Meddling,), {"meddle": meddle})()


def once(change):
    return lambda agent: change(agent) if agent.count == LATE else None


def another_policy(agent):
    policy = Gibbs()
    policy.random = agent.policy.random
    policy.inputs = agent.policy.inputs
    agent.policy = policy


class Contrary(EpsilonGreedy):
    def sample(self, values, legal=None):
        return values.argmin(1)


def random_rate(agent):
    del agent.learnt_value.schedule
    agent.learnt_value.schedule = functools.partial(random.uniform, 0)


MEDDLINGS = {
    "in place": lambda agent: agent.alpha.mul_(0.9),
    "a new tensor at each step": lambda agent: setattr(agent, "alpha", agent.alpha * 0.9),
    "a new tensor once": once(lambda agent: setattr(agent.policy, "epsilon", hyper(0.9))),
    "other memory": once(lambda agent: setattr(agent.gamma, "data", agent.gamma * 0.1)),
    "past __setattr__": once(lambda agent: agent._buffers.update(gamma=agent.gamma * 0.1)),
    "another part": once(another_policy),
    "a method of its own": once(lambda agent: setattr(agent.policy, "sample", lambda q, _: q.argmin(1))),
    "a hook": once(lambda agent: agent.value.register_forward_hook(lambda *call: call[2] + random.random())),
    "a new method of its class": once(
        lambda agent: setattr(type(agent), "next_value", lambda _, step, there: step.reward + 1)
    ),
    "another class": once(lambda agent: setattr(agent.policy, "__class__", Contrary)),
    "a library's function": once(random_rate),
    "a plain attribute": once(
        lambda agent: (agent.schedule.left.fill_(0.1), setattr(agent.schedule, "kind", "linear"))
    ),
}


@pytest.mark.parametrize(
    "name", [x if x == "a new tensor once" else pytest.param(x, marks=pytest.mark.slow) for x in MEDDLINGS]
)
def test_what_python_changes_between_calls_takes_effect(name, calls):
    unfused = trained(meddler(MEDDLINGS[name]), engine="eager")
    assert not calls
    assert_same_run(trained(meddler(MEDDLINGS[name])), unfused)
    assert {"_play", "update", "_count_step"} <= {*calls}
    untouched = trained(QLearning(), engine="eager")
    assert not torch.equal(unfused.learner(0).agent.value.weight, untouched.learner(0).agent.value.weight)


@pytest.mark.slow
def test_a_learner_has_the_same_bits_in_company_and_the_classes_are_left_as_they_were(calls):
    kind = type("Meddler", (Meddling,), {"meddle": MEDDLINGS["in place"]})
    before = [dict(vars(each)) for each in (*QLearning.__mro__[:-1], EpsilonGreedy)]
    crowd = trained(kind(), seeds=2)
    assert torch.equal(
        crowd.learner(1).agent.value.weight, trained(kind(), seed=1).learner(0).agent.value.weight
    )
    for each, members in zip((*QLearning.__mro__[:-1], EpsilonGreedy), before):
        assert members.items() <= vars(each).items()
    assert "__getattribute__" not in vars(torch.nn.Module)


@pytest.mark.slow
def test_a_hook_on_all_modules_takes_effect(calls):
    hooks = []

    def raised(module, _, output):
        return output + 1 if isinstance(module, Linear) else None

    def run(engine):
        add = once(lambda _: hooks.append(torch.nn.modules.module.register_module_forward_hook(raised)))
        try:
            return trained(meddler(add), engine=engine)
        finally:
            hooks.pop().remove()

    assert_same_run(run("auto"), run("eager"))
    assert "update" in calls


@pytest.mark.slow
def test_a_method_that_the_user_puts_on_a_shipped_class_is_used_and_stays(calls, monkeypatch):
    def run(engine):
        monkeypatch.setattr(EpsilonGreedy, "sample", original)
        patch = once(lambda _: setattr(EpsilonGreedy, "sample", Contrary.sample))
        results = trained(meddler(patch), engine=engine)
        assert EpsilonGreedy.sample is Contrary.sample
        return results

    original = EpsilonGreedy.sample
    assert_same_run(run("auto"), run("eager"))
    assert "_play" in calls


@pytest.mark.slow
def test_runs_in_two_threads_are_those_of_one(calls):
    class Restless(QLearning):
        def update(self, *step):
            self.alpha.fill_(random.random())
            return super().update(*step)

    def learnt(dtype):
        results = dopatorch.train(
            Restless(), Maze(text=["S..", "..G"]), episodes=20, max_steps=8, dtype=dtype
        )
        return results.learner(0).agent.value.weight.tolist()

    dtypes = ["float64", "float32"]
    expected = [*map(learnt, dtypes)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(2) as threads:
            assert [*threads.map(learnt, dtypes)] == expected
    finally:
        sys.setswitchinterval(interval)
    assert torch.get_default_dtype() == torch.float32
    assert not hasattr(QLearning.update, "__wrapped__")


@pytest.mark.slow
def test_probes_take_back_the_same_whatever_the_chunks(calls):
    class Probing(Maze):
        def probing(self):
            return torch.tensor([random.random() < 0.3])

    def learnt(chunk):
        run = Run.checked(recipe(QLearning(), Probing(text=["S..", "..G"]), 8), 8, threads=1)
        calls.clear()
        while not run.finished:
            run.advance(chunk)
        return run.cohorts[0].agent.value.weight.tolist(), [*calls]

    assert learnt(1) == learnt(1000)
    assert not hasattr(QLearning.learn, "__wrapped__")


def with_python_loss(kind):
    class Listing(kind):
        def build(self, task):
            super().build(task)
            self.losses = []
            self.total = state(0.0)

        def loss(self, batch):
            loss = super().loss(batch)
            self.losses.append(loss.item())
            self.total += loss
            return loss if loss < 1e9 else 0 * loss

    return Listing


LOSSES = {
    "a2c": (A2C, {"steps": 4, "value": MLP([3]), "actor": MLP([3]), "features": Raw()}),
    "dqn": (DQN, {"batch": 4, "capacity": 16, "value": MLP([3], optimiser="adam"), "features": Raw()}),
    "recurrent ppo": (PPO, {"steps": 8, "epochs": 2, "minibatches": 2, "features": GRU(3)}),
}


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("a2c", "eager"),
        *(pytest.param(name, "auto", marks=pytest.mark.slow) for name in LOSSES),
    ],
)
def test_a_loss_may_use_python(name, engine, calls, caplog):
    kind, settings = LOSSES[name]
    own = trained(with_python_loss(kind)(**settings), CartPole(), engine=engine).learner(0).agent
    assert "takes a tensor's value into Python" in caplog.text
    assert ("gradients_alone" in calls) == (engine == "auto")
    by_vmap = trained(kind(**settings), CartPole(), engine="eager", seeds=2).learner(0).agent
    torch.testing.assert_close(own.value.weight, by_vmap.value.weight, rtol=1e-8, atol=1e-10)
    assert own.total.item() == pytest.approx(sum(own.losses)) != 0
    assert not own.total.requires_grad


@pytest.mark.slow
def test_evaluation_changes_nothing_in_a_users_agent_with_networks(calls):
    kind, settings = LOSSES["a2c"]
    agent = with_python_loss(kind)(**settings)
    evaluated = trained(agent, CartPole(), evaluation={"every": 2, "episodes": 1})
    assert_same_state(evaluated.learner(0), trained(agent, CartPole()).learner(0), rtol=0, atol=0)


@pytest.mark.slow
def test_a_recurrent_critic_learns_in_kernels_what_it_does_fused(calls):
    class Printing(RecurrentTD):
        def update(self, *step):
            signals = super().update(*step)
            print(signals["delta"].item())
            return signals

    found = trained(Printing(GRU(4)), VariableDelay()).learner(0).agent
    expected = trained(RecurrentTD(GRU(4)), VariableDelay()).learner(0).agent
    torch.testing.assert_close(found.value.weight, expected.value.weight, rtol=1e-8, atol=1e-10)
    assert {"update", "end_episode"} <= {*calls}


class Counter(dopatorch.core.Part):
    """The base of parts whose one method passes for dopatorch's own."""

    def __init__(self):
        super().__init__()
        self.x = state(torch.arange(4.0))


@pytest.fixture
def shipped():
    """Runs a function as a shipped method of a `Counter`, once as a kernel and once plainly."""

    def both(source, use):
        namespace = {"__name__": "dopatorch.example", "torch": torch}
        exec(f"def method(self, a): {source}", namespace)
        kind = type("Example", (Counter,), {"__module__": "dopatorch.example", "method": namespace["method"]})
        part = kind()
        with torch.no_grad():
            with FusedMethods(part).in_use():
                found = use(part)
            torch.testing.assert_close(found, use(kind()), rtol=0, atol=0)

    return both


def test_results_keep_their_aliases(shipped, calls):
    def use(part):
        given = torch.arange(16.0).view(4, 4)
        found = []
        for a in (given[1], given[2], given[:, 1], given[0, 1].expand(4)):
            own, of_a, made, of_made = part.method(a)
            for result in (own, of_a[:1], of_made):
                result += 100
            found += [made, part.x.clone(), given.clone()]
        return found

    shipped("y = (2 * self.x.add_(a) + 1)[0]; return self.x[:, 1], a[1:], y, y[2:]", use)
    assert len(calls) == 4


def test_an_argument_may_be_the_state_that_is_written(shipped, calls):
    def use(part):
        return [part.method(a) for a in (torch.ones(4), part.x[0], torch.ones(4))]

    shipped("self.x.mul_(2).add_(1); return a + 1", use)
    assert len(calls) == 3


def test_a_change_deep_in_a_list_or_to_a_tensors_strides_is_noticed(shipped, calls):
    def use(part):
        part.gains = [[2.0]]
        part.table = state(torch.arange(16.0).view(4, 4))
        found = [part.method(torch.ones(4))]
        part.gains[0][0] = 3.0
        found.append(part.method(torch.ones(4)))
        part.table.data = part.table.mT
        return [*found, part.method(torch.ones(4))]

    shipped("return self.gains[0][0] * self.table[:, 0] + a + 1", use)
    assert len(calls) == 2


def test_a_method_that_writes_to_its_argument_stays_python(shipped, calls):
    def use(part):
        part.method(a := torch.ones(4))
        return a, part.x

    shipped("self.x.mul_(2).add_(1); a.add_(self.x[0])", use)
    assert not calls


def test_a_kernel_reports_a_bad_index(shipped, calls):
    def use(part):
        part.method(torch.tensor([[1]]))
        with pytest.raises((IndexError, RuntimeError), match="index .*out of"):
            part.method(torch.tensor([[4]]))

    shipped("return 2 * self.x.gather(1, a) + 1", use)
    assert len(calls) == 2
