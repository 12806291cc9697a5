"""Starts a run as a Hydra job, or goes on with a stored one. Imports wait until its config is on disk."""

import dataclasses
import gc
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import CONFIG, Blueprint
from dopatorch.experiments.compose import key_of, own_directories, running_composer, swept_keys
from dopatorch.experiments.directory import claim, fresh_run
from dopatorch.experiments.paths import quoted, unquoted
from dopatorch.experiments.resolve import Request, resolve
from dopatorch.experiments.slurm import was_requeued
from dopatorch.files import for_shell, write_text
from dopatorch.machine import available_cores

log = logging.getLogger(__name__)
FREE_ON_RESUME = ("episodes", "threads", "device")


def given_values(overrides: list[str]) -> dict[str, str]:
    """The text that overrides give to each key."""
    return {key_of(each): unquoted(quoted(each).partition("=")[2]) for each in overrides}


def run_job(config: DictConfig, allow_changes: bool = False, command: Sequence[str] = ()) -> float:
    """Run one of Hydra's jobs, and return its objective. `command` has the overrides of the whole sweep."""
    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        gc.collect()  # cycles of references keep the last job's learners in memory
    directory = Path(hydra.runtime.output_dir).resolve()
    requeued = was_requeued() or ("submitit_folder" in hydra.launcher and hydra.mode == RunMode.MULTIRUN)
    again = (requeued or config.get("resume") == "auto") and (directory / CONFIG).exists()
    with (claim if again else fresh_run)(directory):
        blueprint: Blueprint = resolve(running_composer(hydra), hydra.overrides.task)
        blueprint.origin = hydra.runtime.cwd
        if hydra.mode == RunMode.MULTIRUN:
            blueprint.swept = [*map(key_of, hydra.sweeper.get("params") or {}), *swept_keys(command)]
        if hydra.mode == RunMode.MULTIRUN and blueprint.settings["threads"] is None:
            blueprint.settings["threads"] = _threads_per_worker(hydra.launcher)
        if again:
            blueprint = _continued(directory, blueprint, shipped=not own_directories(hydra))
        return _run(blueprint, directory, trusted=True, new=not again, allow_changes=allow_changes)


def _continued(directory: Path, asked: Blueprint, shipped: bool) -> Blueprint:
    """The stored run, if it is the one asked for. `shipped` says that no config file is the user's."""
    stored = Blueprint.read(directory)
    stored.settings |= {key: asked.settings[key] for key in ("threads", "device")}
    ignored = dict.fromkeys(("threads", "device", "resume"), "")
    commands = [given_values(each.overrides) | ignored for each in (stored, asked)]
    if commands[0] == commands[1] and stored.home() == asked.home():
        incidental = {name: getattr(stored, name) for name in ("overrides", "swept", "origin", "release")}
        if dataclasses.replace(asked, **incidental).text() == stored.text():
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
    """Go on with the stored run that `given` names under "resume"."""
    directory = Path(given.pop("resume")).resolve()
    stored = Blueprint.read(directory)
    settings = {key: str(value) for key, value in stored.settings.items()}
    same = given_values(stored.overrides) | settings | {"experiment": stored.experiment}
    for key, value in given.items():
        if key not in FREE_ON_RESUME and same.get(key) != value:
            raise SettingError(
                f"{key}={value} conflicts with the run's own settings; "
                "resume can change only episodes, threads and device"
            )
    stored.settings |= {key: yaml.safe_load(given[key]) for key in FREE_ON_RESUME if key in given}
    if "episodes" in given:  # a merged report tells runs apart by their overrides
        others = [each for each in stored.overrides if key_of(each) != "episodes"]
        stored.overrides = [*others, f"episodes={given['episodes']}"]
    if "device" not in given and stored.settings["device"] == "cuda" and not _has_gpu():
        log.warning("This run was on a GPU. There is none here, so it goes on on the CPU.")
        stored.settings["device"] = "cpu"
    with claim(directory):
        _run(stored, directory, trusted, new=False, allow_changes=allow_changes)


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _run(blueprint: Blueprint, directory: Path, trusted: bool, new: bool, allow_changes: bool) -> float:
    if new:  # before the slow imports, so that even an early kill can be resumed
        write_text(directory / CONFIG, blueprint.text())
    try:
        from dopatorch.experiments.effects import check_run
        from dopatorch.experiments.job import Job
        from dopatorch.experiments.terminal import closing_summary

        work = Job(blueprint, directory, trusted)
        if new and HydraConfig.get().mode == RunMode.RUN:  # a multirun is judged as a whole
            check_run(cast(Request, blueprint), work.run)
        work.prepare(allow_changes)
    except Exception:
        if new:
            (directory / CONFIG).unlink()
        raise
    if Blueprint.read(directory).text() != blueprint.text():
        write_text(directory / CONFIG, blueprint.text())
    try:
        evaluation = work.complete()
    except (SystemExit, KeyboardInterrupt):
        print(f"Stopped. To go on: dopatorch resume={for_shell(directory)}", file=sys.stderr)
        raise
    closing_summary(evaluation, directory)
    return evaluation.objective
