"""An experiment's values go to every agent of the same family."""

import pytest
import yaml

import dopatorch
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import instantiate
from dopatorch.experiments.compose import composer
from dopatorch.experiments.families import FAMILIES
from dopatorch.experiments.resolve import resolve, tuned_config

RULES = """
from dopatorch.agents import QLearning

class Same(QLearning):
    pass

class Narrow(QLearning):
    def __init__(self, features=None, policy=None, alpha=0.2, bonus=1.0):
        super().__init__(features, policy, alpha=alpha)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes config files of one's own, beside a module of rules."""
    (tmp_path / "family_rules.py").write_text(RULES)
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, config):
        path = tmp_path / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        header = "# @package _global_\n" if name.startswith("experiment") else ""
        path.write_text(header + yaml.safe_dump(config, sort_keys=False))
        return str(tmp_path)

    return write


def built(command, *directories):
    variants = resolve(composer("config", directories), f"experiment={command}".split()).variants
    return [instantiate(variant.agent) for variant in variants]


def rates(command, *directories):
    return [(x.settings["alpha"], x.settings["gamma"]) for x in built(command, *directories)]


def test_double_q_learning_beats_q_learning_on_the_cliff():
    episodes = dopatorch.experiment("cliff", "+grid.agent=[q_learning,double_q]").episodes
    means = episodes.query("episode >= 100").groupby("agent")["return"].mean()
    assert means["q_learning"] == pytest.approx(-49, abs=3)
    assert means["double_q"] == pytest.approx(-26, abs=3)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cliff agent=expected_sarsa", [(0.5, 1.0)]),
        ("cliff ++conditions={a:['agent=sarsa'],b:['agent=double_q']}", [(0.5, 1.0)] * 2),
        ("cliff agent=double_q agent.alpha=0.3", [(0.3, 1.0)]),
        ("cliff +grid.agent=[sarsa,double_q] +tuned.agent.double_q.alpha=0.2", [(0.5, 1.0), (0.2, 1.0)]),
        ("cliff +grid.agent=[dqn,actor_critic]", [(0.001, 0.99), (0.1, 0.95)]),
        ("neural_sarsa agent=q_learning", [(0.0488, 0.9048)]),
        ("td_lambda grid=null agent=monte_carlo", [(0.2, 1.0)]),  # which has no trace
        ("cliff agent._target_=dopatorch.agents.DoubleQ", [(0.5, 1.0)]),
    ],
)
def test_relatives_get_the_same_values(command, expected):
    assert rates(command) == expected


def test_the_learner_inside_another_agent_gets_them():
    (agent,) = built("cliff agent=novelty agent@agent.learner=sarsa")
    assert (type(agent.learner).__name__, agent.learner.settings["alpha"]) == ("Sarsa", 0.5)


def test_an_agent_that_is_tuned_itself_borrows_nothing(mine):
    tuned = {"sarsa": {"alpha": 0.2, "gamma": 0.5}, "q_learning": {"alpha": 0.3}}
    folder = mine("experiment/mine", {"tuned": {"agent": tuned}})
    found = rates("mine +grid.agent=[sarsa,q_learning,double_q]", folder)
    assert found == [(0.2, 0.5), (0.3, 0.95), (0.2, 0.5)]


def test_a_subclass_gets_those_that_it_takes(mine):
    (same,) = built("rat agent._target_=family_rules.Same")
    assert (same.settings["alpha"], same.value.normalise) == (0.7, True)
    (narrow,) = built("cliff agent=td agent._target_=family_rules.Narrow")
    assert narrow.settings["alpha"] == 0.5


def test_an_option_of_ones_own_keeps_what_it_sets_and_lends_what_is_tuned(mine):
    folder = mine("agent/slow", {"defaults": ["q_learning", "_self_"], "alpha": 0.01})
    assert rates("cliff +grid.agent=[slow,q_learning]", folder) == [(0.01, 1.0), (0.5, 1.0)]
    mine("experiment/mine", {"tuned": {"agent": {"slow": {"gamma": 0.5}}}})
    assert rates("mine +grid.agent=[slow,sarsa]", folder) == [(0.01, 0.5), (0.1, 0.5)]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in CONF.glob("experiment/*.yaml")))
def test_no_shipped_experiment_leaves_a_relative_untuned(name):
    compose = composer("config")
    entries = (tuned_config(compose, [f"experiment={name}"])[0]["tuned"] or {}).get("agent", {})
    for family, members in FAMILIES.items():
        tuned = [entries[each] for each in (family, *members) if each in entries]
        if not tuned:
            continue
        for option in set(members) - entries.keys():
            config = tuned_config(compose, [f"experiment={name}", f"agent={option}"])[0]["agent"]
            plain = {key: x for key, x in tuned[0].items() if key in config and not isinstance(x, dict)}
            assert plain == {key: config[key] for key in plain}
