"""An experiment's `tuned` values, which go between an option's defaults and the command line."""

from collections.abc import Iterable, Iterator
from typing import Any

from omegaconf import OmegaConf

from dopatorch.errors import SettingError, Unknown
from dopatorch.experiments import CONF, GROUPS
from dopatorch.experiments.compose import Composer
from dopatorch.experiments.families import FAMILIES, family_of, nearest_kin, settings_of, shipped_target
from dopatorch.training.grid import lies_in

AGENTS = {"agent.learner": "agent@agent.learner", "agent": "agent"}
"""Where a config may hold an agent, innermost first, and the name under which Hydra chooses it."""


def leaves(config: dict[str, Any], prefix: str) -> Iterable[tuple[str, Any]]:
    """The values of a nested mapping by dotted key. A part that names its class is first given as {}."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            if "_target_" in value:  # another class, to which the default's settings do not apply
                yield f"{prefix}.{key}", {}
            yield from leaves(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", value


class Tuning:
    """Puts tuned values into a composed `config`, except where the command line has `given` one."""

    def __init__(self, compose: Composer, config: Any, given: set[str]) -> None:
        self.compose = compose
        self.config = config
        self.given = given - set(GROUPS)
        self.choices = config.hydra.runtime.choices
        # The parts whose class the command line names
        self.swapped = {key.removesuffix("._target_") for key in given if key.endswith("._target_")}
        self.tuned = self._checked(config.get("tuned") or OmegaConf.create())

    def apply(self) -> dict[str, str]:
        """Changes the config, and returns for each key that it sets the key under `tuned` of its value."""
        for key in sorted(self.swapped):
            self._set(key, self._only_given(key))
        kept = self.given | (self.swapped - AGENTS.keys())  # an agent of another class may be of the family
        sources = {}
        for path, entry, values in list(self._entries()):
            for key, value in leaves(values, path):
                if not any(lies_in(key, each) for each in kept):
                    self._set(key, self._only_given(key) if value == {} else value)
                    sources[key] = f"tuned.{entry}{key.removeprefix(path)}"
        return sources

    def _set(self, key: str, value: Any) -> None:
        OmegaConf.update(self.config, key, value, merge=False, force_add=True)

    def _is_given(self, key: str) -> bool:
        return any(lies_in(each, key) for each in self.given)

    def _only_given(self, key: str) -> dict[str, Any]:
        """The settings under `key` that the command line gave. The others belong to a class that is gone."""
        old = OmegaConf.select(self.config, key) or {}
        return {name: old[name] for name in old if self._is_given(f"{key}.{name}")}

    def _checked(self, node: Any) -> dict[str, dict[str, Any]]:
        tuned: Any = OmegaConf.to_container(node) if OmegaConf.is_config(node) else node
        shape = "tuned holds settings by group and option, as in +tuned.agent.sarsa.alpha=0.5"
        if not isinstance(tuned, dict):
            raise SettingError(shape)
        for group, options in tuned.items():
            if group not in GROUPS:
                raise Unknown("group under tuned", group, GROUPS)
            if not isinstance(options, dict) or not all(isinstance(x, dict | None) for x in options.values()):
                raise SettingError(shape)
            for option in options:
                self._require_option(group, option)
        return tuned

    def _require_option(self, group: str, option: str) -> None:
        if (CONF / group / f"{option}.yaml").is_file() or (group == "agent" and option in FAMILIES):
            return
        try:
            self.compose([f"{group}={option}"])  # it may be the user's own
        except Unknown as error:
            raise Unknown(f"option under tuned.{group}", option, error.valid) from None

    def _entries(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Each tuned part's key, its entry's key under `tuned`, and the values. Later ones win."""
        for group, options in self.tuned.items():
            if group != "agent" and (option := self.choices.get(group)) in options:
                yield group, f"{group}.{option}", options[option] or {}
        for path, choice in AGENTS.items():
            agent = OmegaConf.select(self.config, path)
            if self.tuned.get("agent") and OmegaConf.is_dict(agent) and "_target_" in agent:
                option = None if path in self.swapped else self.choices.get(choice)
                for entry, values in self._agent_entries(path, agent, option):
                    yield path, f"agent.{entry}", values

    def _agent_entries(
        self, path: str, agent: Any, option: str | None
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields the name and the values of each entry that applies to the agent at `path`.

        They are its family's, that of the shipped agent from which it descends, and its own option's.
        An agent with none of these gets the entry of the first relative that has one.
        """
        entries = self.tuned["agent"]
        shipped = agent._target_ == shipped_target(option)
        kin = option if shipped else nearest_kin(agent._target_)
        family = family_of(kin)
        names = [name for name in dict.fromkeys((family, kin, option)) if name in entries]
        if family and not names:
            names = [name for name in entries if self._family(name) == family][:1]
        for name in filter(None, names):
            values = entries[name] or {}
            if name != option and not (shipped and values.keys() <= agent.keys()):
                values = self._taken_by(agent._target_, name, values)
            if name != option and kin and not shipped:
                values = self._beside_own(path, agent, kin, values)
            yield name, values

    def _option(self, name: str) -> Any:
        """The config of an option of `agent`, or of a family's first member."""
        return self.compose([f"agent={FAMILIES.get(name, [name])[0]}", "++tuned=null"]).agent

    def _family(self, entry: str) -> str | None:
        ours = entry in FAMILIES or shipped_target(entry)
        return family_of(entry if ours else nearest_kin(self._option(entry)._target_))

    def _taken_by(self, target: str, entry: str, values: dict[str, Any]) -> dict[str, Any]:
        """The values that the class `target` takes. One that no class of the entry takes is refused."""
        members = [shipped_target(x) or self._option(x)._target_ for x in FAMILIES.get(entry, [entry])]
        taken = settings_of(target)
        known = taken.union(*map(settings_of, members))
        if unknown := values.keys() - known:
            raise Unknown(f"setting under tuned.agent.{entry}", min(unknown), known)
        return {name: value for name, value in values.items() if name in taken}

    def _beside_own(self, path: str, agent: Any, kin: str, values: dict[str, Any]) -> dict[str, Any]:
        """The values for a user's agent, without those for which its option differs from its kin's.

        A part that its option does not name is given the class that its kin uses.
        """
        usual = self._option(kin)
        fitting = {}
        for name, value in values.items():
            held = agent.get(name)
            if held is not None and held != usual.get(name) and not self._is_given(f"{path}.{name}"):
                continue
            if isinstance(value, dict) and "_target_" not in (held or ()) and usual.get(name):
                value = {"_target_": usual[name]._target_, **value}
            fitting[name] = value
        return fitting
