"""A run that has been asked for. Imports wait until its config is on disk."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from dopatorch.errors import complain
from dopatorch.experiments.blueprint import CONFIG, Blueprint
from dopatorch.experiments.resolve import Request
from dopatorch.files import write_text

if TYPE_CHECKING:
    from dopatorch.experiments.job import Job


@contextlib.contextmanager
def failing_alone(name: Any, outcomes: dict[Any, Any]) -> Iterator[None]:
    """An error in the block is reported and becomes this job's outcome, so that its multirun goes on."""
    try:
        yield
    except Exception as error:
        complain(error, f"job {name}")
        outcomes[name] = error


@dataclass
class Order:
    """A blueprint whose directory holds its config, or that of the run that it continues."""

    blueprint: Blueprint
    directory: Path
    new: bool
    trusted: bool = True
    allow_changes: bool = False
    in_sweep: bool = False
    context: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext
    """A block in which Hydra's config is this job's."""

    @property
    def draws(self) -> bool:
        """Whether the run draws its own figures. Jobs that a merged report compares do not."""
        return not self.in_sweep or set(self.blueprint.swept) <= {"experiment"}

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """A new run that is refused within the block leaves nothing behind."""
        try:
            yield
        except Exception:
            if self.new:
                (self.directory / CONFIG).unlink(missing_ok=True)
            raise

    def build(self) -> "Job":
        """The job, checked and not yet prepared."""
        with self.checking():
            from dopatorch.experiments.effects import check_run
            from dopatorch.experiments.job import Job

            job = Job(self.blueprint, self.directory, self.trusted)
            if self.new and not self.in_sweep:  # a multirun is judged as a whole
                check_run(cast(Request, self.blueprint), job.run)
        return job

    def accept(self) -> None:
        """Store what a resume has changed, now that the run has been found fit to go on."""
        if not self.new and Blueprint.read(self.directory).text() != self.blueprint.text():
            write_text(self.directory / CONFIG, self.blueprint.text())
        self.new = False

    def prepared(self) -> "Job":
        """The job, ready to train by itself."""
        job = self.build()
        with self.checking():
            job.prepare(self.allow_changes)
        self.accept()
        return job
