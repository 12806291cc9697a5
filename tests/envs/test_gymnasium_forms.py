"""Spaces, masks, time limits and random generators, in the forms that environments have them."""

import itertools
import random

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

import dopatorch
import dopatorch.gym
from dopatorch.agents import QLearning
from dopatorch.core import Box, Discrete
from dopatorch.engine.fused import schedule
from dopatorch.envs import Gymnasium
from dopatorch.errors import SettingError
from dopatorch.nn import EpsilonGreedy
from dopatorch.training.migration import upgraded_part

TWO = spaces.Discrete(2)
UNIT = spaces.Box(0, 1, (2,))
ENGINES = ["fused", "eager"]


class Scripted(gymnasium.Env):
    """Always shows `seen`, keeps its last action, and never ends."""

    def __init__(self, space=TWO, seen=0, actions=TWO, first=None, later=None):
        self.observation_space = space
        self.action_space = actions
        self.seen = seen
        self.first = {} if first is None else {"action_mask": first}
        self.later = {} if later is None else {"action_mask": later}

    def reset(self, *, seed=None, options=None):
        return self.seen, self.first

    def step(self, action):
        self.action = action
        return self.seen, 1.0, False, False, dict(self.later)


def scripted(action_mask=None, **options):
    return Gymnasium(Scripted, options, action_mask)


def train(env, engine="fused", **settings):
    return dopatorch.train(QLearning(policy=EpsilonGreedy(0.5)), env, engine=engine, **settings)


def given(env, action):
    env.reset()
    env.step(torch.tensor([action]))
    return env.world(0).env.action


FINITE = [
    spaces.Dict(a=spaces.Discrete(3), b=spaces.Discrete(3, start=-1)),
    spaces.MultiBinary(3),
    spaces.MultiBinary((2, 2)),
    spaces.MultiDiscrete([[2, 3], [1, 2]], np.int32),
    spaces.Tuple([spaces.Dict(x=spaces.MultiBinary(2), y=spaces.Tuple([TWO])), spaces.MultiDiscrete([3])]),
]


@pytest.mark.parametrize(("space", "size"), list(zip(FINITE, [9, 8, 16, 12, 24])), ids=str)
def test_each_number_stands_for_one_value_of_a_finite_space(space, size):
    env = scripted(actions=space)
    assert env.actions == Discrete(size)
    for number in range(size):
        value = given(env, number)
        assert space.contains(value)
        assert scripted(space=space, seen=value).reset().state.tolist() == [number]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Dict(a=UNIT, b=spaces.Box(-2, 3, (2, 2), np.int64)),
        spaces.Dict(a=UNIT, b=spaces.Discrete(3, start=1), c=spaces.Tuple(FINITE)),
        spaces.MultiBinary(70),
    ],
)
def test_other_observations_are_flattened_as_gymnasium_does_it(space):
    flat = spaces.flatten_space(space)
    space.seed(0)
    for seen in (space.sample() for _ in range(5)):
        env = scripted(space=space, seen=seen)
        assert env.observations == Box(tuple(flat.low), tuple(flat.high))
        assert env.reset().state[0].tolist() == spaces.flatten(space, seen).tolist()


def test_actions_are_clipped_and_integer_ones_rounded():
    whole = spaces.Box(-1, 3, (4,), np.int32)
    assert given(scripted(actions=whole), [0.9, -0.6, 0.4, 9.0]).tolist() == [1, -1, 0, 3]
    action = given(scripted(actions=spaces.Dict(a=UNIT, b=whole)), [0.5, 2.0, 0.9, -0.6, 0.4, 9.0])
    assert (action["a"].tolist(), action["b"].tolist()) == ([0.5, 1.0], [1, -1, 0, 3])


@pytest.mark.parametrize(
    ("space", "seen"),
    [
        *((spaces.Discrete(3), x) for x in (3, -1, 0.5, np.array([0, 1, 0]), None, "1", np.inf)),
        *((FINITE[0], x) for x in ({"a": 0}, {"a": 0, "b": 2}, {"a": 0, "b": 0, "c": 0}, (0, 1))),
        *((spaces.MultiBinary(2), x) for x in ([0, 2], [0], [0, 1, 1])),
        *((UNIT, x) for x in ([0.5], 0.5, [0.5, np.nan], {"a": 1})),
        (spaces.Box(0, 1, (40,)), np.full(40, np.nan)),
        (spaces.Tuple([UNIT, TWO]), ([0, 0], -1)),
    ],
)
def test_an_observation_outside_its_space_is_named(space, seen):
    with pytest.raises(SettingError, match="observation_space") as error:
        scripted(space=space, seen=seen).reset()
    assert repr(seen)[:30] in str(error.value)
    assert str(space) in str(error.value)


