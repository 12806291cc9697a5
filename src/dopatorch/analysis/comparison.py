"""Compares settings. The best is picked on half of the seeds and scored on the others.

Scoring on the seeds that did the picking would reward luck, and the more so the larger the grid.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from dopatorch.analysis.statistics import mean_interval, number
from dopatorch.training.grid import point_label


@dataclass(frozen=True)
class Objective:
    """The measure by which settings are ranked, and which a job returns to a sweeper."""

    measure: str = "final_return"
    direction: Literal["maximize", "minimize"] = "maximize"
    ranked: bool = True
    """False where the experiment's own grid is a comparison with no best setting, however large it is."""

    @property
    def sign(self) -> int:
        """1 if more is better, and −1 if less is."""
        return 1 if self.direction == "maximize" else -1


@dataclass
class Comparison:
    """The settings of a grid or a multirun, ranked by an objective."""

    learners: pd.DataFrame
    """Like `learners.parquet`."""
    keys: list[str]
    """The columns that tell settings apart."""
    objective: Objective
    meaning: str = ""
    """The label of the objective's measure, which states its window."""

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`learners`, with each seed of a setting once, and the columns that the ranking needs."""
        rows = self.learners.drop_duplicates([*self.keys, "seed"])
        overflowed = rows.status == "overflowed"
        divergent = rows.get("divergent", pd.Series(False, rows.index)).astype("boolean")
        return rows.assign(
            setting=rows.groupby(self.keys, sort=False, dropna=False).ngroup() if self.keys else 0,
            picks=rows.seed.rank(method="dense") % 2 == 1,
            score=rows[self.objective.measure].astype(float),
            overflowed=overflowed,
            missing=rows[self.objective.measure].isna() & ~overflowed,
            diverged=overflowed | divergent.fillna(False).astype(bool),
            judged=overflowed | divergent.notna(),
        )

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row per setting, best first.

        On the picking seeds, fewer overflows come first. Then come fewer scores that are missing or
        infinitely bad, such as a learning time of "never", and then the better mean of the other scores.
        """
        rows = self.rows
        picking = rows[rows.picks].groupby("setting")
        held_out = rows[~rows.picks].groupby("setting")
        settings = rows.groupby("setting")
        table = (
            rows.drop_duplicates("setting")
            .set_index("setting")[self.keys]
            .assign(
                picking_score=picking.score.mean(),
                held_out_score=held_out.score.mean(),
                seeds=settings.size(),
                **settings[["overflowed", "diverged", "judged", "missing"]].sum(),
            )
        )
        cost = -self.objective.sign * rows.score
        failed = ~(cost < np.inf)
        order = rows.assign(failed=failed, cost=cost.mask(failed))[rows.picks]
        order = order.groupby("setting")[["overflowed", "failed", "cost"]].mean().reindex(table.index)
        return table.loc[order.sort_values(list(order.columns), kind="stable").index]

    def held_out(self, setting: int) -> np.ndarray:
        """The scores of a setting's held-out seeds."""
        return self.rows.score[(self.rows.setting == setting) & ~self.rows.picks].to_numpy()

    def label(self, setting: int) -> str:
        """A setting's name, made of the keys that it has."""
        row = self.ranking.loc[[setting], self.keys].dropna(axis=1)
        return point_label(row.to_dict("index")[setting])

    def table(self, most: int) -> tuple[str, pd.DataFrame]:
        """A caption, and the top of the ranking as text."""
        top = self.ranking.head(most)
        name = self.objective.measure
        if self.meaning:
            name += f" ({self.meaning.removeprefix('median ')})"
        intervals = [mean_interval(self.held_out(setting)) for setting in top.index]
        text = {
            "rank": range(1, len(top) + 1),
            "setting": list(map(self.label, top.index)),
            "picking seeds": list(map(number, top.picking_score)),
            "held-out seeds": list(map(number, top.held_out_score)),
            "95% interval": [
                f"{number(x.low)} to {number(x.high)}" if np.isfinite(x.low) else "–" for x in intervals
            ],
            "overflowed": [f"{k} of {n}" for k, n in zip(top.overflowed, top.seeds)],
        }
        if top.missing.any():
            text["not known"] = [f"{k} of {n}" for k, n in zip(top.missing, top.seeds)]
        if "divergent" in self.learners:
            counts = zip(top.diverged - top.overflowed, top.judged - top.overflowed)
            text["divergent"] = [f"{k} of {n}" if n else "not known" for k, n in counts]
        caption = (
            f"The best {len(top)} of {len(self.ranking):,} settings by mean {name}. They are ranked on every "
            "other seed, and the rest are held out: quote the held-out figure, with its confidence interval."
        )
        if self.rows.picks.all():
            caption += " With one seed, none can be held out."
        if not np.isfinite(self.rows.score[~self.rows.overflowed]).all():
            caption += " A setting ranks lower for each score that is not known or infinitely bad."
        return caption, pd.DataFrame(text)
