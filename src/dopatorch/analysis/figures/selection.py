"""Which grid points and learners a figure shows, and the words that say what it leaves out."""

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from dopatorch.analysis.figures import COLOURS, band, paragraph, spread
from dopatorch.training.grid import point_label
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


def label_without(results: Results, point: int, key: str) -> str:
    """A grid point's name, made of all its settings but one."""
    return point_label({k: x for k, x in results.grid[point].items() if k != key})


def label_by(results: Results, point: int, key: str) -> str:
    """A grid point's name, made of one setting. It is empty if the grid lacks that key."""
    return point_label({k: x for k, x in results.grid[point].items() if k == key})


def series(
    results: Results, key: str, most: int | None = None, length: int | None = None
) -> dict[str, list[int]]:
    """Groups of grid points that differ only in `key`, each under a name made of its other settings.

    Only the first `most` groups are kept, and the first `length` points of each.
    """
    groups: dict[str, list[int]] = {}
    for point in range(len(results.grid)):
        groups.setdefault(label_without(results, point, key), []).append(point)
    return {name: groups[name][:length] for name in list(groups)[:most]}


def sound_learners(results: Results, point: int) -> np.ndarray:
    """The numbers of a grid point's learners that did not overflow."""
    return point * results.settings.seeds + np.flatnonzero(~results.by_point(results.overflowed)[point])


def numbered(results: Results, number: int) -> Example:
    """The learner with this number."""
    point = number // results.settings.seeds
    return Example(
        number, point, results.learners.seed[number], results.label(point), results.learner(number)
    )


def example(results: Results, point: int = 0) -> Example | None:
    """A grid point's first learner that did not overflow, or None if all did."""
    sound = sound_learners(results, point)
    return numbered(results, int(sound[0])) if len(sound) else None


def examples(results: Results, most: int, capability: type = object, env: type = object) -> list[Example]:
    """A learner from each of at most `most` grid points, if its agent has the capability in such a task."""
    found = filter(None, (example(results, point) for point in shown_points(results, most)))
    return [x for x in found if isinstance(x.learner.agent, capability) and isinstance(x.learner.env, env)]


def mapped_examples(results: Results, most: int, env: type) -> list[Example]:
    """At most `most` examples whose agent can be asked about any state."""
    found = [each for each in examples(results, len(COLOURS), env=env) if each.learner.agent.maps_states]
    return [found[k] for k in spread(0, len(found) - 1, most)] if found else []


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


def draw_means(axes: Axes, results: Results, x: np.ndarray, values: np.ndarray) -> str:
    """Draw a `band` of values (learners, x) for each grid point shown, and return the sentences on that."""
    shown = shown_points(results)
    for point in shown:
        band(axes, x, values[sound_learners(results, point)], label=legend_label(results, point))
    return paragraph(averaging(results.settings.seeds), omission(results, shown))


def provenance(results: Results, shown: Sequence[Example]) -> str:
    """The sentences that say which learners are shown."""
    if len({each.seed for each in shown}) > 1:
        which = "Shown are " + "; ".join(each.name for each in shown)
    else:
        which = f"This is {shown[0].name}" if len(shown) == 1 else f"All are seed {shown[0].seed}"
    return paragraph(f"{which}.", omission(results, shown))
