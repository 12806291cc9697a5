"""Starts a run as a Hydra job, or goes on with a stored one. Imports wait until its config is on disk."""

import contextlib
import dataclasses
import functools
import gc
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import CONFIG, MULTIRUN, SUMMARY, Blueprint
from dopatorch.experiments.compose import (
    Composer,
    as_typed,
    key_of,
    own_directories,
    running_composer,
    swept_keys,
)
from dopatorch.experiments.defaults import completed, defaults_of
from dopatorch.experiments.directory import claim, require_no_results
from dopatorch.experiments.order import Order
from dopatorch.experiments.paths import quoted, unquoted
from dopatorch.experiments.resolve import resolve
from dopatorch.experiments.slurm import was_requeued
from dopatorch.files import for_shell, write_text
from dopatorch.machine import available_cores

log = logging.getLogger(__name__)
SETTINGS_CLASS = "dopatorch.training.settings.Settings"
HYDRAS_OWN = re.compile(r"\$\{\s*(hydra|now)\b")
LENGTHS = ("episodes", "total_steps")
PLACES = ("threads", "device")
FREE_ON_RESUME = (*LENGTHS, *PLACES)


def given_values(overrides: list[str]) -> dict[str, str]:
    """The text that overrides give to each key."""
    return {key_of(each): unquoted(quoted(each).partition("=")[2]) for each in overrides}


def run_job(config: DictConfig, allow_changes: bool = False, command: Sequence[str] = ()) -> float:
    """Run one of Hydra's jobs, and return its objective. `command` has the overrides of the whole sweep."""
    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        gc.collect()  # cycles of references keep the last job's learners in memory
    with claim(Path(hydra.runtime.output_dir).resolve()):
        order = requested(config, running_composer(hydra), allow_changes, command)
        place(order)
        return _run(order)


def requested(config: DictConfig, compose: Composer, allow_changes: bool, command: Sequence[str]) -> Order:
    """What the job that Hydra is running asks for: a new run, or the one that its directory holds."""
    hydra = HydraConfig.get()
    directory = Path(hydra.runtime.output_dir).resolve()
    in_sweep = hydra.mode == RunMode.MULTIRUN
    requeued = was_requeued() or (in_sweep and "submitit_folder" in hydra.launcher)
    again = (requeued or config.get("resume") == "auto") and (directory / CONFIG).exists()
    blueprint: Blueprint = resolve(compose, _overrides(hydra))
    blueprint.origin = hydra.runtime.cwd
    if in_sweep:
        blueprint.swept = [*map(key_of, hydra.sweeper.get("params") or {}), *swept_keys(command)]
    if in_sweep and blueprint.settings["threads"] is None:
        blueprint.settings["threads"] = _threads_per_worker(hydra.launcher)
    if again:
        blueprint = _continued(directory, blueprint, shipped=not own_directories(hydra))
    return Order(blueprint, directory, new=not again, allow_changes=allow_changes, in_sweep=in_sweep)


def _overrides(hydra: Any) -> list[str]:
    """A job's overrides. A `${…}` must wait for the tuned values and the grid, unless it is Hydra's own."""
    resolved = hydra.overrides.task  # each as it is read
    return [resolved[k] if HYDRAS_OWN.search(typed) else typed for k, typed in enumerate(as_typed(resolved))]


def place(order: Order) -> None:
    """Store a new run's config in its claimed directory, so that even an early kill can be resumed."""
    if order.new:
        require_no_results(order.directory)
        write_text(order.directory / CONFIG, order.blueprint.text())


def _meaning(blueprint: Blueprint) -> dict[str, Any]:
    """What a blueprint asks for, as data, with the settings that an older release left to their defaults."""
    content = dataclasses.asdict(blueprint)
    for name in ("overrides", "swept", "origin", "release"):
        del content[name]
    content["variants"] = [completed(variant) for variant in content["variants"]]
    usual = defaults_of(SETTINGS_CLASS) | {"callbacks": None, "logger": None}
    content["settings"] = usual | content["settings"]
    content["settings"]["record"] = usual["record"] | content["settings"]["record"]
    content["axes"] = list(blueprint.settings["grid"])  # their order numbers the learners
    return content


