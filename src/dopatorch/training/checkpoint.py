"""Checkpoints: tensors and plain containers only, written whole or not at all."""

import contextlib
import hashlib
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dopatorch.core.part import learner_tensors, shared_tensors
from dopatorch.engine.gpu.card import on_host
from dopatorch.errors import SettingError
from dopatorch.files import replacing
from dopatorch.training.formats import FORMAT_VERSION, check_format
from dopatorch.training.migration import stored_name, stored_table, upgraded_checkpoint
from dopatorch.training.run import Run

MISFIT = "the checkpoint does not fit this agent and task; has their code or a file of theirs changed?"
LAST = "last.pt"
INITIAL = "initial.pt"
"""The weights from `init_from`, so that a rerun needs that other run neither unchanged nor at all."""
SPARE = "spare.pt"
"""Written while a reader holds the usual file open, which on Windows keeps it from being replaced."""


def _tables(run: Run, version: int = FORMAT_VERSION) -> str:
    """Changes if a file that the task was read from has changed."""
    digest = hashlib.sha256()
    for cohort in run.cohorts:
        for name, table in shared_tensors(cohort).items():
            digest.update(stored_table(name, table, version).cpu().numpy().tobytes())
    return digest.hexdigest()


def save(folder: Path, run: Run, extra: dict[str, Any]) -> None:
    """Write a run's learners and history, and the caller's `extra`."""
    content = {
        "format_version": FORMAT_VERSION,
        "cohorts": [{name: on_host(x) for name, x in learner_tensors(each).items()} for each in run.cohorts],
        "tables": _tables(run),
        "history": run.history.state_dict(),
        "reached": run.reached,
        "episodes": run.planned,
        "total_steps": run.settings.total_steps,
        "ended_by": run.ended_by,
        "train_seconds": run.train_seconds,
        "compile_seconds": run.compile_seconds,
        "engine": run.engine_name,
        "whole": run.state_is_in_tensors,
        "needs_python": run.needs_python,
        "extra": extra,
    }
    folder.mkdir(exist_ok=True)
    try:
        _write(folder / LAST, content)
    except PermissionError:
        _write(folder / SPARE, content)
    else:
        with contextlib.suppress(OSError):
            (folder / SPARE).unlink()


def save_initial(folder: Path, run: Run) -> None:
    """Write the weights that the learners started from, if they came from another run."""
    if run.initial:
        folder.mkdir(exist_ok=True)
        _write(folder / INITIAL, {"format_version": FORMAT_VERSION, "groups": run.initial})


def _write(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch hides a full disk behind an obscure error of its own
            raise error.__context__ or error from None


def latest(folder: Path) -> dict[str, Any] | None:
    """The content of the checkpoint that has got furthest, if there is one."""
    found = [read(folder / name) for name in (LAST, SPARE) if (folder / name).exists()]
    return max(
        found, key=lambda each: (each["episodes"], each["reached"], each["train_seconds"]), default=None
    )


def read(path: Path) -> dict[str, Any]:
    """A checkpoint's content, in today's format."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not check these sums
                raise zipfile.BadZipFile
        content = torch.load(path, "cpu", weights_only=True)
        version = content["format_version"]
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, KeyError, TypeError, EOFError):
        raise SettingError(
            f"{path} is damaged or is not a checkpoint; without it, resume starts afresh"
        ) from None
    check_format(path, version)
    return {"total_steps": None, "ended_by": "episodes"} | upgraded_checkpoint(content)


def same_tables(run: Run, content: dict[str, Any]) -> bool:
    """Whether the tables that learners share, such as a maze's, are those of the saved run."""
    return content["tables"] == _tables(run, content["format_version"])


def is_finished(run: Run, content: dict[str, Any]) -> bool:
    """Whether the saved run has got to the end of this one.

    Raises:
        SettingError: if this one is not the saved run, or a longer form of it.
    """
    key = "total_steps" if content["total_steps"] else "episodes"
    if bool(run.settings.total_steps) != bool(content["total_steps"]):
        raise SettingError(f"the run's length is given by {key}, and only that can be raised")
    if run.planned < content["episodes"]:
        raise SettingError(f"{key}={run.planned} is fewer than the run's {content['episodes']}")
    is_longer = run.planned > content["episodes"]
    if is_longer and content["ended_by"] == "callback":
        raise SettingError(f"a callback stopped the run, so more {key} would have no effect; use init_from=")
    return not is_longer and (content["ended_by"] != "episodes" or content["reached"] == run.planned)


def restore(run: Run, content: dict[str, Any]) -> None:
    """Put a new run where the saved one was."""
    finished = is_finished(run, content)
    _restore_learners(run, content["cohorts"], content["format_version"])
    run.history.load_state_dict(content["history"], run.recorded)
    run.reached = content["reached"]
    if finished and content["ended_by"] != "episodes":
        run.end_at(run.reached, content["ended_by"])
    elif run.settings.total_steps != content["total_steps"]:
        for cohort in run.cohorts:
            cohort.get_buffer("budget.steps").fill_(run.planned)
        run.reached = min(run.reached, int(run.column("episode").min()))  # where the first one ran out
    run.engine_name = content["engine"]
    run.train_seconds = content["train_seconds"]
    run.compile_seconds = content["compile_seconds"]


@torch.no_grad()
def _restore_learners(run: Run, saved_cohorts: list[dict[str, Tensor]], version: int) -> None:
    """By their numbers, since the saved run may have grouped them in other populations."""
    homes = torch.full((run.size,), -1)
    places = torch.zeros(run.size, dtype=torch.int64)
    for k, cohort in enumerate(run.cohorts):
        numbers = cohort.learner.cpu()
        homes[numbers] = k
        places[numbers] = torch.arange(len(numbers))
    if sum(len(saved["learner"]) for saved in saved_cohorts) != run.size:
        raise SettingError(MISFIT)
    for saved in saved_cohorts:
        numbers = saved["learner"]
        for home in homes[numbers].unique().tolist():
            here = homes[numbers] == home
            for name, tensor in learner_tensors(run.cohorts[home]).items():
                key = stored_name(name, saved, version)
                if key is None:
                    continue
                old = saved.get(key)
                if old is None or (old.shape[1:], old.dtype) != (tensor.shape[1:], tensor.dtype):
                    raise SettingError(MISFIT)
                tensor[places[numbers[here]]] = old if here.all() else old[here]
