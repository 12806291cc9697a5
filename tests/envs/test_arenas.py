import math
import pathlib

import numpy as np
import pandas as pd
import pytest
import torch
from arena_reference import BLOCK, LAYOUTS, arena, touches
from hypothesis import assume, given
from hypothesis import strategies as st
from matplotlib.path import Path
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import ActorCritic, Sarsa
from dopatorch.core import populate
from dopatorch.core.population import precision
from dopatorch.envs import Arena
from dopatorch.envs.arena import COMPASS, WaterMaze
from dopatorch.errors import SettingError
from dopatorch.nn import EpsilonGreedy, PlaceCells

EAST, NORTH_EAST, NORTH = 0, 1, 2


def wander(env, steps=25, learners=12):
    """Segments of walks that ignore which actions are legal, (steps, learners, 2, 2)."""
    env, random = populate(env, range(learners)), torch.Generator().manual_seed(0)
    places = [env.reset().state]
    places += [
        env.step(torch.randint(8, (learners,), generator=random)).observation.state for _ in range(steps)
    ]
    return torch.stack(places).unfold(0, 2, 1).transpose(2, 3).double().numpy()


def assert_within_walls(floor, steps):
    steps = steps.reshape(-1, 2, 2)
    assert not any(touches(step, wall) for step in steps.tolist() for wall in floor.walls)
    if floor.corners is None:
        middle, radius = np.mean([floor.low, floor.high], 0), (floor.high[0] - floor.low[0]) / 2
        assert np.linalg.norm(steps - middle, axis=2).max() <= radius * (1 + 1e-6)
    else:
        along = steps[:, :1] + np.linspace(0, 1, 40)[:, None] * (steps[:, 1:] - steps[:, :1])
        outline = Path([*floor.corners, floor.corners[0]], closed=True)
        assert outline.contains_points(along.reshape(-1, 2), radius=1e-3).all()


# Walls and steps on one coarse grid meet end to end, run along each other and pass through corners.
on_grid = st.tuples(*[st.integers(0, 6).map(lambda k: 10.0 * k)] * 2)
anywhere = st.tuples(*[st.floats(0, 60)] * 2)
some_walls = st.lists(st.lists(on_grid | anywhere, min_size=2, max_size=4), min_size=1, max_size=4)


@given(
    some_walls,
    st.sampled_from([10.0, 10 * math.sqrt(2), 30.0]) | st.floats(0.01, 40),
    st.booleans(),
    st.booleans(),
)
def test_no_step_crosses_a_wall(walls, length, fixed, double):
    with precision(torch.float64 if double else torch.float32):
        try:
            env = Arena((60, 60), None, walls, (20, 20), [], (length * fixed, length))
        except SettingError:
            assume(False)
        assert_within_walls(env.observations, wander(env))


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("lengths", [(0.0, 3.0), (5.0, 5.0), (1.0, 50.0)])
def test_no_step_leaves_the_floor(name, lengths):
    env = arena(name, step_length=lengths)
    steps = wander(env, 80)
    assert (steps[..., 0, :] != steps[..., 1, :]).any(2).mean() > 0.2
    assert_within_walls(env.observations, steps)


def test_fused_steps_stay_within_the_walls():
    env = arena("star", walls=[[(50, 50), (70, 50), (70, 70)]], step_length=(1.0, 30.0))
    agent = Sarsa(policy=EpsilonGreedy(1.0))
    trace = dopatorch.train(agent, env, seeds=4, episodes=2, record={"seeds": "all"}, engine="fused").trace
    assert_within_walls(env.observations, trace[["x", "y", "next_x", "next_y"]].to_numpy(float))


@given(some_walls, anywhere, anywhere)
def test_a_line_is_blocked_only_by_a_wall_that_it_nearly_touches(walls, a, b):
    try:
        geometry = Arena((60, 60), None, walls, (23, 27), [], (0.1, 0.1)).geometry
    except SettingError:
        assume(False)
    allowed = geometry.allows(*(torch.tensor(point)[None, :, None] for point in (a, b))).item()
    line, nearest = np.linspace(a, b, 4000), math.inf
    for c, d in np.array(geometry.floor.walls):
        along = np.clip((line - c) @ (d - c) / max((d - c) @ (d - c), 1e-300), 0, 1)
        nearest = min(nearest, np.linalg.norm(c + along[:, None] * (d - c) - line, axis=1).min())
    assert allowed or nearest < 0.03
    assert not (allowed and any(touches((a, b), wall) for wall in geometry.floor.walls))


