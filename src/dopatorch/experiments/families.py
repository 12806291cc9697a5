"""Families of agents, whose members differ in their rule and agree in the meaning of their settings."""

import functools
import inspect
import os
import sys
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig

from dopatorch.errors import SettingError
from dopatorch.experiments import CONF

FAMILIES = {
    "action_value": (
        "q_learning",
        "sarsa",
        "expected_sarsa",
        "double_q",
        "sr_sarsa",
        "dyna_q",
        "prioritised_sweeping",
    ),
    "prediction": ("td", "monte_carlo", "successor_td"),
    "actor_and_critic": ("actor_critic", "gradient_actor_critic"),
    "policy_gradient": ("reinforce", "natural_gradient"),
    "least_squares": ("nac_lstd", "episodic_nac"),
    "correlation": ("iso", "ico", "iso3", "hebb"),
    "trial_level": ("rescorla_wagner", "adaptive_gain", "distributional_td"),
}
BASES = {
    "ActionValueAgent": "action_value",
    "Predictor": "prediction",
    "LeastSquaresNac": "least_squares",
    "Correlator": "correlation",
}
"""The families of the classes that are no option themselves."""


@functools.cache
def shipped_target(option: str | None) -> str | None:
    """The class that an option of `agent` names, if the option is a shipped one."""
    path = CONF / "agent" / f"{option}.yaml"
    return yaml.safe_load(path.read_bytes())["_target_"] if path.is_file() else None


def family_of(name: str | None) -> str | None:
    """The family of a shipped option. A family's own name stands for itself."""
    return next((family for family, members in FAMILIES.items() if name in (family, *members)), None)


def _class(target: str) -> Any:
    from dopatorch.experiments.assemble import locate  # `--cfg job` has no other need of training

    origin = HydraConfig.get().runtime.cwd if HydraConfig.initialized() else os.getcwd()
    if origin not in sys.path:
        sys.path.append(origin)
    return locate(target)


def settings_of(target: str) -> set[str]:
    """Returns the names that the constructor of the class with this dotted name takes."""
    return set(inspect.signature(_class(target).__init__).parameters) - {"self"}


def nearest_kin(target: str) -> str | None:
    """The shipped option, or else the family, from which the class with this dotted name descends."""
    stems = [path.stem for path in CONF.glob("agent/*.yaml")]
    options = {str(shipped_target(stem)).rpartition(".")[2]: stem for stem in stems} | BASES
    try:
        ancestors = getattr(_class(target), "__mro__", ())
    except SettingError:  # building the agent will say that it cannot be found
        return None
    ours = [each.__name__ for each in ancestors if each.__module__.startswith("dopatorch.")]
    return next((options[name] for name in ours if name in options), None)
