"""What the commands that read a user's data have in common."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import yaml
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from dopatorch.checks import validate
from dopatorch.errors import SettingError
from dopatorch.experiments.directory import fresh_run

S = TypeVar("S")


class DataJob(NamedTuple, Generic[S]):
    settings: S
    text: str
    """The settings as YAML."""
    data: Path
    directory: Path


@contextlib.contextmanager
def data_job(config: DictConfig, kind: type[S], sample: Path, example: str) -> Iterator[DataJob[S]]:
    """Checks the settings, and holds the output directory. `data=sample` stands for the file `sample`."""
    directory = Path(HydraConfig.get().runtime.output_dir).resolve()
    with fresh_run(directory):
        given: Any = OmegaConf.to_container(config, resolve=True)
        if given["data"] is None:
            raise SettingError(f"name {example} (or data=sample)")
        settings, name = kind(**validate(kind, **given)), given["data"]
        data = sample if name == "sample" and not os.path.exists(name) else Path(name).expanduser()
        yield DataJob(settings, yaml.safe_dump(given, sort_keys=False, allow_unicode=True), data, directory)