@pytest.mark.parametrize("size", [2, 40])
def test_an_observation_beyond_a_box_is_named_once_and_kept(size, caplog):
    env = scripted(space=spaces.Box(0, 1, (size,)), seen=np.full(size, 7.5))
    assert [env.reset().state[0, 0] for _ in range(2)] == [7.5, 7.5]
    assert ["7.5" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("engine", ENGINES)
def test_no_action_that_taxi_masks_is_taken(engine):
    class Strict(gymnasium.Wrapper):
        def step(self, action):
            allowed = self.unwrapped.action_mask(self.unwrapped.s)[action]
            seen, _, *rest = self.env.step(action)
            return seen, 1 - allowed, *rest

    def illegal(**settings):
        env = Gymnasium(lambda: Strict(gymnasium.make("Taxi-v4")), **settings)
        return train(env, engine, seeds=2, episodes=3, max_steps=20).table("return").sum()

    assert illegal() == 0
    if engine == "eager":
        assert illegal(action_mask=False) > 20


def masks(env):
    first = env.reset().legal[0].tolist()
    return first, env.step(torch.tensor([0])).observation.legal[0].tolist()


def test_a_missing_mask_allows_every_action():
    assert masks(scripted(first=[1, 0])) == ([True, False], [True, True])
    assert masks(scripted(True, later=[1, 0])) == ([True, True], [True, False])


def test_masks_of_several_axes_are_combined():
    expected = [bool(a and b) for a, b in itertools.product([1, 0], [0, 1, 1])]
    env = scripted(actions=spaces.MultiDiscrete([2, 3]), first=([1, 0], [0, 1, 1]), later=np.array(expected))
    assert masks(env) == (expected, expected)
    env = scripted(actions=spaces.Dict(a=TWO, b=spaces.Discrete(3)), first={"b": [0, 1, 1], "a": [1, 0]})
    assert masks(env)[0] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"later": [1, 0]}, "action_mask=true"),
        ({"first": [1, 0, 1]}, "each of 2 actions"),
        ({"first": [1, 0], "later": [0, 0]}, "allows no action"),
        ({"first": [1, 0], "actions": UNIT}, "needs discrete actions"),
        ({"actions": spaces.Tuple([UNIT, TWO])}, "ActionWrapper"),
        ({"space": spaces.Dict(a=TWO, b=spaces.Text(3))}, "Text space"),
        ({"colour": 3}, "colour"),
    ],
)
def test_what_cannot_be_followed_is_refused(options, message):
    with pytest.raises(SettingError, match=message):
        given(scripted(**options), 0)


def test_a_run_of_the_first_release_is_opened_without_masks():
    config = {"_target_": "dopatorch.envs.Gymnasium", "id": "Taxi-v4"}
    assert upgraded_part(config, None) == config | {"action_mask": False}
    assert upgraded_part(config, "0.2.0") == config


def limited():
    return TimeLimit(Scripted(), 5000)


def wrapped():
    return RecordEpisodeStatistics(TransformReward(limited(), abs))


@pytest.mark.parametrize(
    ("make", "max_steps", "steps"),
    [
        (limited, None, 5000),
        (limited, 6000, 6000),
        (wrapped, None, 5000),
        (wrapped, 70, 70),
        (lambda: TimeLimit(wrapped(), 9000), None, 5000),
    ],
)
def test_an_unregistered_time_limit_holds(make, max_steps, steps):
    episodes = train(Gymnasium(make), episodes=2, max_steps=max_steps).episodes
    assert episodes.steps.tolist() == [steps, steps]
    assert not episodes.terminated.any()


@pytest.mark.parametrize(
    ("env", "max_steps"),
    [
        ([wrapped], 6000),
        (["FrozenLake-v1", {"max_episode_steps": 7}], 9),
        (["FrozenLake-v1", {"render_mode": "ansi"}], None),
    ],
)
def test_a_setting_without_effect_is_refused(env, max_steps):
    with pytest.raises(SettingError, match="would have no effect"):
        train(Gymnasium(*env), max_steps=max_steps)


def test_learners_never_share_an_environment():
    env = Scripted()
    with pytest.raises(SettingError, match="same environment twice"):
        train(Gymnasium(lambda: env), seeds=2, episodes=1)


class Careless(Scripted):
    """Draws from every generator but its own."""

    def __init__(self):
        super().__init__()
        self.offset = np.random.rand()
        self.unseeded = np.random.default_rng()

    def step(self, action):
        reward = (
            self.offset + np.random.randn() + random.gauss(0, 1) + torch.rand(()) + self.unseeded.random()
        )
        return 0, reward, random.random() < 0.2, False, {}


def test_global_generators_follow_the_learners_seed():
    outer = random.getstate()
    many = train(Gymnasium(Careless), seeds=3, episodes=70).table("return")
    assert np.array_equal(train(Gymnasium(Careless), seed=2, episodes=70).table("return")[0], many[2])
    assert np.array_equal(
        train(Gymnasium(Careless), "eager", seeds=3, episodes=4).table("return"), many[:, :4]
    )
    assert len(set(many[:, 0])) == 3
    assert random.getstate() == outer


def test_no_row_is_lost_when_a_tape_fills(monkeypatch):
    settings = {"seeds": 3, "episodes": 20, "record": {"seeds": 2}}
    whole = train(Gymnasium("FrozenLake-v1"), **settings)
    monkeypatch.setattr(schedule, "tape_rows", lambda row: 3)
    in_pieces = train(Gymnasium("FrozenLake-v1"), **settings)
    assert len(whole.trace) == whole.table("steps")[:2].sum()
    pd.testing.assert_frame_equal(whole.trace, in_pieces.trace)
    pd.testing.assert_frame_equal(whole.episodes, in_pieces.episodes)


def test_an_exported_gridworld_is_drawn():
    env = gymnasium.make("dopatorch/maze-v0", text=["S.#", "..G"], render_mode="rgb_array")
    env.reset(seed=0)
    env.step(2)
    floor, wall, end, agent = (list(getattr(dopatorch.gym, x)) for x in ("FLOOR", "WALL", "END", "AGENT"))
    assert env.render()[::128, ::128].tolist() == [[floor, floor, wall], [agent, floor, end]]


def test_a_task_without_a_picture_takes_only_no_render_mode():
    assert gymnasium.make("dopatorch/bandit-v0", render_mode=None).reset(seed=0)[0] == 0
    with pytest.raises(TypeError, match="render_mode"):
        gymnasium.make("dopatorch/bandit-v0", render_mode="rgb_array")


def test_exported_actions_have_finite_bounds_and_observations_keep_theirs():
    env = gymnasium.make("dopatorch/reflex-v0")
    assert env.action_space.is_bounded()
    assert np.isinf(env.observation_space.high).all()
