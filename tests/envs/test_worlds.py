"""The user's own mazes and MDPs, and the dynamics of the shipped tasks."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import QLearning, Sarsa
from dopatorch.agents.prediction import TD
from dopatorch.analysis import exact
from dopatorch.core import populate
from dopatorch.core.population import precision
from dopatorch.engine.fingerprint import describe
from dopatorch.envs import maps
from dopatorch.envs.arrays import ArrayMDP
from dopatorch.envs.bandits import Bandit, ReversalBandit
from dopatorch.envs.chains import Baird, Lattice, MaximisationBias, RandomWalk, RandomWalk19
from dopatorch.envs.grids import Cliff, Gridworld5x5, Gridworld687, Windy
from dopatorch.envs.maze import FourRooms, Maze
from dopatorch.envs.mountain_car import MountainCar
from dopatorch.errors import SettingError

CLEAN = "S.#.\n..#.\n...G\n"
SWITCH = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]


def maze_file(tmp_path, content):
    path = tmp_path / "maze.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", " \t\n"),
        "\n \n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.rstrip(),
        CLEAN.lower(),
        "  S.#.\n  ..#.\n  ...G",
        *("\n".join(map(separator.join, CLEAN.split())) for separator in (" ", ",", ";", "\t", ", ")),
        "S,.,#,.\n,,,\n.,.,#,.\n.,.,.,G",
    ],
)
def test_a_map_as_people_save_it_reads_like_the_clean_one(saved, tmp_path):
    assert describe(Maze(maze_file(tmp_path, saved)).model) == describe(Maze(text=CLEAN.split()).model)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("\nS..\n.x.\n..G", "maze.txt, line 3, column 2: unknown symbol 'x'"),
        ("My maze\nS.G", "line 1, column 1: unknown symbol 'M'"),
        ("#####\n#S G#\n#####", "line 2, column 3: unknown symbol ' '"),
        ("S,,G\n.,.,.", "line 1, column 2: unknown symbol ','"),
        ("S  G", "line 1, column 2: unknown symbol ' '"),
        ("...\n..G", "maze.txt has no start"),
        ("S#.\n.#G", "no start leads to the goal in row 2, column 3"),
        ("S#S\n.#G", "no goal can be reached from the start in row 1, column 1"),
        ("S..\n\n.G", "line 3: it has 2 cells, and line 1 has 3"),
        (" \n", "maze.txt is empty"),
        ("S.G".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_map_is_refused_with_the_place(saved, message, tmp_path):
    with pytest.raises(SettingError, match=message):
        Maze(maze_file(tmp_path, saved))


def test_a_map_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "MOST_CELLS", 11)
    with pytest.raises(SettingError, match="the limit is 11 cells"):
        Maze(maze_file(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"file": "nowhere.txt"}, "cannot read the map nowhere.txt"),
        ({"veer": 0.6, "stall": 0.6}, "more than 1"),
        ({"change_at": 5}, "together"),
        ({"new_goal": (0, 1)}, "together"),
        ({"change_at": 5, "new_goal": (0, 3)}, "not on the floor"),
        ({"change_at": 5, "new_text": "SG"}, "first one's size"),
        ({"legend": {"W": {"rewrad": 1}}}, "rewrad"),
        ({"legend": {"WW": {}}}, "at most 1"),
    ],
)
def test_bad_maze_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Maze(**settings)


@given(st.lists(st.text("..#", min_size=5, max_size=5), min_size=3, max_size=3))
def test_optimal_values_are_the_distances_of_a_breadth_first_search(middle):
    rows, distance, queue = ["S....", *middle, "....G"], {(4, 4): 0}, [(4, 4)]
    for r, c in queue:
        for cell in ((r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)):
            if min(cell) >= 0 and max(cell) < 5 and rows[cell[0]][cell[1]] != "#" and cell not in distance:
                distance[cell] = distance[r, c] + 1
                queue.append(cell)
    if (0, 0) not in distance:
        with pytest.raises(SettingError, match="no start leads"):
            Maze(text=rows)
    else:
        assert exact.value_iteration(Maze(text=rows, bumps="illegal").model, 1).values[0] == -distance[0, 0]


def test_a_legend_can_draw_the_cliff():
    cliff = Maze(
        text=["." * 12] * 3 + ["S" + "C" * 10 + "G"], legend={"C": {"reward": -100, "restart": True}}
    )
    assert (cliff.model.successors == Cliff().model.successors).all()
    assert (cliff.model.successors[25, 2, 0], cliff.model.rewards[25, 2, 0]) == (36, -100)


def test_scent_pays_the_rise_in_odour_and_walls_can_be_all_that_is_sensed():
    model = Maze(text="S..G", step_reward=0, scent=2, scent_range=1, senses="walls").model
    assert model.rewards[1, 1, 0] == pytest.approx(2 * (math.exp(-1) - math.exp(-2)))
    assert model.percepts.tolist() == [13, 5, 5, 7]


def test_illegal_bumps_never_happen():
    trace = dopatorch.train(
        Sarsa(), Maze(bumps="illegal"), episodes=5, record={"seeds": 1}, engine="fused"
    ).trace
    assert len(trace) > 80
    assert (trace.state != trace.next_state).all()


def test_a_goal_moves_at_its_episode_and_that_can_be_swept():
    env = Maze(text="..S.G", change_at=2, new_goal=(0, 0))
    results = dopatorch.train(
        TD(), env, episodes=5, grid={"env.change_at": [2, 4]}, record={"seeds": 1}, engine="fused"
    )
    ends = results.trace.groupby(["learner", "episode"]).next_state.last()
    assert ends.tolist() == [4, 4, 0, 0, 0, 4, 4, 4, 4, 0]
    assert len(results.run.cohorts) == 1


def test_a_continuing_maze_goes_back_to_the_start():
    model = Maze(text="S.G", step_reward=0, goal_reward=1, continuing=True).model
    assert exact.value_iteration(model, 0.5).values[0] == pytest.approx(0.5 / (1 - 0.25))


def test_an_mdp_from_a_file_equals_one_from_lists(tmp_path):
    np.savez(tmp_path / "mdp.npz", transitions=SWITCH, rewards=[[1, 0], [2, 0]], start=1)
    model = ArrayMDP(file=tmp_path / "mdp.npz").model
    assert describe(model) == describe(ArrayMDP(SWITCH, [[1, 0], [2, 0]], start=[0, 1]).model)
    assert exact.value_iteration(model, 0.9).values == pytest.approx([18, 20])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"transitions": [[[1, 0], [0, 1]], [[0.5, 0.4], [1, 0]]]},
            "state 1, action 0 .* sum to 0.9, not to 1",
        ),
        ({"transitions": [[[1, 0], [-1, 2]], [[0, 1], [1, 0]]]}, "state 0, action 1 has a negative"),
        ({"transitions": [[[1, 0], [np.nan, 1]], [[0, 1], [1, 0]]]}, "state 0, action 1 .* sum to nan"),
        ({"transitions": np.ones((3, 2, 2))}, r"must be \(states, actions, states\)"),
        ({"transitions": [[[1, 0], [1]]]}, "rows of equal length"),
        ({"rewards": [1, 2]}, r"rewards has shape \(2,\)"),
        ({"rewards": None}, "rewards is missing"),
        ({"terminal": [2]}, "the states are 0 to 1"),
        ({"start": [0.5, 0.4]}, "start probabilities"),
        ({"terminal": [1], "continuing": True}, "no terminal state"),
        ({"file": __file__}, "not an archive"),
    ],
)
def test_bad_arrays_are_refused_with_the_place(settings, message):
    with pytest.raises(SettingError, match=message):
        ArrayMDP(**{"transitions": SWITCH, "rewards": np.zeros((2, 2))} | settings)


def test_outcomes_are_drawn_with_the_models_probabilities():
    env = populate(Gridworld687(), range(20_000))
    env.state.fill_(6)
    shares = env.step(torch.ones_like(env.state)).observation.state.bincount() / 20_000
    assert shares[[7, 1, 11, 6]].tolist() == pytest.approx([0.8, 0.05, 0.05, 0.1], abs=0.01)


def test_mountain_car_takes_124_steps_when_pushed_along_its_motion():
    with precision(torch.float64):
        car, steps = populate(MountainCar((-0.5, -0.5)), [0]), 1
        car.reset()
        while not car.step(2 * (car.velocity >= 0)).terminated:
            steps += 1
    assert steps == 124


def test_the_left_wall_stops_the_car():
    car = populate(MountainCar(), [0])
    car.position.fill_(-1.19)
    car.velocity.fill_(-0.05)
    assert car.step(torch.tensor([0])).observation.state[0].tolist() == pytest.approx([-1.2, 0])


def test_bandits_pay_their_means_and_reverse_on_time():
    results = dopatorch.train(
        TD(odds=[1, 0]), ReversalBandit((0.9, 0.3), 3), seeds=4000, episodes=7, engine="fused"
    )
    assert results.table("return").mean(0) == pytest.approx([0.9] * 3 + [0.3] * 3 + [0.9], abs=0.03)
    assert results.table("regret")[0] == pytest.approx([0] * 3 + [0.6] * 3 + [0])
    arms = populate(Bandit(drift=0.5), range(5000))
    before = arms.means.clone()
    noise = arms.step(torch.zeros_like(arms.action)).reward - before[:, 0]
    assert [x.std().item() for x in (before, noise, arms.means - before)] == pytest.approx(
        [1, 1, 0.5], abs=0.03
    )


EVERYTHING = Maze(bumps="illegal", veer=0.2, senses="walls", scent=1, change_at=1, new_goal=(0, 1))
QUICK = [
    EVERYTHING,
    MaximisationBias(),
    MountainCar(),
    Bandit(drift=0.1),
    ReversalBandit(reverse_every=2),
    Baird(),
]
ALIKE = [Windy(), Gridworld5x5(), Gridworld687(), FourRooms(), RandomWalk(), RandomWalk19(), Lattice(3)]


@pytest.mark.parametrize(
    "env",
    [*QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in [*ALIKE, ArrayMDP(SWITCH, np.eye(2))])],
    ids=lambda env: type(env).__name__,
)
def test_a_task_fuses(env):
    assert_fused_equals_eager(QLearning(), env)


def test_a_bandit_refuses_a_number_of_arms_that_it_would_ignore():
    with pytest.raises(SettingError, match="arms=3 does not agree"):
        Bandit(3, means=[0, 1])
