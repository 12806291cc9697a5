"""A run and its directory, from the first step to the report."""

import dataclasses
import json
import logging
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dopatorch.analysis.evaluation import Analysis, Evaluation
from dopatorch.analysis.report import write_report
from dopatorch.errors import SettingError
from dopatorch.files import replacing
from dopatorch.training import checkpoint
from dopatorch.training.assemble import assemble, at_origin
from dopatorch.training.blueprint import Blueprint
from dopatorch.training.board import Board
from dopatorch.training.results import Results
from dopatorch.training.run import Run
from dopatorch.training.settings import Record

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
        self.saved = checkpoint.read(directory / CHECKPOINT) if (directory / CHECKPOINT).exists() else None

    def load(self) -> Evaluation:
        """The results of a run that has finished."""
        if not self.saved or self.saved["reached"] < self.run.settings.episodes:
            raise SettingError(f"the run in {self.directory} has not finished; continue it with resume=")
        checkpoint.restore(self.run, self.saved)
        return self.analysis.evaluate(Results(self.run))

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
            checkpoint.restore(self.run, self.saved)
        if not self.run.finished:
            _ = self.run.engines
        if self.saved and self.saved["engine"] != self.run.engine_name:
            raise SettingError(
                f"the run was on the {self.saved['engine']} engine, and would go on on another"
            )

    def _rehearse(self) -> None:
        """Which measures there are shows only once they are taken, so take them on two steps."""
        brief = dataclasses.replace(self.run.settings, seeds=1, episodes=1, grid=None, record=Record())
        run = Run(lambda _: self.run.build(self.run.points[0]), brief)
        run.cohorts[0].max_steps.clamp_(max=2)
        run.finish()
        self.analysis.evaluate(Results(run))

    def complete(self) -> Evaluation:
        from dopatorch.training.module import (
            fit,
        )  # Lightning takes seconds to import, and errors should not wait

        board = Board(self.directory / "tensorboard", self.run)
        board.open(self.saved and self.saved["extra"])
        self.saved = None
        for stale in [*self.directory.glob("**/.*.draft"), self.directory / "summary.json"]:
            stale.unlink(missing_ok=True)
        if not self.run.finished:
            fit(self.run, board, self.directory / CHECKPOINT)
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
        with replacing(self.directory / "summary.json") as draft:  # last, so that it marks a finished run
            draft.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
        return evaluation

    def _write_tables(self, results: Results) -> None:
        with replacing(self.directory / "episodes.parquet") as draft, ExitStack() as open_writer:
            for k, frame in enumerate(results.episode_frames(ROW_GROUP)):
                table = pa.Table.from_pandas(frame, preserve_index=False)
                if k == 0:
                    writer = open_writer.enter_context(pq.ParquetWriter(draft, table.schema))
                writer.write_table(table)
        for name, frame in (("learners", results.learners), ("trace", results.trace)):
            with replacing(self.directory / f"{name}.parquet") as draft:
                frame.to_parquet(draft, index=False)
