"""Finds the weights that a blueprint's `init_from` stands for."""

from pathlib import Path

from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.training import checkpoint
from dopatorch.training.run import Run
from dopatorch.training.transfer import initial_weights


def initialise(run: Run, blueprint: Blueprint, checkpoints: Path | None = None) -> None:
    """Give a new run its first weights: its own copy, if its `checkpoints` hold one, or else the source's."""
    if run.settings.init_from is None:
        return
    if checkpoints and (checkpoints / checkpoint.INITIAL).exists():
        run.start_from(checkpoint.read(checkpoints / checkpoint.INITIAL)["groups"])
        return
    from dopatorch.experiments.multirun import open_directory  # a stored run is made by a job, as this is

    try:
        source = open_directory(blueprint.home() / Path(run.settings.init_from).expanduser(), trusted=False)
    except SettingError as error:
        raise SettingError(f"init_from: {error}") from None
    if len(source.jobs) > 1:
        raise SettingError(
            f"init_from names a multirun; name the folder of one job: {', '.join(source.jobs)}"
        )
    run.start_from(initial_weights(run, source.single()))
