"""A run and its directory, from the first step to the report."""

import dataclasses
import itertools
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dopatorch.analysis.page import REPORT, Picture, write_page
from dopatorch.errors import SettingError, Unavailable
from dopatorch.experiments.assemble import assemble, at_origin
from dopatorch.experiments.blueprint import CONFIG, SUMMARY, Blueprint
from dopatorch.experiments.compose import sets_any
from dopatorch.experiments.evaluation import Analysis, Evaluation
from dopatorch.experiments.report import run_section, stored_pictures
from dopatorch.experiments.sources import Sources
from dopatorch.experiments.starting import initialise
from dopatorch.experiments.watching import watchers_of
from dopatorch.files import replacing, write_tables, write_text
from dopatorch.training import checkpoint
from dopatorch.training.board import Board
from dopatorch.training.formats import release_of
from dopatorch.training.keeper import finish
from dopatorch.training.rerun import repetition, require_same_episodes
from dopatorch.training.results import Results
from dopatorch.training.run import Run
from dopatorch.training.settings import Greedy
from dopatorch.training.source import Trained

if TYPE_CHECKING:
    from dopatorch.training.watchers import Watchers

log = logging.getLogger(__name__)
CHECKPOINTS = "checkpoints"
ROW_GROUP = 1_000_000
TABLES = "what the agent and the task are built from, such as a map"


