"""Which grid points and learners a figure shows, and how it owns up to the others."""

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from dopatorch.analysis.figures import COLOURS, spread
from dopatorch.training.results import Results


class Example(NamedTuple):
    """One trained learner."""

    number: int
    point: int
    seed: int
    setting: str
    """Its grid point's name."""
    learner: Any

    @property
    def name(self) -> str:
        return f"seed {self.seed}" + f", {self.setting}" * bool(self.setting)


def shown_points(results: Results, most: int = len(COLOURS)) -> list[int]:
    """The grid points to draw: all, or as many as fit, spread evenly over the grid."""
    return spread(0, len(results.points) - 1, most).tolist()


def numbered(results: Results, number: int) -> Example:
    point, seed = number // results.settings.seeds, results.learners.seed[number]
    return Example(number, point, seed, results.label(point), results.learner(number))


def example(results: Results, point: int = 0) -> Example | None:
    """The first learner of a grid point that did not overflow."""
    sound = np.flatnonzero(~results.by_point(results.overflowed)[point])
    return numbered(results, point * results.settings.seeds + int(sound[0])) if len(sound) else None


def examples(results: Results, most: int, agent: type = object, env: type = object) -> list[Example]:
    """One from each of a few grid points, if its parts are of these kinds."""
    found = filter(None, (example(results, point) for point in shown_points(results, most)))
    return [x for x in found if isinstance(x.learner.agent, agent) and isinstance(x.learner.env, env)]


def owning_up(name: str, overflowed: int) -> str:
    """A mean's name, with the number of learners that are missing from it."""
    return (name + f" ({overflowed} overflowed, left out)" * bool(overflowed)).strip()


def series_label(results: Results, name: str, points: list[int]) -> str:
    return owning_up(name, results.by_point(results.overflowed)[points].sum())


def legend_label(results: Results, point: int) -> str:
    return series_label(results, results.label(point), [point])


def averaging(seeds: int) -> str:
    """A sentence for the caption of a `band`."""
    return f"Mean of {seeds:,} seeds, with its 95% confidence interval." if seeds > 1 else "One seed."


def omission(results: Results, shown: Sized) -> str:
    """A sentence for the caption, if grid points were left out."""
    count = len(results.points)
    return f"{len(shown)} of the {count:,} grid points are shown." * (len(shown) < count)


def provenance(results: Results, shown: Sequence[Example]) -> str:
    """Sentences for the caption, on which learners these are."""
    if len({each.seed for each in shown}) > 1:
        which = "Shown are " + "; ".join(each.name for each in shown)
    else:
        which = f"This is {shown[0].name}" if len(shown) == 1 else f"All are seed {shown[0].seed}"
    return f"{which}. {omission(results, shown)}".strip()
