"""The textbook's numbers, and the claim of each experiment."""

import numpy as np
import pytest
import torch

import dopatorch
from dopatorch.agents import Sarsa
from dopatorch.agents.policy_gradient import GradientActorCritic
from dopatorch.agents.prediction import TD
from dopatorch.analysis.survey import Survey, surveyed
from dopatorch.core import populate
from dopatorch.envs.chains import Lattice, RandomWalk19
from dopatorch.envs.maze import Maze
from dopatorch.envs.mountain_car import MountainCar
from dopatorch.nn.distributions import Logistic
from dopatorch.studies import finite, weights
from dopatorch.training.simulation import Simulation


def experiment(name, *overrides):
    return dopatorch.experiment(name, "engine=fused", "record.seeds=0", *overrides)


def means(results, column="steps", episodes=slice(None)):
    """For each grid point."""
    return results.by_point(results.table(column))[..., episodes].mean((1, 2))


def test_17_features_learn_sooner_than_100_states():
    results = experiment("coarse_coding")
    assert [results.learner(k).agent.features.size for k in (0, 50)] == [100, 17]
    table, discs = means(results, episodes=slice(5, 15))
    assert table > 120
    assert discs < 40
    assert means(results, episodes=slice(150, 200)).round().tolist() in (
        [20, 20],
        [20, 21],
        [21, 20],
        [21, 21],
    )


def test_td_and_monte_carlo_on_the_five_state_walk():
    results = experiment("random_walk", "seeds=1000")
    assert results.by_point(results.learners.value_error.to_numpy()).mean(1) == pytest.approx(
        [0.035, 0.093], abs=0.01
    )
    learnt = results.learner(0).agent.value.table[0, 1:6, 0].numpy()
    assert results.learners.value_error[0] == pytest.approx(
        np.sqrt(np.mean((learnt - np.arange(1, 6) / 6) ** 2))
    )


def test_one_step_td_on_the_19_state_walk():
    results = dopatorch.train(TD(alpha=0.8, gamma=1), RandomWalk19(), seeds=500, episodes=10, engine="fused")
    errors = [surveyed(stage, Survey.errors) for stage in results.retrace(0, range(1, 11), 500)]
    assert np.mean(errors) == pytest.approx(0.345, abs=0.015)
    assert (errors[-1] == surveyed(results, Survey.errors)).all()


def test_sarsa_earns_more_on_the_cliff_and_q_learning_finds_the_shortest_path():
    results = experiment("sarsa_vs_q")
    sarsa, expected, q_learning = means(results, "return", slice(100, None))
    assert (sarsa, q_learning) == pytest.approx((-27.5, -49.8), abs=2)
    assert expected > sarsa
    safe, _, shortest = results.by_point(results.learners.greedy_return.to_numpy())
    assert shortest == pytest.approx(-13)
    assert np.median(safe) == pytest.approx(-17)
    assert np.isinf(safe).mean() == pytest.approx(0.11, abs=0.09)  # three standard errors


def test_sarsa_in_the_wind():
    assert 170 * means(experiment("windy"))[0] == pytest.approx(8230, abs=200)


def test_maximisation_bias():
    results = experiment("maximisation_bias")
    assert means(results, "left", slice(20, 30)) == pytest.approx([0.93, 0.24], abs=0.03)
    assert means(results, "left", slice(280, 300)) == pytest.approx([0.12, 0.075], abs=0.03)


def test_mountain_car_with_tiles():
    results = experiment("mountain_car")
    assert means(results, episodes=slice(400, 500))[0] == pytest.approx(117, abs=8)
    assert finite.beside_optimal(results) is None


def test_baird_diverges_only_off_policy():
    results = experiment("baird", "seeds=200")
    off, on = results.by_point(results.learners.value_error.to_numpy())
    assert off.min() > 50 > 5 > on.max()
    dotted = weights.course(results).figure.axes[0].lines[1::2]
    assert [line.get_ydata()[-1] for line in dotted] == pytest.approx([114.43] * 6 + [6.85, 335.00], abs=0.01)


def test_the_users_maze_is_learnt_and_shown_beside_the_optimum(command, tmp_path):
    (tmp_path / "maze.txt").write_bytes("\ufeffS.#.\r\n..#. \r\n\r\n...G\r\n".encode())
    status, _, errors = command("experiment=maze", "env.file=maze.txt", "seeds=2", "hydra.run.dir=run")
    assert status == 0, errors
    assert "worth -5 from the start, and the optimum is -5" in (tmp_path / "run/report.html").read_text()
    status, _, errors = command("experiment=maze", "env.text=[S.x.G]")
    assert status != 0
    assert "line 1, column 3: unknown symbol 'x'" in errors


def test_the_figure_shows_the_world_as_it_ended_and_survives_unbounded_values():
    moved = Maze(text=["S..G", "...."], change_at=1, new_goal=(1, 0))
    figure, caption = finite.beside_optimal(dopatorch.train(Sarsa(gamma=1), moved, episodes=2))
    assert "the optimum is -1." in caption
    assert figure.axes[2].images[1].get_array().filled(0).tolist() == [[-1, -2, -3, -4], [0, -1, -2, -3]]
    endless = dopatorch.train(Sarsa(gamma=1), Maze(text="S.."), episodes=1)
    assert "optimum" not in finite.beside_optimal(endless).caption
    car = dopatorch.train(Sarsa(), MountainCar(), episodes=1, max_steps=2, engine="eager")
    assert finite.optimality(car) is finite.plot_value_error(endless) is weights.course(car) is None


def test_a_policy_with_one_preference_has_its_likelier_action_as_the_greedy_one():
    learner = populate(Simulation(GradientActorCritic(policy=Logistic()), Lattice(1, 3)), [0])
    learner.agent.actor.weight[0, :2, 0, 0] = torch.tensor([1.0, -1.0])
    assert Survey(learner).greedy()[0, :2].tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("name", "column", "episodes", "rising"),
    [
        ("dimensionality", "steps", slice(None), [0, 1, 2, 3, 4]),
        ("delayed_reward", "steps", slice(1, 6), [1, 0, 2]),
        ("delayed_reward", "steps", slice(1, 6), [1, 3, 2]),
        ("partial_observability", "steps", slice(-30, None), [0, 1]),
        ("tiling", "steps", slice(-100, None), [3, 1, 2, 0]),
        ("changing_world", "steps", slice(-30, None), [0, 1]),
        ("reward_structure", "steps", slice(10), [1, 0]),
        ("annealing", "regret", slice(-100, None), [2, 1, 0]),
        ("reversal", "regret", slice(50, 75), [2, 1, 0]),
    ],
)
@pytest.mark.slow
def test_each_problem_has_its_cost(name, column, episodes, rising):
    costs = means(experiment(name), column, episodes)[rising]
    assert (costs[1:] > 1.1 * costs[:-1]).all(), costs


@pytest.mark.slow
def test_place_cells_are_faster_but_can_diverge_and_more_so_with_q_learning():
    def outcome(name):
        learners = experiment(name).learners
        groups = learners.groupby(learners.learner // 100)
        return groups.learning_time.median().tolist(), groups.divergent.mean().tolist()

    times, divergent = outcome("fast_but_divergent")
    assert times[2] < times[0] / 4
    assert divergent == [0, 0, 0, pytest.approx(0.57, abs=0.2)]
    _, (sarsa, sarsa_straight, q_learning, q_learning_straight) = outcome("rat_sarsa_vs_q")
    assert sarsa == q_learning == 0
    assert q_learning_straight > sarsa_straight + 0.2
