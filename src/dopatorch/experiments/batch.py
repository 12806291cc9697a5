"""Runs the jobs of a multirun, and trains together those that differ only in values."""

import contextlib
import gc
import logging
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, cast

from dopatorch.experiments.assemble import at_origin
from dopatorch.experiments.directory import claim
from dopatorch.experiments.job import Job
from dopatorch.experiments.order import Order, failing_alone
from dopatorch.machine import available_memory
from dopatorch.training.board import HISTOGRAM_POINTS, Board
from dopatorch.training.joint import Joint, footprint, kind_of
from dopatorch.training.keeper import finish

log = logging.getLogger(__name__)
MOST_JOBS = 100  # each holds a lock, and some systems allow only 256 open files
MEMORY_SHARE = 0.25


class Batch:
    """Jobs by name. One that fails is reported, and costs the others nothing."""

    def __init__(self, orders: Mapping[Any, Order]) -> None:
        self.orders = orders
        self.outcomes: dict[Any, float | Exception] = {}
        """Each job's objective, or the error that it ended in."""

    def run(self) -> None:
        """Finish every job."""
        waiting = list(reversed(self.orders))
        while waiting:
            with contextlib.ExitStack() as locks:
                self._run_some(waiting, locks)
            if waiting:
                gc.collect()  # cycles of references keep the last jobs' learners in memory

    @contextlib.contextmanager
    def _isolated(self, name: Any) -> Iterator[None]:
        with failing_alone(name, self.outcomes), self.orders[name].context():
            yield

    def _run_some(self, waiting: list[Any], locks: contextlib.ExitStack) -> None:
        """Take as many of the waiting jobs as fit in memory, and finish them."""
        room = MEMORY_SHARE * available_memory()
        taken: list[Any] = []
        groups: dict[Hashable, dict[Any, Job]] = defaultdict(dict)
        while waiting and len(taken) < MOST_JOBS and room > 0:
            name = waiting.pop()
            taken.append(name)
            with self._isolated(name):
                locks.enter_context(claim(self.orders[name].directory))
                if joinable := self._joinable(self.orders[name]):
                    kind, job = joinable
                    groups[kind][name] = job
                    room -= footprint(job.run)
        while groups:
            self._run_together(groups.pop(next(iter(groups))))
        for name in taken:
            if name not in self.outcomes:
                self._run_alone(name)

    def _joinable(self, order: Order) -> tuple[Hashable, Job] | None:
        """A job at its checkpoint, with what others must equal to join it. None if it must run alone."""
        if len(self.orders) == 1:
            return None
        job = order.build()
        if job.saved and not (job.saved["whole"] and job.saved["engine"] == "fused"):
            return None
        with order.checking():
            job.catch_up(order.allow_changes)
        kind = kind_of(job.run)
        return None if kind is None else ((kind, order.blueprint.home()), job)

    def _run_together(self, jobs: dict[Any, Job]) -> None:
        """Jobs that cannot be trained together after all are left to run alone, from their checkpoints."""
        if len(jobs) == 1:
            return
        try:
            boards = self._train(jobs)
        except Exception as error:
            log.debug("Running %d jobs one at a time: %s", len(jobs), error)
            return
        for name, job in jobs.items():
            with self._isolated(name):
                self.outcomes[name] = job.conclude(boards[name], self.orders[name].draws, {}).objective

    def _train(self, jobs: dict[Any, Job]) -> dict[Any, Board]:
        first = next(iter(jobs.values()))
        with at_origin(first.blueprint, first.trusted):
            joint = Joint([job.run for job in jobs.values()])
            boards = {}
            for name, job in jobs.items():
                self.orders[name].accept()
                boards[name] = job.open_board(len(self.orders))
                job.saved = None

            def save() -> None:
                joint.hand_back()
                for name, job in jobs.items():
                    job.save(boards[name])

            finish(joint, None, cast(Board, _Boards(joint, list(boards.values()))), save)
        return boards

    def _run_alone(self, name: Any) -> None:
        """The job is built afresh, since another's constructors may have changed the user's globals."""
        gc.collect()
        order = self.orders[name]
        with self._isolated(name):
            self.outcomes[name] = order.prepared().complete(order.draws).objective


class _Boards:
    """Stands for the boards of a joint run's members."""

    def __init__(self, joint: Joint, boards: list[Board]) -> None:
        self.joint = joint
        self.boards = boards

    def curves(self) -> None:
        self.joint.hand_back()
        for board in self.boards:
            board.curves()

    def milestone(self) -> None:
        self.joint.hand_back()
        for board in self.boards[:: math.ceil(len(self.boards) / HISTOGRAM_POINTS)]:  # as in a grid
            board.milestone()
