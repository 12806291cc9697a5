"""Compares settings. The best is picked on half of the seeds and scored on the others.

Scoring on the seeds that did the picking would reward luck, and the more so the larger the grid.
"""

import itertools
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from dopatorch.analysis.statistics import mean_interval, number, paired_interval, with_interval
from dopatorch.errors import SettingError, Unknown
from dopatorch.training.grid import point_label, short_key

log = logging.getLogger(__name__)
AGENT_KEYS = ("agent", "agent._target_", "condition")
MOST_RIVALS = 8
ALL_PAIRS = 4  # settings, beyond which each is compared with the first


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


class Difference(NamedTuple):
    """How much more of a measure one setting has than another, on the same seeds."""

    mean: float
    low: float
    """With `high`, the 95% confidence interval."""
    high: float
    seeds: int
    """How many pairs it rests on."""
    left_out: int
    """The pairs in which a learner overflowed or lacks the measure."""
    first: str
    """The name of the setting from which the second is subtracted."""
    second: str


def _is_value(cell: Any, value: Any) -> bool:
    """Whether a table's cell holds a value. It may hold it as text."""
    if value is None:
        return pd.isna(cell) or cell in ("None", "null")
    try:
        return math.isclose(float(cell), float(value))
    except (TypeError, ValueError):
        return str(cell).lower() == str(value).lower() if isinstance(value, bool) else str(cell) == str(value)