@pytest.mark.parametrize(
    ("walls", "action"),
    [
        ([[(30, 0), (30, 30), (0, 30)]], NORTH_EAST),  # through a corner
        ([[(30, 0), (30, 30)], [(30, 30), (0, 30)]], NORTH_EAST),  # through a joint
        ([[(25, 20), (28, 20)]], EAST),  # along a wall
        ([[(20, 25), (0, 25)]], NORTH),  # through its tip
    ],
)
def test_a_step_that_grazes_a_wall_goes_nowhere(walls, action):
    env = Arena(walls=walls, start=(20, 20), goals=[], step_length=(19.0, 19.0))
    assert not env.reset().legal[0, action]
    assert env.step(torch.tensor([action])).observation.state.tolist() == [[20, 20]]


@given(st.tuples(*[st.integers(0, 300).map(lambda k: k / 2)] * 2))
def test_the_default_arena_is_the_rats(point):
    env = Arena()
    assert env.reset().state.tolist() == [[75, 15]]
    env.position.copy_(torch.tensor(point))
    legal = [all(0 <= x + 7.5 * dx <= 150 for x, dx in zip(point, direction)) for direction in COMPASS]
    assert env.observe().legal[0].tolist() == legal
    assert not env.geometry.walled


def test_the_default_goal_includes_its_edges():
    x, y = torch.meshgrid(torch.arange(0, 150, 0.5), torch.arange(0, 150, 0.5), indexing="ij")
    reward, arrived = populate(Arena(), range(x.numel())).goals(torch.stack([x, y], 2).flatten(0, 1))
    expected = (((x - 75).abs() <= 7.5) & (y >= 120) & (y <= 135)).flatten()
    assert torch.equal(arrived, expected)
    assert torch.equal(reward, expected.float())


def test_a_cornered_rat_may_try_any_direction():
    env = Arena(size=(10, 10), start=(1, 1), goals=[], step_length=(1.0, 8.0))
    env.position.fill_(5)
    assert env.observe().legal.all()


def test_each_goal_pays_its_own_reward_and_the_first_wins_an_overlap():
    goals = [{"centre": (30, 30), "radius": 10, "reward": -2}, {"centre": (45, 30), "size": (20, 4)}]
    points = torch.tensor([(30.0, 39), (38, 30), (50, 31), (50, 33), (38, 38)])
    reward, arrived = populate(Arena(goals=goals, reward=3), range(5)).goals(points)
    assert reward.tolist() == [-2, -2, 3, 0, 0]
    assert arrived.tolist() == [True, True, True, False, False]


def test_a_goal_moves_at_its_episodes():
    moves = [{"episode": 3, "to": (40, 10)}, {"episode": 5, "to": (10, 40)}]
    env = Arena((50, 50), start=(10, 10), goals=[{"centre": (40, 40), "radius": 8, "moves": moves}])
    settings = {"seeds": 5, "episodes": 7, "max_steps": 5000, "record": {"seeds": "all"}, "engine": "fused"}
    trace = dopatorch.train(Sarsa(policy=EpsilonGreedy(1.0)), env, **settings).trace
    centres = np.array([(40, 40)] * 3 + [(40, 10)] * 2 + [(10, 40)] * 2)[trace.episode]
    assert (
        (np.hypot(*(trace[["next_x", "next_y"]].to_numpy() - centres).T) <= 8) == (trace.reward == 1)
    ).all()
    assert trace.reward.sum() == 35


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": (200, 10)}, r"start has the point \(200.0, 10.0\), which is outside"),
        (LAYOUTS["t_maze"] | {"start": (20, 20)}, "start .* outside"),
        (LAYOUTS["open_field"] | {"start": [(75, 75), (5, 5)]}, r"start .*\(5.0, 5.0\).* outside"),
        ({"walls": [[(70, 15), (80, 15)]]}, "on a wall"),
        ({"walls": [[(0, 75), (150, 75)]]}, "goals.0 .* cannot be reached"),
        ({"walls": [BLOCK], "goals": [{"centre": (60, 60), "radius": 5}]}, "goals.0 .* cannot be reached"),
        ({"walls": [BLOCK], "start": [(10, 10), (60, 60)]}, "walls keep apart"),
        (LAYOUTS["t_maze"] | {"goals": [{"centre": (20, 20), "radius": 5}]}, "cannot be reached"),
        (
            {"goals": [{"centre": (9, 9), "radius": 5, "moves": [{"episode": 2, "to": (200, 9)}]}]},
            r"at \(200.0, 9.0\)",
        ),
        ({"goals": [{"centre": (9, 9)}]}, "either a radius or a size"),
        ({"goals": [{"centre": (9, 9), "raduis": 2}]}, "0.raduis"),
        ({"outline": [(0, 0), (150, 150), (150, 0), (0, 100)]}, "crosses itself"),
        ({"outline": [(0, 0), (75, 15), (150, 30)]}, "no area"),
        ({"outline": [(0, 0), (150, 0), (0, 150)], "size": (9, 9)}, "size is for a rectangle"),
        ({"step_length": (5, 400)}, "no room for a step"),
        ({"walls": [(0, 75), (90, 75)]}, "each wall is a list of points"),
        ({"step_length": (5, 4)}, "rising order"),
        ({"walls": [[(k / 10, 1 + k % 2) for k in range(600)]]}, "limit is 500"),
    ],
)
def test_an_impossible_arena_is_an_error(settings, message):
    with pytest.raises(SettingError, match=message):
        Arena(**settings)


