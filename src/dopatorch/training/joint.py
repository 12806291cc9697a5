"""Several runs as one population. A fused learner's bits do not depend on its population, so none change."""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import learner_tensors, parts
from dopatorch.engine.fingerprint import structure
from dopatorch.training.individual import Individual
from dopatorch.training.plan import BYTES_PER_EPISODE, WORKING_COPIES, Cohort
from dopatorch.training.run import Run
from dopatorch.training.settings import Settings
from dopatorch.training.simulation import Simulation

IN_LEARNERS = ("seed", "grid", "max_steps")
"""The settings that are done with once the learners are made."""
SHARED = ("seeds", "episodes", "record", "dtype", "device", "engine", "threads")
"""Those that members must agree in. A run with any setting beyond these two lists trains alone."""


class Apart(Exception):
    """Runs that looked alike must train by themselves after all."""


def kind_of(run: Run) -> Hashable | None:
    """Equal for runs that can be the members of a `Joint`. None for one that cannot be any."""
    settings = run.settings
    usual = Settings()
    others = [each.name for each in dataclasses.fields(settings) if each.name not in (*IN_LEARNERS, *SHARED)]
    if any(getattr(settings, name) not in (getattr(usual, name), {}) for name in others):
        return None
    if run.finished or settings.engine == "eager" or settings.record.learners:
        return None
    if any(part.eager_only for cohort in run.cohorts for part in parts(cohort)):
        return None
    shared = repr([getattr(settings, name) for name in SHARED])
    return shared, run.reached, *map(structure, run.cohorts)


def footprint(run: Run) -> int:
    """About how many bytes a run needs."""
    state = sum(x.nbytes for cohort in run.cohorts for x in learner_tensors(cohort).values())
    return WORKING_COPIES * state + BYTES_PER_EPISODE * run.size * run.settings.episodes


class Joint(Run):
    """Trains its members, which are of one `kind_of`, from where they are. Its grid is theirs in a row.

    Raises:
        Apart: if the learners might not do here what they would do in their own runs.
    """

    def __init__(self, members: Sequence[Run]) -> None:
        self.members = members
        points = [(member, point) for member in members for point in member.points]
        settings = dataclasses.replace(members[0].settings, grid={"point": range(len(points))})

        def build(joint_point: dict[str, int]) -> Simulation:
            member, point = points[joint_point["point"]]
            return member.build(point)

        super().__init__(build, settings)
        if any(engine.name != "fused" for engine in self.engines):
            raise Apart("the last bits of an eager learner may depend on its population")
        self.reached = members[0].reached
        self._handed = (self.train_seconds, 0.0)
        size = members[0].size
        self._rows = [slice(k * size, (k + 1) * size) for k in range(len(members))]
        for name in dict.fromkeys(name for member in members for name in member.history.tables):
            self.history.tables[name] = np.concatenate([member.history.tables[name] for member in members])

    def _plan(self) -> list[Cohort]:
        first = self.members[0]
        # A plan notices what no population shows, such as a constructor that leaves a value in a global.
        if not all(map(is_all_shipped, first.cohorts)) and len(super()._plan()) != len(first.cohorts):
            raise Apart("the user's code tells these runs apart")
        joined = []
        self._tensors: list[list[dict[str, torch.Tensor]]] = []
        """For each cohort, each member's own."""
        for k, cohort in enumerate(first.cohorts):
            tensors = [learner_tensors(member.cohorts[k]) for member in self.members]
            self._tensors.append(tensors)
            numbers = torch.cat([own["learner"] + n * first.size for n, own in enumerate(tensors)])
            joined.append(Cohort(cohort, False, numbers.tolist(), list(tensors)))
        return joined

    def _individuals(self, cohort: Simulation) -> list[Individual]:
        raise Apart("each learner needs Python")

    @torch.no_grad()
    def hand_back(self) -> None:
        """Bring each member to where its learners are now."""
        if self.train_seconds == self._handed[0]:
            return
        count = len(self.members)
        for k, cohort in enumerate(self.cohorts):
            for name, x in learner_tensors(cohort).items():
                if name != "learner":
                    torch._foreach_copy_([own[name] for own in self._tensors[k]], x.cpu().chunk(count))
        self._hand_back_steps()
        for member, rows in zip(self.members, self._rows):
            member.history.tables = {name: table[rows] for name, table in self.history.tables.items()}
            member.reached = self.reached
            member.engines = []  # a member never steps, so it need not trace
            member.engine_name = self.engine_name
            member.train_seconds += (self.train_seconds - self._handed[0]) / count
            member.compile_seconds += (self.compile_seconds - self._handed[1]) / count
        self._handed = (self.train_seconds, self.compile_seconds)

    def _hand_back_steps(self) -> None:
        for steps in self.history.merged_steps():
            order = np.argsort(steps["learner"], kind="stable")
            starts = np.searchsorted(steps["learner"][order], [rows.start for rows in self._rows[1:]])
            for member, rows, own in zip(self.members, self._rows, np.split(order, starts)):
                columns = {name: column[own] for name, column in steps.items()}
                columns["learner"] -= rows.start
                member.history.add_steps(columns)
        self.history.steps = []
