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
        return 1 if self.direction == "maximize" else -1


@dataclass
class Comparison:
    learners: pd.DataFrame
    """Like `learners.parquet`."""
    keys: list[str]
    """The columns that tell settings apart."""
    objective: Objective

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`learners`, with each seed of a setting once, and the columns `setting`, `picks` and `score`."""
        rows = self.learners.drop_duplicates([*self.keys, "seed"])
        return rows.assign(
            setting=rows.groupby(self.keys, sort=False, dropna=False).ngroup() if self.keys else 0,
            picks=rows.seed.rank(method="dense") % 2 == 1,
            score=rows[self.objective.measure].astype(float),
            overflowed=rows.status == "overflowed",
            diverged=(rows.status == "overflowed")
            | rows.get("divergent", pd.Series(False, rows.index)).fillna(False).astype(bool),
        )

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row per setting, best first. Those that overflowed on the picking seeds come last."""
        rows = self.rows
        picking, held_out = (rows[half].groupby("setting") for half in (rows.picks, ~rows.picks))
        table = (
            rows.drop_duplicates("setting")
            .set_index("setting")[self.keys]
            .assign(
                picking_score=picking.score.mean(),
                held_out_score=held_out.score.mean(),
                **rows.groupby("setting").agg(
                    seeds=("seed", "size"), overflowed=("overflowed", "sum"), diverged=("diverged", "sum")
                ),
            )
        )
        order = pd.DataFrame(
            {"lost": picking.overflowed.mean(), "cost": -self.objective.sign * table.picking_score}
        )
        return table.loc[order.sort_values(["lost", "cost"], kind="stable").index]

    def held_out(self, setting: int) -> np.ndarray:
        return self.rows.score[(self.rows.setting == setting) & ~self.rows.picks].to_numpy()

    def label(self, setting: int) -> str:
        return point_label(self.ranking.loc[[setting], self.keys].dropna(axis=1).to_dict("index")[setting])

    def table(self, most: int) -> tuple[str, pd.DataFrame]:
        """The top of the ranking as text, and its caption."""
        top, name = self.ranking.head(most), self.objective.measure
        with np.errstate(invalid="ignore"):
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
        if "divergent" in self.learners:
            text["divergent"] = [f"{k} of {n}" for k, n in zip(top.diverged - top.overflowed, top.seeds)]
        caption = (
            f"The best {len(top)} of {len(self.ranking):,} settings by mean {name}. They are ranked on every "
            "other seed, and the rest are held out: quote the held-out figure, with its bootstrap interval."
        )
        return caption + " With one seed, none can be held out." * bool(self.rows.picks.all()), pd.DataFrame(
            text
        )