class Job:
    """Constructing one checks everything that can be checked before training, and writes nothing.

    Args:
        trusted: whether the blueprint may name the user's own code.
        run: the blueprint's run, if that has been made already.
    """

    def __init__(
        self, blueprint: Blueprint, directory: Path, trusted: bool = True, run: Run | None = None
    ) -> None:
        self.blueprint = blueprint
        self.directory = directory.absolute()
        self.trusted = trusted
        with at_origin(blueprint, trusted):
            self.analysis = Analysis(blueprint, trusted)
        self.run = run or assemble(blueprint, trusted)
        if run is None:
            initialise(self.run, blueprint, directory / CHECKPOINTS)
        self.watchers: Watchers | None = None
        self.definition = blueprint.definition("seed", "seeds", "grid")
        self.sources = Sources(blueprint)
        self.saved = checkpoint.latest(directory / CHECKPOINTS)
        self.changes: list[dict[str, Any]] = []
        """Each time that the run went on although code or files had changed."""

    def load(self) -> None:
        """Restore the learners of a run that has finished."""
        if not self.saved or not checkpoint.is_finished(self.run, self.saved):
            raise SettingError(f"the run in {self.directory} has not finished; continue it with resume=")
        if self._was_in_python(self.saved):
            self._train_again(self.saved)
        elif checkpoint.same_tables(self.run, self.saved):
            self._restore(self.saved)
        else:
            raise SettingError(f"the run in {self.directory} does not fit {TABLES}; has that changed?")
        if changed := self.sources.changed_since(self.saved["extra"]["sources"] or self.sources.digests()):
            log.warning("These learners were trained before a change to %s.", ", ".join(changed))
            self.run.code_changed = True

    def evaluate(self) -> Evaluation:
        """The finished run with its measures."""
        return self.analysis.evaluate(Results(Trained(self.run)))

    def _was_in_python(self, saved: dict[str, Any]) -> bool:
        """Format version 1 does not tell such learners from those whose task alone was in Python."""
        return saved["needs_python"] and (saved["format_version"] > 1 or self.run.needs_python)

    def _train_again(self, saved: dict[str, Any]) -> None:
        """What these learners have learnt may be in Python objects, which a checkpoint does not hold."""
        log.warning("Training these learners again, since a checkpoint cannot hold all of their state.")
        self.run.settings = dataclasses.replace(self.run.settings, device="cpu")  # where such learners run
        if saved["ended_by"] == "callback":
            self.run.end_at(saved["reached"], "callback")
        with at_origin(self.blueprint, self.trusted):
            self.run.finish()
        stored = {name: table.numpy() for name, table in saved["history"]["tables"].items()}
        require_same_episodes(self.run, stored, range(self.run.size))

    def _restore(self, saved: dict[str, Any]) -> None:
        if saved["extra"]["definition"] != self.definition:  # the saved tensors would override the edit
            raise SettingError(f"{self.directory / CONFIG} has been edited, and does not fit the run")
        checkpoint.restore(self.run, saved)
        upgraded = self.blueprint.release != release_of("dopatorch")
        unwatched = "__main__." in self.definition  # a notebook's classes have no file to compare
        self.run.code_changed = upgraded or unwatched or bool(saved["extra"]["changes"])

    def _check_sources(self, saved: dict[str, Any], allow_changes: bool) -> None:
        """Two versions of a rule must not be spliced into one run unawares."""
        self.changes = saved["extra"]["changes"]
        changed = []
        if saved["extra"]["sources"] is not None:
            changed = self.sources.changed_since(saved["extra"]["sources"])
        elif names := ", ".join(self.sources.digests()):
            log.warning("This run was stored without a record of %s, so a change cannot be noticed.", names)
        if not changed and not checkpoint.same_tables(self.run, saved):
            changed = [TABLES]
        if changed and not allow_changes:
            raise SettingError(
                f"since the run was saved, there has been a change to {', '.join(changed)}; undo it, start a "
                "new run, or add allow_changes=true to go on with what was learnt before the change"
            )
        if changed:
            log.warning("Going on in spite of a change to %s.", ", ".join(changed))
            self.changes.append({"episodes_done": saved["reached"], "changed": changed})
            self.run.code_changed = True

    def prepare(self, allow_changes: bool = False) -> None:
        """`catch_up`, and compile."""
        self.catch_up(allow_changes)
        if self.saved and self.saved["engine"] == "eager" and self.run.settings.engine == "auto":
            self.run.settings = dataclasses.replace(self.run.settings, engine="eager")  # as it began
        if not self.run.finished:
            with at_origin(self.blueprint, self.trusted):
                self.watchers = watchers_of(self.run, self.directory, self.trusted)
                _ = self.run.engines
        if self.watchers and self.saved and self.saved["extra"].get("watchers"):
            self.watchers.load_state_dict(self.saved["extra"]["watchers"])
        if self.saved and self.saved["engine"] != self.run.engine_name:
            raise SettingError(
                f"the run was on the {self.saved['engine']} engine, and would go on on another"
            )

    def catch_up(self, allow_changes: bool) -> None:
        """Go to where the checkpoint is."""
        with at_origin(self.blueprint, self.trusted):
            if self.saved and not self.saved["whole"] and not checkpoint.is_finished(self.run, self.saved):
                self._start_afresh(self.saved)
            if sets_any(self.blueprint.overrides, "objective", "measures"):
                self._rehearse()
            if self.saved and self._was_in_python(self.saved):
                self._train_again(self.saved)
            elif self.saved:
                self._restore(self.saved)
                self._check_sources(self.saved, allow_changes)

    def _start_afresh(self, saved: dict[str, Any]) -> None:
        """A longer run takes the place of a finished one only if its first learner has the same episodes."""
        stored = {name: table.numpy() for name, table in saved["history"]["tables"].items()}
        if (self.directory / SUMMARY).exists() and (had := int(np.count_nonzero(stored["steps"][0]))):
            rerun = repetition(self.run, 0, seeds=1, episodes=had)
            rerun.finish()
            try:
                require_same_episodes(rerun, stored, [0])
            except Unavailable:
                raise SettingError(
                    "this run can only be extended by training it again, which now gives other episodes than "
                    "the stored ones, as after an upgrade or a change of code; start a new run"
                ) from None
        log.warning("Starting afresh, since this agent or task keeps state that a checkpoint cannot hold.")
        self.saved = None

    def _rehearse(self) -> None:
        """Which measures there are shows only once they are taken, so take them on two steps."""
        evaluation = Greedy(every=1 if self.run.settings.evaluation.every else None)
        run = repetition(self.run, 0, seeds=1, episodes=1, evaluation=evaluation)
        run.cohorts[0].max_steps.clamp_(max=2)
        run.finish()
        self.analysis.evaluate(Results(Trained(run)))

    def open_board(self, jobs: int = 1) -> Board:
        """Clear away what is out of date once the run goes on, and return its board, one of `jobs`."""
        swept = {key: value for key, value in self.blueprint.given().items() if key in self.blueprint.swept}
        board = Board(self.directory / "tensorboard", self.run, swept, jobs)
        board.open(self.saved and self.saved["extra"]["board"])
        for stale in [*self.directory.glob("**/.*.draft"), self.directory / SUMMARY]:
            stale.unlink(missing_ok=True)
        if not self.saved:
            checkpoint.save_initial(self.directory / CHECKPOINTS, self.run)
        return board

    def complete(self, draws: bool = True) -> Evaluation:
        """Train whatever is left, and `conclude`."""
        earlier = stored_pictures(self.directory) if self.run.finished else {}
        board = self.open_board()
        if not self.run.finished:
            self.saved = None
            with at_origin(self.blueprint, self.trusted):
                finish(self.run, self.watchers, board, lambda: self.save(board))
        elif not self.saved:  # it was trained from Python
            board.curves()
            board.milestone()
            self.save(board)
        return self.conclude(board, draws, earlier)

    def _draw(self, evaluation: Evaluation, board: Board, earlier: dict[str, Picture]) -> dict[str, str]:
        """Write the report and its figures, and return their captions."""
        section = run_section(evaluation, self.directory, earlier)
        write_page(self.directory, [section])
        captions = {}
        for name, picture in section.figures.items():
            if picture.png:
                board.image(name, picture.png)
                captions[name] = picture.caption
            else:  # its files would show the run before it was extended
                for stale in self.directory.glob(f"figures/{name}.*"):
                    stale.unlink()
        return captions

    def conclude(self, board: Board, draws: bool, earlier: dict[str, Picture]) -> Evaluation:
        """Write the files of the finished run, and return it with its measures.

        Args:
            draws: whether the figures are drawn now, or are left to `dopatorch report`.
            earlier: the pictures that the run has already.
        """
        evaluation = self.evaluate()
        self._write_tables(evaluation.results)
        has_report = (self.directory / REPORT).exists()  # which must not fall behind the tables
        captions = self._draw(evaluation, board, earlier) if draws or has_report else {}
        given = {"experiment": self.blueprint.experiment} | self.blueprint.given()
        for point, grid in evaluation.results.points.to_dict("index").items() or [(0, {})]:
            variant = self.blueprint.variants[self.blueprint.variant_at(self.run.points[point])]
            chosen = {group: option for group, option in variant.choices.items() if group in ("agent", "env")}
            figures = {name: float(column[point]) for name, column in evaluation.headline.items()}
            board.results(point, chosen | given | grid, figures)
        summary = evaluation.summary() | {"figures": captions, "changes": self.changes}
        # Last, so that it marks a finished run.
        write_text(self.directory / SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")
        return evaluation

    def save(self, board: Board) -> None:
        """Write a checkpoint."""
        extra = {
            "board": board.state_dict(),
            "definition": self.definition,
            "sources": self.sources.digests(),
            "changes": self.changes,
            "watchers": self.watchers.state_dict() if self.watchers else None,
        }
        checkpoint.save(self.directory / CHECKPOINTS, self.run, extra)

    def _write_tables(self, results: Results) -> None:
        frames = cast(Trained, results.source).episode_frames(ROW_GROUP)
        tables = (pa.Table.from_pandas(frame, preserve_index=False, nthreads=1) for frame in frames)
        first = next(tables)
        with (
            replacing(self.directory / "episodes.parquet") as draft,
            pq.ParquetWriter(draft, first.schema) as file,
        ):
            for table in itertools.chain([first], tables):
                file.write_table(table)
        write_tables(self.directory, learners=results.learners, trace=results.trace)
        if self.run.settings.evaluation.every:
            write_tables(self.directory, evaluations=results.evaluations)
