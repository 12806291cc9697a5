"""The default launcher of a multirun, which trains jobs that differ only in values as one population."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from hydra._internal.core_plugins.basic_launcher import BasicLauncher
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf

from dopatorch.experiments.blueprint import SUMMARY
from dopatorch.experiments.compose import Composer, as_typed, explained, running_composer
from dopatorch.experiments.directory import claim
from dopatorch.experiments.launch import advising, place, requested
from dopatorch.experiments.loader import record
from dopatorch.experiments.order import Order, failing_alone

log = logging.getLogger("hydra.launcher")


class Together(BasicLauncher):
    """Gives each job the config and the directory that Hydra's basic launcher would."""

    def __init__(self, allow_changes: bool, command: Sequence[str]) -> None:
        super().__init__()
        self.allow_changes = allow_changes
        self.command = command

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        """Run a batch of jobs, and return how each ended."""
        master: Any = self.config
        if _needs_hydras_jobs(master.hydra):
            return super().launch(job_overrides, initial_job_idx)
        configure_log(master.hydra.hydra_logging, master.hydra.verbose)
        log.info("Launching %d jobs locally", len(job_overrides))
        directory = Path(master.hydra.sweep.dir).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        jobs = dict(enumerate(job_overrides, initial_job_idx))
        outcomes: dict[int, Any] = {}
        orders: dict[int, Order] = {}
        for number, overrides in jobs.items():
            with failing_alone(number, outcomes):
                orders[number] = self._order(number, overrides)
        # All are composed before any is stored, so that an early stop does not leave half a sweep.
        for number, order in orders.items():
            with failing_alone(number, outcomes), claim(order.directory):
                place(order)
        with advising(directory):
            from dopatorch.experiments.batch import Batch

            batch = Batch({number: order for number, order in orders.items() if number not in outcomes})
            batch.run()
        outcomes |= batch.outcomes
        return [_returned(overrides, outcomes[number]) for number, overrides in jobs.items()]

    @functools.cached_property
    def _composer(self) -> Composer:
        return running_composer(self.config.hydra)  # type: ignore[union-attr]

    def _order(self, number: int, overrides: Sequence[str]) -> Order:
        log.info("\t#%d : %s", number, " ".join(filter_overrides(overrides)))
        master: Any = self.config
        loader: Any = self.hydra_context.config_loader  # type: ignore[union-attr]
        overrides = [*as_typed(master.hydra.overrides.hydra), *overrides]
        with explained(self._composer, overrides):
            config = loader.compose(master.hydra.job.config_name, overrides)
            OmegaConf.copy_cache(master, config)  # so that ${now:…} is the sweep's
            context = functools.partial(_running, config, number, overrides)
            with context():
                order = requested(config, self._composer, self.allow_changes, self.command)
        order.context = context
        return order


@contextlib.contextmanager
def sweeping(together: Together) -> Iterator[None]:
    """Within the block, a multirun may use this launcher, and ends with its merged report.

    Hydra itself finds launchers only in a package that every Hydra program on the machine would import.
    """
    usual_launcher = Plugins.instantiate_launcher
    usual_check = Sweeper.validate_batch_is_legal
    directories = []

    def launcher(plugins: Plugins, **setting: Any) -> Launcher:
        hydra = setting["config"].hydra
        directories.append(Path(hydra.sweep.dir).resolve())
        if not hydra.launcher.get("together"):
            return usual_launcher(plugins, **setting)
        together.setup(**setting)
        return together

    def check(sweeper: Any, batch: Sequence[Sequence[str]]) -> None:
        if together.config is None or _needs_hydras_jobs(together.config.hydra):
            usual_check(sweeper, batch)  # elsewhere, a job that cannot be composed would stop the rest

    with (
        mock.patch.object(Plugins, "instantiate_launcher", launcher),
        mock.patch.object(Sweeper, "validate_batch_is_legal", check),
    ):
        try:
            yield
        except Exception:
            _report(directories)
            raise
    _report(directories)


def _report(directories: list[Path]) -> None:
    if directories and any(directories[0].rglob(SUMMARY)):
        from dopatorch.experiments.terminal import merged_report

        merged_report(directories[0], trusted=True)


def _needs_hydras_jobs(hydra: DictConfig) -> bool:
    """Whether the user has asked for something that Hydra does around each job."""
    job = hydra.job
    logs = hydra.job_logging and hydra.job_logging.get("root")
    return bool(hydra.callbacks or hydra.output_subdir or logs or job.chdir or job.env_set)


@contextlib.contextmanager
def _running(config: DictConfig, number: int, overrides: Sequence[str]) -> Iterator[None]:
    """A block in which `HydraConfig` is a job's. Jobs share the node, which is slow to copy."""
    hydra = config.hydra
    hydra._set_parent(config)
    running = HydraConfig.instance()
    before = running.cfg
    running.cfg = config  # type: ignore[assignment]
    try:
        record(hydra, overrides)
        hydra.job.id = number
        hydra.job.num = number
        hydra.runtime.output_dir = os.path.abspath(
            os.path.join(str(hydra.sweep.dir), str(hydra.sweep.subdir))
        )
        yield
    finally:
        running.cfg = before


def _returned(overrides: Sequence[str], outcome: float | Exception) -> JobReturn:
    status = JobStatus.FAILED if isinstance(outcome, Exception) else JobStatus.COMPLETED
    return JobReturn(overrides=list(overrides), working_dir=os.getcwd(), status=status, _return_value=outcome)