def _continued(directory: Path, asked: Blueprint, shipped: bool) -> Blueprint:
    """The stored run, if it is the one asked for. `shipped` says that no config file is the user's."""
    stored = Blueprint.read(directory)
    stored.settings |= {key: asked.settings[key] for key in PLACES}
    ignored = dict.fromkeys((*PLACES, "resume"), "")
    commands = [given_values(each.overrides) | ignored for each in (stored, asked)]
    if commands[0] == commands[1] and stored.home() == asked.home():
        if _meaning(asked) == _meaning(stored):
            return stored
        if shipped and stored.release != asked.release:
            log.warning("Another release of dopatorch started this run, and it keeps that one's defaults.")
            return stored
    raise SettingError(
        f"{directory} holds a run with other settings; name a new directory, "
        f"or go on with the stored settings by resume={for_shell(directory)}"
    )


def _threads_per_worker(launcher: DictConfig) -> int | None:
    """joblib's workers share this machine's cores. Slurm gives each job its own."""
    if "n_jobs" not in launcher:
        return launcher.get("cpus_per_task") or (1 if "submitit_folder" in launcher else None)
    import joblib

    return max(1, available_cores() // joblib.effective_n_jobs(launcher.n_jobs))


def resume(given: dict[str, str], trusted: bool, allow_changes: bool) -> None:
    """Go on with the stored run or multirun that `given` names under "resume"."""
    directory = Path(given.pop("resume")).resolve()
    if (directory / MULTIRUN).exists() and not (directory / CONFIG).exists():
        _resume_sweep(directory, given, trusted, allow_changes)
    else:
        blueprint = _changed(directory, given)
        with claim(directory):
            _run(Order(blueprint, directory, new=False, trusted=trusted, allow_changes=allow_changes))


def _resume_sweep(directory: Path, given: dict[str, str], trusted: bool, allow_changes: bool) -> None:
    from dopatorch.experiments.batch import Batch
    from dopatorch.experiments.multirun import job_folders
    from dopatorch.experiments.terminal import merged_report

    order = functools.partial(Order, new=False, trusted=trusted, allow_changes=allow_changes, in_sweep=True)
    orders = {
        name: order(_changed(folder, given), folder)
        for name, folder in job_folders(directory).items()
        if given.keys() & LENGTHS or not (folder / SUMMARY).exists()
    }
    batch = Batch(orders)
    with advising(directory):
        batch.run()
    merged_report(directory, trusted)
    if failures := [each for each in batch.outcomes.values() if isinstance(each, Exception)]:
        raise failures[0]


def _changed(directory: Path, given: dict[str, str]) -> Blueprint:
    """A stored run's blueprint, with the settings that the command changes."""
    stored = Blueprint.read(directory)
    settings = {key: str(value) for key, value in stored.settings.items()}
    same = given_values(stored.overrides) | settings | {"experiment": stored.experiment}
    for key, value in given.items():
        if key not in FREE_ON_RESUME and same.get(key) != value:
            raise SettingError(
                f"{key}={value} conflicts with the run's own settings; "
                "resume can change only episodes or total_steps, threads and device"
            )
    stored.settings |= {key: yaml.safe_load(given[key]) for key in FREE_ON_RESUME if key in given}
    for key in given.keys() & LENGTHS:  # a merged report tells runs apart by overrides
        others = [each for each in stored.overrides if key_of(each) != key]
        stored.overrides = [*others, f"{key}={given[key]}"]
    if "device" not in given and stored.settings["device"] == "cuda" and not _has_gpu():
        log.warning("This run was on a GPU. There is none here, so it goes on on the CPU.")
        stored.settings["device"] = "cpu"
    return stored


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


@contextlib.contextmanager
def advising(directory: Path) -> Iterator[None]:
    """Say how to go on, if the block is stopped."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt):
        print(f"Stopped. To go on: dopatorch resume={for_shell(directory)}", file=sys.stderr)
        raise


def _run(order: Order) -> float:
    job = order.prepared()
    with advising(order.directory):
        evaluation = job.complete(order.draws)
    if order.draws:
        from dopatorch.experiments.terminal import closing_summary

        closing_summary(evaluation, order.directory)
    return evaluation.objective
