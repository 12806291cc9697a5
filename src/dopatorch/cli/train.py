"""The default command: train, alone or as one job of a multirun, or resume."""

import gc
import os
import re
import shlex
import sys
from pathlib import Path

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dopatorch.cli import CONF
from dopatorch.cli.directory import claim, fresh_run
from dopatorch.cli.hydra_app import composer, launch, parse, running_composer
from dopatorch.cli.resolve import key_of, resolve, tuned_config
from dopatorch.errors import SettingError
from dopatorch.files import write_text
from dopatorch.training.blueprint import CONFIG, Blueprint

FREE_ON_RESUME = ("episodes", "threads")


def _with_implied_experiment(arguments: list[str]) -> list[str]:
    if parse(arguments).config_name or "experiment" in map(key_of, arguments):
        return arguments
    implied = yaml.safe_load((CONF / "implied.yaml").read_bytes())
    return [f"experiment={implied[each]}" for each in arguments if each in implied][:1] + arguments


def _values(overrides: list[str]) -> dict[str, str]:
    return {key_of(each): each.partition("=")[2] for each in overrides}


def main(arguments: list[str]) -> None:
    # A grid key may be set whether or not the experiment has it.
    arguments = [re.sub(r"^\+?(?=grid\.)", "++", each) for each in _with_implied_experiment(arguments)]
    flags = parse(arguments)
    given = _values(flags.overrides)
    if flags.cfg and flags.multirun:
        raise SettingError("--cfg shows the settings of one job, so it does not go with --multirun")
    if flags.cfg == "job":
        config, _ = tuned_config(composer(flags.config_name or "config", flags.directories), flags.overrides)
        config.pop("tuned", None)
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    elif given.get("resume", "auto") not in ("auto", "null"):
        resume(given)
    else:
        launch(job, "config", arguments)


def job(config: DictConfig) -> float:
    """Returns the objective, for Hydra's sweepers."""
    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        gc.collect()  # cycles of references keep the last job's learners in memory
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
    settings = {key: str(value) for key, value in stored.settings.items()}
    same = _values(stored.overrides) | settings | {"experiment": stored.experiment}
    for key, value in given.items():
        if key not in FREE_ON_RESUME and same.get(key) != value:
            raise SettingError(
                f"{key}={value} conflicts with the run's own settings; "
                "resume can change only episodes and threads"
            )
    stored.settings |= {key: yaml.safe_load(given[key]) for key in FREE_ON_RESUME if key in given}
    if "episodes" in given:  # a merged report tells runs apart by their overrides
        others = [each for each in stored.overrides if key_of(each) != "episodes"]
        stored.overrides = [*others, f"episodes={given['episodes']}"]
    with claim(directory):
        _run(stored, directory, trusted, new=False)


def _run(blueprint: Blueprint, directory: Path, trusted: bool, new: bool) -> float:
    if new:  # before the slow imports, so that even an early kill can be resumed
        write_text(directory / CONFIG, blueprint.text())
    try:
        from dopatorch.cli.summary import closing_summary
        from dopatorch.training.job import Job

        work = Job(blueprint, directory, trusted)
        work.prepare()
    except Exception:
        if new:
            (directory / CONFIG).unlink()
        raise
    write_text(directory / CONFIG, blueprint.text())
    try:
        evaluation = work.complete()
    except (SystemExit, KeyboardInterrupt):
        print(
            f"Stopped. To go on: dopatorch resume={shlex.quote(os.path.relpath(directory))}", file=sys.stderr
        )
        raise
    closing_summary(evaluation, directory)
    return evaluation.objective
