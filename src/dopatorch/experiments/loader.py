"""Hydra's config loader, which here composes once for each choice of options, and takes any grid."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override

from dopatorch.experiments import GROUPS
from dopatorch.training.grid import RANGE_KEYS, axes, is_range, lies_in

LATE = ("hydra.mode", "hydra.run.dir")
"""Hydra's own keys on which nothing in a composition depends."""


@functools.lru_cache(maxsize=4096)
def parsed(text: str) -> Override:
    """Hydra's reading of an override. The jobs of a multirun repeat most of theirs."""
    return OverridesParser.create().parse_overrides([text])[0]


class Loader(ConfigLoaderImpl):
    """Which files are merged depends only on the options, so values are set in a copy of their config."""

    def __init__(self, config_search_path: ConfigSearchPath) -> None:
        super().__init__(config_search_path)
        self._composed: dict[tuple, DictConfig] = {}
        self._groups: dict[tuple, bool] = {}

    def compose(self, name: str | None, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Returns a new config. Its `hydra` node is shared, and lists the overrides only after `record`."""
        self.validate_sweep_overrides_legal([parsed(each) for each in overrides], mode, from_shell=True)
        single = [each for each in overrides if not parsed(each).is_sweep_override()]
        paths = tuple(each for each in single if parsed(each).key_or_group == "hydra.searchpath")
        options = [each for each in single if self._is_option(name, paths, parsed(each))]
        base = self._merged(name, [*_first_options(single), *options], mode)
        config = copy.deepcopy(base, {id(base.hydra): base.hydra})
        for override in (parsed(each) for each in single if each not in options):
            if override.key_or_group.startswith("grid.") and OmegaConf.is_dict(config.get("grid")):
                _set_axis(config, override)
            else:
                self._apply_overrides_to_config([override], config)
        return config

    def _merged(self, name: str | None, options: list[str], mode: RunMode) -> DictConfig:
        key = (name, *options)
        try:
            if key not in self._composed:
                self._composed[key] = super()._load_configuration_impl(name, options, RunMode.RUN)
            return self._composed[key]
        except ConfigCompositionException:  # a multirun may leave a required option to its jobs
            return super()._load_configuration_impl(name, options, mode)

    def _is_option(self, name: str | None, paths: tuple[str, ...], override: Override) -> bool:
        """Whether an override picks from a config group, or is one of Hydra's own."""
        key = (name, paths, override.key_or_group)
        if key not in self._groups:
            repository: Any = self.repository
            if paths or name not in ("config", None):  # either may add to the search path
                _, repository = self._parse_overrides_and_create_caching_repo(name, list(paths))
            self._groups[key] = repository.group_exists(override.key_or_group)
        return override.is_hydra_override() or (self._groups[key] and not isinstance(override.value(), dict))

    def _load_configuration_impl(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        self.ensure_main_config_source_available()
        late = [each for each in overrides if parsed(each).key_or_group in LATE]
        config = copy.deepcopy(self.compose(config_name, [x for x in overrides if x not in late], run_mode))
        self._apply_overrides_to_config([parsed(each) for each in late], config)
        record(config.hydra, overrides)
        return config


def _first_options(overrides: Sequence[str]) -> list[str]:
    """The first option of each group in the grid whose settings are given, as the default may lack them."""
    values = {each.key_or_group: each.value() for each in map(parsed, overrides)}
    chosen = []
    for group in GROUPS:
        options = values.get(f"grid.{group}")
        is_set = group not in values and any(key.startswith(f"{group}.") for key in values)
        if is_set and options and isinstance(options, list):
            chosen.append(f"{group}={options[0]}")
    return chosen


def record(hydra: DictConfig, overrides: Sequence[str]) -> None:
    """Enter a job's overrides in its `hydra` node, as Hydra does."""
    task = [parsed(each) for each in overrides if not parsed(each).is_hydra_override()]
    hydra.overrides.hydra = [each for each in overrides if parsed(each).is_hydra_override()]
    hydra.overrides.task = [each.input_line for each in task]
    naming = hydra.job.config.override_dirname
    hydra.job.override_dirname = get_overrides_dirname(
        task, naming.exclude_keys, naming.item_sep, naming.kv_sep
    )


def _set_axis(config: DictConfig, override: Override) -> None:
    """The grid is kept by dotted keys, since in a tree `agent` could not be a list and hold `alpha` too."""
    grid = axes(OmegaConf.to_container(config.grid))  # type: ignore[arg-type]
    key = override.key_or_group.removeprefix("grid.")
    value = None if override.is_delete() else override.value()
    owner, _, last = key.rpartition(".")
    if last in RANGE_KEYS and is_range({last: value}) and not isinstance(grid.get(owner), list):
        key = owner
        value = {last: value}
    if value is None:
        gone = [key] if key in grid else [each for each in grid if lies_in(each, key)]
        if override.is_delete() and not gone:
            raise ConfigCompositionException(f"Could not delete from config. 'grid.{key}' does not exist.")
        grid = {each: values for each, values in grid.items() if each not in gone}
    for each, values in axes({key: value}).items():
        grid[each] = _merged(grid.get(each), values)
    with flag_override(config, "struct", False):
        config.grid = grid


def _merged(old: Any, new: Any) -> Any:
    """A range may be changed in part, as in `grid.agent.alpha.n=5`. New ends replace the old of any kind."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    has_ends = new.keys() - {"n", "integer"}
    return {key: x for key, x in old.items() if key in ("n", "integer") or not has_ends} | new
