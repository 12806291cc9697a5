"""Checkpoints: tensors and plain containers only, written whole or not at all."""

import hashlib
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from dopatorch.core.part import learner_tensors, shared_tensors
from dopatorch.errors import SettingError
from dopatorch.files import replacing
from dopatorch.training.blueprint import FORMAT_VERSION
from dopatorch.training.run import Run


def _tables(run: Run) -> str:
    """Changes if a file that the task was read from has changed."""
    digest = hashlib.sha256()
    for table in (table for cohort in run.cohorts for table in shared_tensors(cohort).values()):
        digest.update(table.cpu().numpy().tobytes())
    return digest.hexdigest()


def save(path: Path, run: Run, extra: dict[str, Any]) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "cohorts": [{name: x.detach() for name, x in learner_tensors(each).items()} for each in run.cohorts],
        "tables": _tables(run),
        "history": run.history.state_dict(),
        "reached": run.reached,
        "episodes": run.settings.episodes,
        "train_seconds": run.train_seconds,
        "compile_seconds": run.compile_seconds,
        "engine": run.engine_name,
        "whole": run.state_is_in_tensors,
        "extra": extra,
    }
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch hides a full disk behind an obscure error of its own
            raise error.__context__ or error from None


def read(path: Path) -> dict[str, Any]:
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
    if version != FORMAT_VERSION:
        raise SettingError(f"{path} has format version {version}, and this dopatorch reads {FORMAT_VERSION}")
    return content


def restore(run: Run, content: dict[str, Any]) -> None:
    """Put a new run where the saved one was."""
    if run.settings.episodes < content["episodes"]:
        raise SettingError(f"episodes={run.settings.episodes} is fewer than the run's {content['episodes']}")
    cohorts = [learner_tensors(cohort) for cohort in run.cohorts]
    ours, theirs = (
        [{k: (x.shape, x.dtype) for k, x in c.items()} for c in each]
        for each in (cohorts, content["cohorts"])
    )
    if ours != theirs or content["tables"] != _tables(run):
        raise SettingError(
            "the checkpoint does not fit this agent and task; has their code or a file of theirs changed?"
        )
    with torch.no_grad():
        for tensors, saved in zip(cohorts, content["cohorts"]):
            for name, tensor in tensors.items():
                tensor.copy_(saved[name])
    run.history.load_state_dict(content["history"], run.recorded)
    run.reached, run.engine_name = content["reached"], content["engine"]
    run.train_seconds, run.compile_seconds = content["train_seconds"], content["compile_seconds"]
