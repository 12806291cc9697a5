"""States, options and trials of several steps: each kind of table becomes one with a row for each choice."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.codes import MAX_ARMS, MISSED, as_codes, counted, in_order, is_missed
from dopatorch.animals.fitting.settings import Code
from dopatorch.animals.sheets import MISSING, listed
from dopatorch.animals.tables import Table, labels
from dopatorch.errors import BadValue, SettingError

MAX_STATES = 10_000
FOUR_CODES = {"1": ("A", 0), "2": ("A", 1), "3": ("B", 0), "4": ("B", 1)}
CLEARLY_CROSSED = 8  # more rare transitions than common ones, which has odds of 1 in 880 at most


def unfolded(table: Table, arms: Sequence[Code] | None, skipped: set[str]) -> Table:
    """A two-step task with a row for each trial, as a table with a row for each step."""
    cells = table.cells
    first = as_codes(cells.choice)
    second = as_codes(cells["choice 1"])
    done = ~is_missed(first, skipped) & ~is_missed(second, skipped)
    names = list(as_codes(arms)) if arms else _two(table, "choice", first[done])
    if "state" in cells:
        state = as_codes(cells.state)
        if (blank := done & is_missed(state, skipped)).any():
            raise table.error("state", blank, ", but the trial has both choices")
        for name in _two(table, "state", state[done]):
            own = second[done & (state == name)]
            if not own.isin(names).all():
                second[own.index] = own.map(dict(zip(_two(table, "choice 1", own), names)))
    else:
        if (stray := done & ~second.isin(FOUR_CODES)).any() or second[done].isin(["1", "2"]).all():
            advice = (
                "; without columns.state, it should be 1 or 2 in one second state, and 3 or 4 in the other"
            )
            raise table.error("choice 1", stray if stray.any() else done, advice)
        state = second.map({code: name for code, (name, _) in FOUR_CODES.items()})
        second = second.map({code: names[k] for code, (_, k) in FOUR_CODES.items()})
    unpaid = dict.fromkeys(table.parts("reward"), "")
    stages = [
        cells.assign(step="1", state="first stage", choice=first.where(done, ""), **unpaid),
        cells.assign(step="2", state=state, choice=second.where(done, "")),
    ]
    both = pd.concat(stages).sort_index(kind="stable").drop(columns="choice 1")
    origins = table.origins.loc[both.index].reset_index(drop=True)  # type: ignore[union-attr]
    return dataclasses.replace(table, cells=both.reset_index(drop=True), origins=origins)


def _two(table: Table, column: str, codes: pd.Series) -> list[str]:
    found = in_order(codes)
    if len(found) != 2:
        raise SettingError(
            f"{table.name}: a two-step task has two codes of {table.headings[column]} in each state, not "
            f"{counted(codes, found) or 'none'}. If one means no response, add missed=CODE"
        )
    return found


def offers(table: Table, codes: pd.Series, positions: Sequence[Code] | None) -> tuple[pd.Series, pd.Series]:
    """The code of the option that each row chose, and all those on offer, by row."""
    columns = [as_codes(table.cells[column]) for column in table.parts("options")]
    if positions is not None:
        sides = list(as_codes(positions))
        if not len(columns) == len(set(sides)) == len(sides) > 1:
            raise BadValue(
                "positions", f"={positions} is not valid: it needs a code for each of columns.options"
            )
        if (stray := codes.notna() & ~codes.isin(sides)).any():
            advice = "if it means no response, add missed=CODE"
            raise table.error(
                "choice", stray, f", which is not among the positions {listed(sides)}; {advice}"
            )
        codes = pd.concat([column[codes == side] for side, column in zip(sides, columns)]).reindex(
            codes.index
        )
    if len(columns) == 1:
        columns = [as_codes(table.cells.options.str.findall(r"[^\s,;|/()\[\]{}'\"]+").explode().dropna())]
    offered = pd.concat(columns)
    offered = offered[~offered.isin(MISSING) & codes.notna()[offered.index].to_numpy()]
    taken = (offered == codes[offered.index]).groupby(level=0).any().reindex(codes.index, fill_value=False)
    if (stray := codes.notna() & ~taken).any():
        advice = "add missed=CODE if it means no response, or positions=[…] if it names a column of options"
        raise table.error("choice", stray, f", which is not among the options on offer; {advice}")
    return codes, offered


def evident_options(table: Table, chosen: pd.Series, offered: pd.Series) -> list[str]:
    """All the options. One that nobody took may stand for an empty place, and would bias the likelihood."""
    options = in_order(offered)
    taken = in_order(chosen.dropna())
    if untaken := [each for each in options if each not in taken]:
        raise SettingError(
            f"{table.place((offered == untaken[0]).idxmax())} offers {untaken[0]!r}, which nobody ever "
            f"chose. If it is an option, add arms=[{','.join(options)}]; if not, arms=[{','.join(taken)}]"
        )
    return options


def states(table: Table) -> pd.Series:
    """Each row's state, as a category."""
    found = labels(table, "state").astype("category")
    if (count := len(found.cat.categories)) > MAX_STATES:
        raise SettingError(
            f"{table.name} has {count:,} states, and the limit is {MAX_STATES:,}; check columns.state"
        )
    return found


def moves(table: Table, visits: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """From the visits of a walk, a row for each move, and the mask of the moves that were on offer.

    A state's options are the states that anyone went to from it, in their order. A visit's reward is that of
    the move that led to it.
    """
    following = visits[["state", "reward", "ends"]].shift(-1)
    trials = visits.assign(next_state=following.state, reward=following.reward, ends=following.ends)
    trials = trials[~visits.ends].astype({"ends": bool})
    if trials.empty:
        raise SettingError(f"{table.name} has no trial with two visits, and so no move; check columns.trial")
    neighbour = trials.next_state.cat.codes.groupby(trials.state.cat.codes).rank("dense").astype(int) - 1
    degree = neighbour.groupby(trials.state.cat.codes).transform("max") + 1
    if not 2 <= degree.max() <= MAX_ARMS:
        raise SettingError(
            f"{table.name}: the state with the most ways on has {degree.max()}, and a walk needs 2 to "
            f"{MAX_ARMS}; check columns.state"
        )
    return trials.assign(choice=neighbour), np.arange(degree.max()) < degree.to_numpy()[:, None]


def as_two_step(trials: pd.DataFrame, arms: Sequence[str]) -> pd.DataFrame | None:
    """The rows with `common` and `crossed`, if they are those of a two-step task.

    A session is crossed if the first arm usually leads to the later state. Each session goes by its own
    majority, but only once some session is clearly crossed.
    """
    done = trials[trials.choice != MISSED]
    first = done[~done.ends]
    second = done[done.ends]
    order = [*first.state.unique(), *second.state.sort_values().unique()]
    has_two_stages = (second.step == 1).all() and first.state.nunique() == 1 and not first.reward.any()
    if not (has_two_stages and len(arms) == 2 and len(order) == len(set(order)) == 3):
        return None
    straight = pd.Series(first.choice.to_numpy() == (second.state == order[2]), second.index)
    lead = (2 * straight - 1).reindex(trials.index).groupby([trials.subject, trials.session]).transform("sum")
    crossed = (lead < 0) & (lead.min() <= -CLEARLY_CROSSED)
    common = (straight != crossed[second.index]).reindex(trials.index).astype("boolean")
    common = common.groupby([trials.subject, trials.session, trials.trial]).transform("last")
    return trials.assign(state=trials.state.cat.set_categories(order), common=common, crossed=crossed)
