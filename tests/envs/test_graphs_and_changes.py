"""Graphs, the revaluation tasks, and mazes that change after a number of steps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import TD, QLearning
from dopatorch.analysis import exact
from dopatorch.envs import FourRooms, Graph, ImageMaze, Maze, Revaluation
from dopatorch.errors import SettingError

ALL = {"seeds": "all", "episodes": "all"}
DOOR = Maze(text=["S.G", "..."], change_at_step=7, new_text=["S#G", "..."])


def first_values(model):
    return exact.action_values(model, exact.value_iteration(model, 1.0).values, 1.0)[0].tolist()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 7)), min_size=1, max_size=12))
def test_a_states_kth_edge_is_its_action_k(edges):
    model = Graph(edges, {edges[0][1]: 2.0}, start=edges[0][0]).model
    for node in range(len(model.start)):
        ends = [end for origin, end in edges if origin == node]
        assert model.terminal[node] == (not ends)
        assert model.successors[node, model.used[node], 0].tolist() == ends
        assert model.rewards[node, model.used[node], 0].tolist() == [2.0 * (x == edges[0][1]) for x in ends]


def test_an_uncertain_edge_is_followed_with_its_probabilities():
    env = Graph([(0, {1: 0.7, 2: 0.3}), (0, 2)], {1: 10.0})
    assert first_values(env.model) == pytest.approx([7, 0])
    steps = dopatorch.train(TD(), env, seeds=400, episodes=10, record=ALL, engine="eager").trace
    assert steps.groupby("action").reward.mean().tolist() == pytest.approx([7, 0], abs=0.4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": []}, "edges"),
        ({"edges": [(0, -1)]}, "edges"),
        ({"edges": [(0, {1: 0.5, 2: 0.4})]}, "state 0, action 0 has probabilities that sum to 0.9"),
        ({"edges": [(0, {})]}, "sum to 0"),
        ({"edges": [(0, 3_999_999)] * 5}, "too large"),
        ({"rewards": {9: 1.0}}, "rewards has state 9, to which no edge leads"),
        ({"start": [0, 3]}, "start has state 3, from which no edge leads"),
        ({"coordinates": [[0.0]]}, "each of the 6 states"),
        ({"continuing": True}, "an edge leads from every state"),
        ({"new_start": 1}, "together"),
        ({"change_at": 1, "change_at_step": 1, "new_start": 1}, "only one"),
    ],
)
def test_a_bad_graph_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Graph(**settings)


def test_a_graph_comes_from_the_command_line(command, tmp_path):
    graph = ["env=graph", "env.edges=[[0,{1:0.5,2:0.5}],[0,3]]", "env.rewards={1:2,2:2,3:2}"]
    status, _, errors = command(
        "experiment=maze", *graph, "figures=[]", "engine=eager", "episodes=2", "hydra.run.dir=run"
    )
    assert status == 0, errors
    results = dopatorch.load(tmp_path / "run")
    assert set(results.episodes["return"]) == {2}
    assert first_values(results.learner(0).env.model) == [2, 2]


@pytest.mark.parametrize(
    ("change", "after"), [("reward", [45, 30]), ("transition", [30, 15]), ("policy", [45, 30])]
)
def test_each_revaluation_reverses_the_first_choice_which_is_not_met_again(change, after):
    env = Revaluation(change, change_at=3)
    assert [first_values(model) for model in env.models] == [[15, 30], after]
    steps = dopatorch.train(TD(), env, seeds=1, episodes=8, record=ALL, engine="eager").trace
    assert steps.query("step == 0").state.tolist() == [0, 0, 0, 1, 2, 1, 2, 1]


def test_a_wall_comes_at_its_step_unless_the_learner_stands_there():
    results = dopatorch.train(TD(), DOOR, seeds=200, total_steps=30, record=ALL, engine="fused")
    waited = 0
    for learner, steps in results.trace.groupby("learner"):
        changed = False
        for t, (s, a, following) in enumerate(steps[["state", "action", "next_state"]].to_numpy()):
            changed |= t >= 7 and s != 1
            waited += t >= 7 and not changed
            assert following == DOOR.models[int(changed)].successors[s, a, 0]
        episodes = results.episodes[results.episodes.learner == learner]
        assert (episodes["return"] == -episodes.steps).all()
        assert not episodes.changed[episodes.steps.cumsum() <= 7].any()
    assert waited > 10
    ends = results.trace.groupby(["learner", "episode"]).next_state.last()
    assert set(ends[list(zip(results.episodes.learner, results.episodes.episode))]) == {2}
    assert results.episodes.changed.any()


def test_greedy_evaluation_does_not_bring_a_change_on():
    env = Maze(text=["SG"], step_reward=0.0, goal_reward=1.0, change_at_step=60, new_goal_reward=5.0)
    evaluation = {"every": 1, "episodes": 80}
    results = dopatorch.train(QLearning(), env, seeds=2, episodes=1, evaluation=evaluation, engine="eager")
    assert set(results.evaluations["return"]) == {1}


def test_a_change_beyond_the_budget_is_refused():
    with pytest.raises(SettingError, match="more than 7 steps"):
        dopatorch.train(TD(), DOOR, total_steps=7)


def test_a_continuing_maze_changes_too():
    env = Maze(
        text=["SG"], step_reward=0.0, goal_reward=1.0, continuing=True, change_at_step=5, new_goal_reward=3.0
    )
    steps = dopatorch.train(
        TD(odds=[0, 1, 0, 0]), env, seeds=1, episodes=2, max_steps=4, record=ALL, engine="eager"
    ).trace
    assert steps.reward.tolist() == [1] * 5 + [3] * 3


def test_four_rooms_and_an_image_change():
    rooms = FourRooms(change_at=1, new_goal=(0, 3))
    assert [exact.value_iteration(model, 1.0).values[0] for model in rooms.models] == [-20, -3]
    maze = ImageMaze(text=["S.G"], change_at_step=1, new_text=["SG."])
    before = maze.reset().state
    after = maze.step(maze.state * 0).observation.state
    assert np.array_equal(before.view(3, 3), [[1, 0, 0], [0, 0, 0], [0, 0, 1]])
    assert np.array_equal(after.view(3, 3), [[1, 0, 0], [0, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize("env", [Revaluation("transition", 2), DOOR.replace(bumps="illegal")])
def test_the_engines_agree(env):
    assert_fused_equals_eager(QLearning(), env)