@pytest.mark.parametrize("name", ["open_field", "t_maze", "serpentine"])
def test_arenas_fuse(name):
    assert_fused_equals_eager(Sarsa(PlaceCells(sigma=3.0)), arena(name), steps=15)


def test_the_arena_in_the_docs_runs_from_its_file(command, tmp_path):
    page = (pathlib.Path(__file__).parents[2] / "docs/arenas.md").read_text(encoding="utf-8")
    (tmp_path / "mine/env").mkdir(parents=True)
    (tmp_path / "mine/env/two_rooms.yaml").write_text(page.partition("```yaml")[2].partition("```")[0])
    small = ("seeds=2", "episodes=2", "figures=[navigation.paths]", "hydra.run.dir=run")
    status, _, errors = command("--config-dir", "mine", "env=two_rooms", *small)
    assert status == 0, errors
    assert pd.read_parquet(tmp_path / "run/trace.parquet").loc[0, ["x", "y"]].tolist() == [20, 20]


def test_the_water_maze_fuses():
    env = WaterMaze(moves=[{"episode": 1, "to": (0, 0)}])
    assert_fused_equals_eager(ActorCritic(PlaceCells(40, 30.0, 1.0, output="rates")), env)


def test_a_swim_follows_its_equations():
    with precision(torch.float64):
        env = populate(WaterMaze(), [3])
        position = complex(*env.reset().state[0].tolist())
        assert position in (95, 95j, -95, -95j)
        heading, bounces = -position / 95, 0
        for action in np.random.default_rng(0).integers(8, size=30).repeat(20):
            heading = 0.75 * heading + 0.25 * np.exp(1j * np.pi * action / 4)
            heading /= abs(heading)
            if abs(position + 3 * heading) <= 100:
                position += 3 * heading
            else:
                heading, bounces = -heading, bounces + 1
            outcome = env.step(torch.tensor([action]))
            assert complex(*outcome.observation.state[0].tolist()) == pytest.approx(position)
            assert outcome.terminated.item() == (abs(position - (35 + 35j)) <= 5)
    assert bounces > 0


def test_the_actor_critic_learns_the_water_maze():
    results = dopatorch.experiment("water_maze", "seeds=30", "engine=fused")
    blocks = results.table("latency").reshape(30, 10, 4).mean((0, 2))
    assert blocks[0] > 55
    assert (blocks[-2:] < 25).all()
    np.testing.assert_allclose(results.table("latency"), results.table("steps") / 10, rtol=1e-6)
    assert results.table("latency").max() == pytest.approx(120)


def test_fields_that_stop_at_walls_make_a_detour_easier():
    results = dopatorch.experiment("detour", "seeds=10", "episodes=80", "engine=fused")
    around, through = results.by_point(results.learners.final_steps.to_numpy())
    assert np.median(around) < 45 < 90 < np.median(through)
