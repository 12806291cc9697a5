"""Each default is written once, in its constructor, and configs show it all the same."""

import inspect
from pathlib import Path

import pytest
import yaml

from dopatorch import agents, envs, nn
from dopatorch.core import Part
from dopatorch.errors import SettingError
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import instantiate, locate
from dopatorch.experiments.compose import composer
from dopatorch.experiments.defaults import completed, defaults_of
from dopatorch.experiments.resolve import resolve, tuned_config

FILES = {
    str(path.relative_to(CONF)): yaml.safe_load(path.read_bytes())
    for path in sorted(CONF.glob("**/*.yaml"))
    if path.parent.name != "experiment"
}
NAMING_A_CLASS = [name for name, config in FILES.items() if {"_target_", "_defaults_"} & config.keys()]


def repeated(config, defaults):
    """The keys of a config whose values are the defaults."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            own = defaults_of(value["_target_"]) if "_target_" in value else defaults.get(key) or {}
            yield from (f"{key}.{inner}" for inner in repeated(value, own))
        if key in defaults and key != "_target_" and completed(value) == defaults[key]:
            yield key


@pytest.mark.parametrize("name", NAMING_A_CLASS)
def test_no_option_repeats_a_default(name):
    config = FILES[name]
    defaults = defaults_of(config.get("_target_") or config["_defaults_"])
    assert not list(repeated(config, defaults))


def test_a_repeated_default_would_be_seen():
    config = {
        "alpha": 0.1,
        "gamma": 0.5,
        "value": {"initial": 0.0},
        "schedule": {"_target_": "dopatorch.nn.Schedule"},
    }
    found = repeated(config, defaults_of("dopatorch.agents.Sarsa"))
    assert list(found) == ["alpha", "value.initial", "schedule"]


def settings(part):
    if not isinstance(part, Part):
        return list(part) if isinstance(part, tuple) else part
    return type(part), {name: settings(value) for name, value in part.settings.items()}


@pytest.mark.parametrize("option", sorted({path.stem for path in CONF.glob("agent/*.yaml")} - {"novelty"}))
def test_an_agents_option_is_the_class_as_python_makes_it(option):
    config = tuned_config(composer("config"), ["experiment=cliff", "tuned=null", f"agent={option}"]).config
    chosen = config["agent"] | {group: config[group] for group in ("features", "policy") if group in config}
    kind = locate(chosen["_target_"])
    assert chosen.keys() - {"_target_"} == inspect.signature(kind.__init__).parameters.keys() - {"self"}
    parts = {
        name: instantiate(value) for name, value in FILES[f"agent/{option}.yaml"].items() if name == "drive"
    }
    assert settings(instantiate(chosen)) == settings(kind(**parts))


@pytest.mark.parametrize("package", [agents, envs, nn])
def test_the_defaults_of_every_class_can_be_stored(package):
    for name, kind in vars(package).items():
        if inspect.isclass(kind) and issubclass(kind, Part):
            defaults = defaults_of(f"{package.__name__}.{name}")
            assert yaml.safe_load(yaml.safe_dump(defaults)) == defaults


def variant(*overrides, files=None):
    for name, text in (files or {}).items():
        Path("my", name).parent.mkdir(parents=True, exist_ok=True)
        Path("my", name).write_text(text)
    compose = composer("config", [str(Path("my").absolute())] if files else [])
    (only,) = resolve(compose, ["experiment=cliff", *overrides]).variants
    return only


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_defaults_can_be_set_and_referred_to():
    agent = variant("policy.schedule.end=${agent.value.initial}", "agent.value.initial=0.25").agent
    assert agent["policy"]["schedule"]["end"] == 0.25
    assert variant("agent.lam=${policy.epsilon}").agent["lam"] == 0.1
    with pytest.raises(SettingError, match=r"did you mean 'policy\.schedule\.kind'"):
        variant("policy.schedule.knd=linear")


def test_a_class_that_the_command_names_is_stored_whole_and_needs_no_plus():
    for plus in ("", "+", "++"):
        value = variant("agent.value._target_=dopatorch.nn.MLP", f"{plus}agent.value.hidden=[4]").agent[
            "value"
        ]
        assert (value["hidden"], value["activation"]) == ([4], "tanh")
        assert "initial" not in value


def test_a_users_option_takes_its_classes_settings_with_or_without_a_plus():
    files = {"env/mine.yaml": "_target_: dopatorch.envs.RandomWalk\nstates: 7\n"}
    expected = {"_target_": "dopatorch.envs.RandomWalk", "states": 7, "left": -1, "right": 1.0}
    assert variant("env=mine", "env.left=-1", files=files).env == expected
    assert variant("env=mine", "+env.left=-1", files=files).env == expected
    with pytest.raises(SettingError, match="did you mean 'left'"):
        instantiate(variant("env=mine", "env.lfet=-1", files=files).env)


@pytest.mark.parametrize(
    "start",
    [
        "defaults: [sarsa, _self_]",
        "defaults: [/parts/action_value@_here_, _self_]\n_target_: dopatorch.agents.Sarsa",
    ],
)
def test_a_users_option_builds_on_ours(start):
    files = {"agent/mine.yaml": f"{start}\nvalue: {{initial: 2.0}}\n"}
    mine = variant("agent=mine", "agent.lam=0.5", files=files)
    assert mine.agent == variant("agent=sarsa", "agent.lam=0.5", "agent.value.initial=2.0").agent
