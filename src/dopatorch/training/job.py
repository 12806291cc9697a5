"""A run and its directory, from the first step to the report."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dopatorch.analysis.evaluation import Analysis, Evaluation
from dopatorch.analysis.report import write_report
from dopatorch.errors import SettingError
from dopatorch.files import replacing, write_tables, write_text
from dopatorch.training import checkpoint
from dopatorch.training.assemble import assemble, at_origin
from dopatorch.training.blueprint import CONFIG, Blueprint
from dopatorch.training.board import Board
from dopatorch.training.results import Results, repetition

log = logging.getLogger(__name__)
CHECKPOINT = "checkpoints/last.pt"
ROW_GROUP = 1_000_000


class Job:
    """Constructing one checks everything that can be checked before training, and writes nothing."""

    def __init__(self, blueprint: Blueprint, directory: Path, trusted: bool = True) -> None:
        self.blueprint, self.directory = blueprint, directory
        with at_origin(blueprint, trusted):
            self.analysis = Analysis(blueprint, trusted)
        self.run = assemble(blueprint, trusted)
        self.definition = blueprint.definition("seed", "seeds", "grid")
        self.saved = checkpoint.read(directory / CHECKPOINT) if (directory / CHECKPOINT).exists() else None

    def load(self) -> Results:
        """The results of a run that has finished."""
        if not self.saved or self.saved["reached"] < self.run.settings.episodes:
            raise SettingError(f"the run in {self.directory} has not finished; continue it with resume=")
        self._restore(self.saved)
        return Results(self.run)

    def _restore(self, saved: dict[str, Any]) -> None:
        if saved["extra"]["definition"] != self.definition:  # the saved tensors would override the edit
            raise SettingError(f"{self.directory / CONFIG} has been edited, and does not fit the run")
        checkpoint.restore(self.run, saved)

    def prepare(self) -> None:
        """Go to where the checkpoint is, and compile."""
        if self.saved and not self.saved["whole"] and self.saved["reached"] < self.run.settings.episodes:
            log.warning(
                "Starting afresh, since this agent or task keeps state that a checkpoint cannot hold."
            )
            self.saved = None
        if any(each.lstrip("+").startswith(("objective", "measures")) for each in self.blueprint.overrides):
            self._rehearse()
        if self.saved:
            self._restore(self.saved)
        if not self.run.finished:
            _ = self.run.engines
        if self.saved and self.saved["engine"] != self.run.engine_name:
            raise SettingError(
                f"the run was on the {self.saved['engine']} engine, and would go on on another"
            )

    def _rehearse(self) -> None:
        """Which measures there are shows only once they are taken, so take them on two steps."""
        run = repetition(self.run, 0, seeds=1, episodes=1)
        run.cohorts[0].max_steps.clamp_(max=2)
        run.finish()
        self.analysis.evaluate(Results(run))

    def complete(self) -> Evaluation:
        from dopatorch.training.module import fit  # errors should not wait for Lightning's slow import

        board = Board(self.directory / "tensorboard", self.run)
        board.open(self.saved and self.saved["extra"]["board"])

        def save() -> None:
            extra = {"board": board.state_dict(), "definition": self.definition}
            checkpoint.save(self.directory / CHECKPOINT, self.run, extra)

        self.saved = None
        for stale in [*self.directory.glob("**/.*.draft"), self.directory / "summary.json"]:
            stale.unlink(missing_ok=True)
        if not self.run.finished:
            fit(self.run, board, save)
        evaluation = self.analysis.evaluate(Results(self.run))
        self._write_tables(evaluation.results)
        figures = write_report(evaluation, self.directory).figures
        for name, (png, _) in figures.items():
            board.image(name, png)
        given = {"experiment": self.blueprint.experiment} | self.blueprint.given()
        for point, grid in evaluation.results.points.to_dict("index").items() or [(0, {})]:
            board.results(point, given | grid, evaluation.headline.loc[point].to_dict())
        summary = evaluation.summary() | {
            "figures": {name: caption for name, (_, caption) in figures.items()}
        }
        # Last, so that it marks a finished run.
        write_text(self.directory / "summary.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")
        return evaluation

    def _write_tables(self, results: Results) -> None:
        with replacing(self.directory / "episodes.parquet") as draft, ExitStack() as open_writer:
            for k, frame in enumerate(results.episode_frames(ROW_GROUP)):
                table = pa.Table.from_pandas(frame, preserve_index=False)
                if k == 0:
                    writer = open_writer.enter_context(pq.ParquetWriter(draft, table.schema))
                writer.write_table(table)
        write_tables(self.directory, learners=results.learners, trace=results.trace)