def _cell(difference: Difference) -> str:
    text = with_interval(difference.mean, difference.low, difference.high)
    return f"{text}, without {difference.left_out} of the seeds" if difference.left_out else text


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

    @property
    def quantity(self) -> str:
        """What the scores are, with their window."""
        return self.meaning.removeprefix("median ") or self.objective.measure

    @cached_property
    def varied(self) -> list[str]:
        """The keys that have more than one value."""
        return [key for key in self.keys if self.ranking[key].nunique() > 1]

    @cached_property
    def rival_keys(self) -> list[str]:
        """The keys whose values are rivals, such as agents, and not settings to be tuned."""
        options = [key for key in self.varied if "." not in key and self.ranking[key].dtype.kind == "O"]
        keys = [key for key in AGENT_KEYS if key in self.varied]
        for key in options:
            if key not in keys and len(self.ranking[[*keys, key]].drop_duplicates()) <= MOST_RIVALS:
                keys.append(key)
        return keys

    @cached_property
    def rivals(self) -> dict[str, pd.DataFrame]:
        """Each rival's rows of `ranking`, by name, in the order of the sweep. With no rivals, all are one."""
        if not self.rival_keys:
            return {"": self.ranking}
        groups = [rows for _, rows in self.ranking.groupby(self.rival_keys, dropna=False)]
        groups.sort(key=lambda rows: rows.index.min())
        return {self.label(rows.index[0], self.rival_keys): rows for rows in groups}

    @cached_property
    def _by_setting(self) -> Any:
        return self.rows.set_index("seed").groupby("setting")

    def scores(self, setting: int, held_out: bool = True, measure: str = "score") -> pd.Series:
        """A setting's measure by seed, on the held-out seeds or on all."""
        rows = self._by_setting.get_group(setting)
        return (rows[~rows.picks] if held_out else rows)[measure].astype(float)

    @cached_property
    def _class_names(self) -> dict[tuple[str, str], str]:
        """By key and value, the classes of parts given from Python, where those alone tell them apart."""
        names: dict[tuple[str, str], str] = {}
        for key in self.keys:
            calls = [x for x in self.ranking[key].unique() if isinstance(x, str)]
            classes = [re.sub(r"^([A-Z]\w*)\(\w+=.*\)$", r"\1", call) for call in calls]
            if "." not in key and len(set(classes)) == len(calls):
                names |= {(key, call): name for call, name in zip(calls, classes)}
        return names

    def label(self, setting: int, keys: list[str] | None = None) -> str:
        """A setting's name, made of the keys that it has."""
        row = self.ranking.loc[[setting], keys or self.keys].dropna(axis=1)
        values = row.to_dict("index")[setting]
        return point_label({key: self._class_names.get((key, x), x) for key, x in values.items()})

    def _paired(self, first: int, second: int, held_out: bool, measure: str = "score") -> Difference:
        sides = [self.scores(setting, held_out, measure) for setting in (first, second)]
        pairs = pd.concat(sides, axis=1, join="inner")
        known = len(pairs.dropna())
        mean, low, high = map(float, paired_interval(*pairs.to_numpy().T))
        return Difference(mean, low, high, known, len(pairs) - known, self.label(first), self.label(second))

    def _matching(self, wanted: Mapping[str, Any] | str) -> pd.Index:
        """The settings that have these values or this name, best first."""
        if isinstance(wanted, str):
            if wanted in self.rivals:
                return self.rivals[wanted].index
            names = pd.Series(map(self.label, self.ranking.index), self.ranking.index)
            if wanted not in names.to_numpy():
                raise Unknown("setting", wanted, {*names, *self.rivals})
            return names.index[names == wanted]
        if not isinstance(wanted, Mapping):
            raise SettingError(
                f"a setting is a name or a dict such as {{'agent.alpha': 0.1}}, not {wanted!r}"
            )
        spelling = {short_key(key): key for key in self.keys}
        rows = self.ranking
        for key, value in wanted.items():
            if short_key(key) not in spelling:
                raise Unknown("swept key", key, self.keys)
            column = rows[spelling[short_key(key)]]
            rows = rows[[_is_value(cell, value) for cell in column]]
            if rows.empty:
                values = ", ".join(map(str, sorted(column.dropna().unique())[:20]))
                raise SettingError(f"no setting has {dict(wanted)}; {key} can be {values}")
        return rows.index

    def difference(
        self, first: Mapping[str, Any] | str, second: Mapping[str, Any] | str, measure: str | None = None
    ) -> Difference:
        """See `Results.difference`."""
        if len(self.ranking) < 2:
            raise SettingError("these results have one setting; a difference needs a grid or a multirun")
        measures = self.learners.select_dtypes(["number", "bool"]).columns.drop(self.keys, errors="ignore")
        if measure is not None and measure not in measures:
            raise Unknown("measure", measure, measures)
        sides = self._matching(first), self._matching(second)
        picked = any(len(settings) > 1 for settings in sides)
        found = self._paired(sides[0][0], sides[1][0], picked, measure or "score")
        if not found.seeds + found.left_out:
            seed = "held-out seed" if picked else "seed"
            raise SettingError(
                f"'{found.first}' and '{found.second}' share no {seed}; run them on more seeds"
            )
        if found.left_out:
            log.warning("%d seeds are left out: a learner overflowed, or lacks the measure.", found.left_out)
        return found

    def _differences(self, settings: list[int], picked: bool) -> tuple[str, pd.DataFrame]:
        if len(settings) <= ALL_PAIRS:
            pairs = list(itertools.combinations(settings, 2))
        else:
            pairs = [(setting, settings[0]) for setting in settings[1:]]
        found = [self._paired(*pair, picked) for pair in pairs]
        text = {
            "setting": [each.first for each in found],
            "minus": [each.second for each in found],
            "difference (95% interval)": list(map(_cell, found)),
            "seeds": [each.seeds for each in found],
        }
        caption = (
            f"Mean differences in {self.quantity}, paired by seed. "
            "Each interval stands alone, with no correction for their number."
        )
        if picked:
            caption += " These are the best settings of each, on the seeds that did not pick them."
        return caption, pd.DataFrame(text)

    def difference_tables(self) -> list[tuple[str, pd.DataFrame]]:
        """A table of the differences between the rivals' best settings, or between a few settings."""
        if self.rows.picks.all() or len(self.ranking) < 2:
            return []
        if 1 < len(self.rivals) < len(self.ranking):
            return [self._differences([rows.index[0] for rows in self.rivals.values()], picked=True)]
        if len(self.ranking) <= MOST_RIVALS:
            return [self._differences(sorted(self.ranking.index), picked=False)]
        return []

    def table(self, most: int) -> tuple[str, pd.DataFrame]:
        """A caption, and the top of the ranking as text, followed by the best of any rival that is lower."""
        leaders = [rows.index[0] for rows in self.rivals.values()][:MOST_RIVALS]
        ranks = pd.Series(range(1, len(self.ranking) + 1), self.ranking.index)
        top = self.ranking[(ranks <= most) | ranks.index.isin(leaders)]
        intervals = [mean_interval(self.scores(setting).to_numpy()) for setting in top.index]
        behind = [_cell(self._paired(setting, top.index[0], True)) for setting in top.index[1:]]
        text = {
            "rank": ranks[top.index].tolist(),
            "setting": list(map(self.label, top.index)),
            "picking seeds": list(map(number, top.picking_score)),
            "held-out seeds (95% interval)": [with_interval(*map(float, each)) for each in intervals],
            "minus the first": ["", *behind],
        }
        if top.overflowed.any():
            text["overflowed"] = [f"{k} of {n}" for k, n in zip(top.overflowed, top.seeds)]
        if top.missing.any():
            text["not known"] = [f"{k} of {n}" for k, n in zip(top.missing, top.seeds)]
        if "divergent" in self.learners:
            counts = zip(top.diverged - top.overflowed, top.judged - top.overflowed)
            text["divergent"] = [f"{k} of {n}" if n else "not known" for k, n in counts]
        count = len(self.ranking)
        shown = f"The best {most} of {count:,} settings" if count > most else "All settings, ranked"
        if len(top) > most:
            shown += f", and the best of each {' and '.join(self.rival_keys)},"
        caption = f"{shown} by the mean of {self.objective.measure} ({self.quantity})."
        if self.rows.picks.all():
            del text["held-out seeds (95% interval)"], text["minus the first"]
            caption += " With one seed, none can be held out, so the best scores are flattered."
        else:
            caption += (
                f" They are ranked on half of the {self.rows.seed.nunique():,} seeds, and the rest are held "
                "out: quote the held-out figure. The difference from the first is paired by held-out seed."
            )
        if not np.isfinite(self.rows.score[~self.rows.overflowed]).all():
            caption += " A setting ranks lower for each score that is not known or infinitely bad."
        return caption, pd.DataFrame(text)
