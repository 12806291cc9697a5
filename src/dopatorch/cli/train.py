"""The default command: train, alone or as one job of a multirun, or resume."""

import dataclasses
import os
import re
import shlex
import sys
from pathlib import Path

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dopatorch.cli.directory import claim, fresh_run
from dopatorch.cli.hydra_app import composer, launch, parse, running_composer
from dopatorch.cli.resolve import key_of, resolve, tuned_config
from dopatorch.errors import SettingError
from dopatorch.files import replacing
from dopatorch.training.blueprint import CONFIG, Blueprint

FREE_ON_RESUME = ("episodes", "threads")


def main(arguments: list[str]) -> None:
    chosen = parse(arguments).config_name or "experiment" in map(key_of, arguments)
    if "env=gymnasium" in arguments and not chosen:
        place = arguments.index("env=gymnasium")  # the rat's place cells would fit none of its environments
        arguments = [*arguments[:place], "experiment=gymnasium", *arguments[place:]]
    arguments = [re.sub(r"^\+?(?=grid\.)", "++", each) for each in arguments]  # whether or not it is there
    flags = parse(arguments)
    given = {key_of(each): each.partition("=")[2] for each in flags.overrides}
    if flags.cfg == "job" and not flags.multirun:
        config, _ = tuned_config(composer(flags.config_name or "config", flags.directories), flags.overrides)
        print(
            yaml.safe_dump(
                {k: x for k, x in config.items() if k != "tuned"}, sort_keys=False, allow_unicode=True
            )
        )
    elif given.get("resume", "auto") not in ("auto", "null"):
        resume(given)
    else:
        launch(job, "config", arguments)


def job(config: DictConfig) -> float:
    """Returns the objective, for Hydra's sweepers."""
    hydra = HydraConfig.get()
    directory = Path(hydra.runtime.output_dir).resolve()
    requeued = "submitit_folder" in hydra.launcher and hydra.mode == RunMode.MULTIRUN
    again = (requeued or config.get("resume") == "auto") and (directory / CONFIG).exists()
    with (claim if again else fresh_run)(directory):
        blueprint = resolve(running_composer(hydra), hydra.overrides.task)
        blueprint.origin = hydra.runtime.cwd
        if hydra.mode == RunMode.MULTIRUN and blueprint.settings["threads"] is None:
            blueprint.settings["threads"] = _threads_per_worker(hydra.launcher)
        if again and Blueprint.read(directory).text() != blueprint.text():
            raise SettingError(f"{directory} holds a run with other settings; name a new directory")
        return _run(blueprint, directory, trusted=True, new=not again)


def _threads_per_worker(launcher: DictConfig) -> int | None:
    """joblib's workers share this machine's cores. Slurm gives each job its own."""
    if "n_jobs" not in launcher:
        return launcher.get("cpus_per_task") or (1 if "submitit_folder" in launcher else None)
    import joblib

    return max(1, joblib.cpu_count() // joblib.effective_n_jobs(launcher.n_jobs))


def resume(given: dict[str, str]) -> None:
    directory = Path(given.pop("resume").strip("'\"")).resolve()
    stored, trusted = Blueprint.read(directory), given.pop("trust", "").lower() == "true"
    before = {key_of(each): each.partition("=")[2] for each in stored.overrides}
    same = (
        before
        | {key: str(value) for key, value in stored.settings.items()}
        | {"experiment": stored.experiment}
    )
    for key, value in given.items():
        if key not in FREE_ON_RESUME and same.get(key) != value:
            raise SettingError(
                f"{key}={value} conflicts with the run's own settings; "
                "resume can change only episodes and threads"
            )
    changes = {key: yaml.safe_load(given[key]) for key in FREE_ON_RESUME if key in given}
    with claim(directory):
        _run(dataclasses.replace(stored, settings=stored.settings | changes), directory, trusted, new=False)


def _write_config(blueprint: Blueprint, directory: Path) -> None:
    with replacing(directory / CONFIG) as draft:
        draft.write_text(blueprint.text(), encoding="utf-8")


def _run(blueprint: Blueprint, directory: Path, trusted: bool, new: bool) -> float:
    if new:
        _write_config(
            blueprint, directory
        )  # before the slow imports, so that even an early kill can be resumed
    try:
        from dopatorch.cli.summary import closing_summary
        from dopatorch.training.job import Job

        work = Job(blueprint, directory, trusted)
        work.prepare()
    except Exception:
        if new:
            (directory / CONFIG).unlink()
        raise
    _write_config(blueprint, directory)
    try:
        evaluation = work.complete()
    except (SystemExit, KeyboardInterrupt):
        print(
            f"Stopped. To go on: dopatorch resume={shlex.quote(os.path.relpath(directory))}", file=sys.stderr
        )
        raise
    closing_summary(evaluation, directory)
    return evaluation.objective
