"""What the commands that read a user's data have in common."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from dopatorch.analysis.page import REPORT
from dopatorch.cli.hydra_app import launch
from dopatorch.experiments.directory import fresh_run


def run(
    function: Callable[..., Any],
    arguments: list[str],
    advice: Callable[[Any, Path], list[str]] = lambda findings, directory: [],
) -> None:
    """Calls `function` with the settings of the config of its name, then saves and shows what it returns."""

    def job(config: DictConfig) -> None:
        directory = Path(HydraConfig.get().runtime.output_dir).resolve()
        with fresh_run(directory):
            given: Any = OmegaConf.to_container(config, resolve=True)
            findings = function(**given)
            findings.write(directory)
        print(findings, *advice(findings, directory), f"Report: {directory / REPORT}", sep="\n")

    if os.getcwd() not in sys.path:  # for the user's own agents
        sys.path.append(os.getcwd())
    launch(job, function.__name__, arguments)
