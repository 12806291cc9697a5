"""Grids over options together with their settings. Each point is compared with a run of its own."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import dopatorch
from dopatorch.agents import QLearning, Reinforce, Sarsa
from dopatorch.envs import Cliff
from dopatorch.errors import SettingError
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve
from dopatorch.nn import EpsilonGreedy, Gibbs
from dopatorch.training.grid import point_label

SMALL = ("seeds=2", "episodes=4", "max_steps=60")
AGENTS = "+grid.agent=[sarsa,q_learning]"
ALPHAS = "+grid.agent.alpha=[0.1,0.3]"
DECAYS = "+grid.agent.decay=[0.9,1]"
COMPOSE = composer("config")


def labels(*overrides, compose=COMPOSE):
    run = assemble(resolve(compose, ["experiment=cliff", *SMALL, *overrides]))
    return [point_label(point) for point in run.points]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            (AGENTS, ALPHAS),
            "sarsa, alpha=0.1; sarsa, alpha=0.3; q_learning, alpha=0.1; q_learning, alpha=0.3",
        ),
        (
            (ALPHAS, AGENTS),
            "alpha=0.1, sarsa; alpha=0.1, q_learning; alpha=0.3, sarsa; alpha=0.3, q_learning",
        ),
        (("+grid.agent=[sarsa,reinforce]", DECAYS), "sarsa, decay=0.9; sarsa, decay=1; reinforce"),
        (
            ("+grid.policy.epsilon=[0.2]", "+grid.policy=[gibbs,epsilon_greedy]", "+grid.policy.beta=[1,2]"),
            "gibbs, beta=1; gibbs, beta=2; epsilon=0.2, epsilon_greedy",
        ),
        (
            ("+grid.agent=[sarsa]", "+grid.agent.alpha={log:[0.1,1],n:9}", "grid.agent.alpha.n=2"),
            "sarsa, alpha=0.1; sarsa, alpha=1",
        ),
        ((AGENTS, ALPHAS, "~grid.agent"), "alpha=0.1; alpha=0.3"),
        (
            ("+grid.policy=[gibbs]", "policy.beta=2"),
            "gibbs",
        ),
        (("+grid.env=[cliff,windy]", "+grid.features=[table]"), "cliff, table; windy, table"),
    ],
)
def test_the_points_of_a_grid(overrides, expected):
    assert labels(*overrides) == expected.split("; ")


def test_a_key_that_no_option_has_is_refused():
    with pytest.raises(SettingError, match=r"unknown grid key 'agent\.alpah'; did you mean 'agent\.alpha'"):
        labels(AGENTS, "+grid.agent.alpah=[0.1]")


def test_an_experiments_grid_and_the_commands_combine(tmp_path):
    (tmp_path / "experiment").mkdir()
    config = {"grid": {"agent": ["sarsa", "double_q"], "agent.gamma": [0.5]}}
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\n" + yaml.safe_dump(config))
    compose = composer("config", [str(tmp_path)])
    assert labels("experiment=mine", "+grid.agent.gamma=[1]", "+grid.agent.alpha=[0.2]", compose=compose) == [
        "sarsa, gamma=1, alpha=0.2",
        "double_q, gamma=1, alpha=0.2",
    ]
    assert labels("experiment=mine", "agent=sarsa", "+grid.agent.gamma=[1]", compose=compose) == ["gamma=1"]


def test_an_agent_without_a_policy_is_run_once():
    overrides = [
        "experiment=cliff",
        "+grid.agent=[sarsa,rescorla_wagner]",
        "+grid.policy=[gibbs,epsilon_greedy]",
    ]
    assert [list(each.when.values()) for each in resolve(COMPOSE, overrides).variants] == [
        ["sarsa", "gibbs"],
        ["sarsa", "epsilon_greedy"],
        ["rescorla_wagner"],
    ]


@pytest.mark.slow
def test_each_point_of_the_commands_grid_is_the_run_of_its_values(command):
    grid = (DECAYS, "+grid.agent=[sarsa,reinforce]", "+grid.policy=[gibbs]")
    status, _, errors = command("experiment=cliff", *SMALL, *grid, "hydra.run.dir=run")
    assert status == 0, errors
    results = dopatorch.load("run")
    assert len(results.grid) == len(results.ranking) == 3
    for number, point in enumerate(results.grid):
        values = [f"{key}={value}" for key, value in point.items() if pd.notna(value)]
        alone = dopatorch.experiment("cliff", *SMALL, *values)
        assert (results.table("return", number) == alone.table("return")).all()
    assert command("resume=run", "episodes=5")[0] == 0
    assert "nan" not in " ".join(path.name for path in Path("run/tensorboard").iterdir())


def test_python_takes_agents_and_parts_with_their_settings():
    small = {"seeds": 2, "episodes": 4, "max_steps": 60}
    grid = {
        "agent.decay": [0.1, 0.9],
        "agent": [QLearning(), Reinforce()],
        "policy": [Gibbs()],
        "policy.beta": [3.0],
    }
    results = dopatorch.train(Sarsa(policy=EpsilonGreedy()), Cliff(), grid=grid, **small)
    policy = Gibbs(beta=3.0)
    agents = [
        QLearning(policy=policy, decay=0.1),
        Reinforce(policy=policy),
        QLearning(policy=policy, decay=0.9),
    ]
    assert len(results.grid) == len(agents)
    for number, agent in enumerate(agents):
        assert (
            results.table("return", number) == dopatorch.train(agent, Cliff(), **small).table("return")
        ).all()


@pytest.mark.slow
def test_a_grid_of_agents_from_python_is_saved_and_opens_again(tmp_path):
    grid = {"agent": [Sarsa(), Reinforce()], "agent.decay": [0.1, 0.9]}
    results = dopatorch.train(Sarsa(), Cliff(), grid=grid, seeds=2, episodes=4, max_steps=60)
    results.save(tmp_path / "run")
    loaded = dopatorch.load(tmp_path / "run")
    assert [type(loaded.learner(k).agent) for k in (0, 2, 4)] == [Sarsa, Sarsa, Reinforce]


def test_a_whole_grid_can_be_removed():
    assert resolve(COMPOSE, ["experiment=two_step", "~grid"]).settings["grid"] == {}


@pytest.mark.parametrize("key", ["seeds", "record", "measures", "objective", "agent", "env"])
def test_a_key_that_every_run_needs_cannot_be_removed(key):
    with pytest.raises(SettingError, match=key):
        resolve(COMPOSE, ["experiment=cliff", f"~{key}"])
