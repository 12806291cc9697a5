"""Which grid points and learners a figure shows, and the words that say what it leaves out."""

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from dopatorch.analysis.figures import COLOURS, paragraph, spread
from dopatorch.training.results import Results


class Example(NamedTuple):
    """One trained learner that a figure shows, with its place in the run."""

    number: int
    point: int
    seed: int
    setting: str
    """Its grid point's name."""
    learner: Any
    """As from `Results.learner`, with its `agent` and `env`."""

    @property
    def name(self) -> str:
        """Its seed and grid point, for a caption."""
        return f"seed {self.seed}, {self.setting}" if self.setting else f"seed {self.seed}"


def shown_points(results: Results, most: int = len(COLOURS)) -> list[int]:
    """The grid points to draw: all, or as many as fit, spread evenly over the grid."""
    return spread(0, len(results.points) - 1, most).tolist()


def numbered(results: Results, number: int) -> Example:
    """The learner with this number."""
    point = number // results.settings.seeds
    return Example(
        number, point, results.learners.seed[number], results.label(point), results.learner(number)
    )


def example(results: Results, point: int = 0) -> Example | None:
    """A grid point's first learner that did not overflow, or None if all did."""
    sound = np.flatnonzero(~results.by_point(results.overflowed)[point])
    return numbered(results, point * results.settings.seeds + int(sound[0])) if len(sound) else None


def examples(results: Results, most: int, capability: type = object, env: type = object) -> list[Example]:
    """A learner from each of at most `most` grid points, if its agent has the capability in such a task."""
    found = filter(None, (example(results, point) for point in shown_points(results, most)))
    return [x for x in found if isinstance(x.learner.agent, capability) and isinstance(x.learner.env, env)]


def mapped_examples(results: Results, most: int, env: type) -> list[Example]:
    """Those `examples` whose agent can be asked about any state."""
    return [each for each in examples(results, most, env=env) if each.learner.agent.maps_states]


def with_overflows(name: str, overflowed: int) -> str:
    """A mean's name, followed by the number of learners that overflowed, if any did."""
    return f"{name} ({overflowed} overflowed, left out)".strip() if overflowed else name


def series_label(results: Results, name: str, points: list[int]) -> str:
    """The legend's entry for a curve that runs through these grid points."""
    return with_overflows(name, results.by_point(results.overflowed)[points].sum())


def legend_label(results: Results, point: int) -> str:
    """The legend's entry for the mean of one grid point."""
    return series_label(results, results.label(point), [point])


def averaging(seeds: int) -> str:
    """The sentence that explains a `band` of this many seeds."""
    return f"Mean of {seeds:,} seeds, with its 95% confidence interval." if seeds > 1 else "One seed."


def omission(results: Results, shown: Sized) -> str:
    """The sentence that says how many grid points are shown. It is empty if all are."""
    count = len(results.points)
    return f"{len(shown)} of the {count:,} grid points are shown." if len(shown) < count else ""


def provenance(results: Results, shown: Sequence[Example]) -> str:
    """The sentences that say which learners are shown."""
    if len({each.seed for each in shown}) > 1:
        which = "Shown are " + "; ".join(each.name for each in shown)
    else:
        which = f"This is {shown[0].name}" if len(shown) == 1 else f"All are seed {shown[0].seed}"
    return paragraph(f"{which}.", omission(results, shown))
