"""Reads a table of choices, and says how it was understood."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dopatorch.animals.fitting import steps
from dopatorch.animals.fitting.codes import (
    MISSED,
    as_codes,
    counted,
    is_missed,
    read_arms,
    read_rewards,
)
from dopatorch.animals.fitting.design import Given, design
from dopatorch.animals.fitting.layouts import gather
from dopatorch.animals.fitting.settings import Code
from dopatorch.animals.headings import plain
from dopatorch.animals.sheets import listed
from dopatorch.animals.tables import Table
from dopatorch.errors import BadValue, SettingError

Rewards = Sequence[float] | Literal["any"] | None


@dataclass(frozen=True)
class Choices:
    """Subjects' choices, ready to be fitted."""

    trials: pd.DataFrame
    """A row for each choice: `subject`, `session`, `line`, `choice` (an index of `arms`, or `MISSED`) and
    `reward`. Each run's rows are together, and in order. Where the table has them, there are also:

    - `group` and `file`;
    - `stimulus`, with the `trial`'s number in its session;
    - `offered_ARM`, true if that arm was on offer;
    - `state`, a category, with `trial`, `step` and whether the trial `ends` there;
    - in a walk, `next_state`;
    - in a two-step task, `common`, and `crossed` where the first arm usually leads to the later state.
    """
    arms: list[str]
    notes: Sequence[str] = ()
    """What was read, in words."""

    @property
    def answered(self) -> pd.DataFrame:
        """The rows that have a choice."""
        return self.trials[self.trials.choice != MISSED]

    @property
    def runs(self) -> pd.Series:
        """For each row, the number of the learner that lives through it: one per session and stimulus."""
        keys = [key for key in ("subject", "session", "stimulus") if key in self.trials]
        return self.trials.groupby(keys, sort=False).ngroup()

    @property
    def subjects(self) -> pd.Index:
        """In the order of the table."""
        return pd.Index(self.trials.subject.unique(), name="subject")

    @property
    def is_two_step(self) -> bool:
        """Whether the task is the two-step task."""
        return "crossed" in self.trials

    @property
    def has_steps(self) -> bool:
        """Whether a trial can have several steps."""
        return "ends" in self.trials and ("next_state" in self.trials or not self.answered.ends.all())

    @property
    def states(self) -> np.ndarray:
        """The number of each answered row's state."""
        answered = self.answered
        return answered.state.cat.codes.to_numpy(int) if "state" in answered else np.zeros(len(answered), int)

    @property
    def offered(self) -> np.ndarray | None:
        """Which arms were on offer, (answered rows, arms), if not all always were."""
        columns = _offer_columns(self.arms)
        return self.answered[columns].to_numpy(bool) if columns[0] in self.trials else None

    @property
    def free(self) -> pd.Series:
        """For each row, whether it has a choice that was not forced: one among several options."""
        options = (
            len(self.arms) if self.offered is None else self.trials[_offer_columns(self.arms)].sum(axis=1)
        )
        return (self.trials.choice != MISSED) & (options > 1)

    @property
    def situations(self) -> np.ndarray:
        """For each answered row, a number that it shares with those of the same state and options."""
        offered = self.offered
        seen = self.states[:, None] if offered is None else np.column_stack([self.states, offered])
        return pd.DataFrame(seen).groupby(list(range(seen.shape[1]))).ngroup().to_numpy()

    @property
    def chance(self) -> np.ndarray:
        """Each subject's −ln likelihood, if it chose at random among the arms on offer."""
        subject = self.subjects.get_indexer(self.answered.subject)
        options = np.full(len(subject), len(self.arms)) if self.offered is None else self.offered.sum(1)
        return np.bincount(subject, np.log(options))

    @property
    def payers(self) -> list[str]:
        """What a schedule describes: the arms, or in a two-step task those of each second state."""
        if self.is_two_step:
            return [f"{state}_{arm}" for state in self.trials.state.cat.categories[1:] for arm in self.arms]
        return self.arms

    @property
    def schedule(self) -> np.ndarray | None:
        """The chance of the higher reward, (answered rows, `payers`), if the table gave it."""
        columns = _schedule_columns(self.payers)
        return self.answered[columns].to_numpy() if columns[0] in self.trials else None


def read_choices(
    data: str | Path | pd.DataFrame,
    columns: Given | None = None,
    arms: Sequence[Code] | None = None,
    missed: Code | Sequence[Code] | None = None,
    rewards: Rewards = None,
    positions: Sequence[Code] | None = None,
) -> Choices:
    """The choices in a text file, a workbook, a directory of them, or a DataFrame. See `FitSettings`."""
    found = gather(data, columns or {})
    table = found.table
    arms = found.layout.arms if arms is None else arms
    positions = found.layout.positions if positions is None else positions
    named = set(as_codes([missed] if isinstance(missed, Code) else missed or []))
    skipped = named | set(as_codes(found.layout.missed)) - set(as_codes(arms or []))
    unused = named.difference(*(as_codes(table.cells[column]) for column in table.parts("choice")))
    if positions is not None and "options" not in table.cells:
        raise BadValue("positions", " needs columns.options, with a column for each")
    if "choice 1" in table.cells:
        table = steps.unfolded(table, arms, skipped)
    trials, warnings = design(table, found.columns)
    everyone = trials.subject
    if "state" in table.cells:
        trials["ends"] = trials.step.shift(-1, fill_value=0) == 0
    if "choice" in table.cells:
        choices = _chosen(table, trials, arms, positions, skipped, rewards)
    elif arms or named:
        raise BadValue("arms" if arms else "missed", " needs a column of choices")
    else:
        choices = _walked(table, trials, rewards)
    trials = choices.trials.join(_schedule(table, found.columns.get("schedule", "auto"), choices))
    if unused:  # no error, as one of a batch of tables may have no misses
        warnings.append(f"No trial has the missed code {listed(sorted(unused))}.")
    responded = choices.trials.subject[choices.free].unique()
    if not len(responded):
        raise SettingError(f"{table.name} has no choice among several options; check columns.options")
    if len(silent := everyone[~everyone.isin(responded)].unique()):
        warnings.append(f"Left out, as they were always forced or never responded: {listed(silent)}.")
    choices = Choices(trials[trials.subject.isin(responded)].reset_index(drop=True), choices.arms)
    return dataclasses.replace(choices, notes=[*found.notes, *_statement(table, choices), *warnings])


def _chosen(
    table: Table,
    trials: pd.DataFrame,
    arms: Sequence[Code] | None,
    positions: Sequence[Code] | None,
    skipped: set[str],
    rewards: Rewards,
) -> Choices:
    codes = as_codes(table.cells.choice)
    offered = None
    if "options" in table.cells:
        absent = is_missed(codes, skipped, list(as_codes(positions or arms or [])))
        codes, offered = steps.offers(table, codes.mask(absent), positions)
        arms = arms or steps.evident_options(table, codes, offered)
        codes = codes.fillna("")
        skipped = set()
    names, choice = read_arms(table, codes, arms, skipped)
    if "ends" in trials:
        whole = choice.groupby([trials.subject, trials.session, trials.trial]).transform("min") != MISSED
        if not whole.any():
            advice = "leave out the rows that only name a trial's last state"
            raise SettingError(f"{table.name} has no trial with a choice at every step; {advice}")
        choice = choice.where(whole, MISSED)
    answered = table.rows(choice != MISSED)
    rows = trials.loc[answered.cells.index]
    if "state" in table.cells:
        trials["state"] = steps.states(answered)
    trials["choice"] = choice
    due = rows.get("ends", pd.Series(True, rows.index))
    trials["reward"] = read_rewards(answered, rows.subject, due, rewards)
    if offered is not None:
        for arm, column in zip(names, _offer_columns(names)):
            trials[column] = trials.index.isin(offered.index[offered == arm])
    two_step = steps.as_two_step(trials, names) if "state" in trials and offered is None else None
    return Choices(trials if two_step is None else two_step, names)


def _walked(table: Table, visits: pd.DataFrame, rewards: Rewards) -> Choices:
    reward = read_rewards(table, visits.subject.sort_index(), pd.Series(False, table.cells.index), rewards)
    trials, offered = steps.moves(table, visits.assign(state=steps.states(table), reward=reward))
    arms = [str(k + 1) for k in range(offered.shape[1])]
    return Choices(trials.join(pd.DataFrame(offered, trials.index, _offer_columns(arms))), arms)


def _offer_columns(arms: Sequence[str]) -> list[str]:
    return [f"offered_{arm}" for arm in arms]


def _schedule_columns(arms: Sequence[str]) -> list[str]:
    return [f"reward_probability_{arm}" for arm in arms]


def _schedule(table: Table, given: object, choices: Choices) -> pd.DataFrame:
    names = _schedule_columns(choices.payers)
    columns = table.parts("schedule")
    rows = choices.answered
    if given == "auto":
        found = {plain(table.headings[column]): column for column in columns}
        columns = [found[name] for name in dict.fromkeys(map(plain, names)) if name in found]
    paid = rows.reward[rows.ends] if choices.is_two_step else rows.reward
    usable = len(columns) == len(names) and paid.nunique() == 2
    usable &= choices.is_two_step or not choices.has_steps
    if given is None or (given == "auto" and not usable):
        return pd.DataFrame(index=rows.index)
    if not usable:
        needs = f"a column for each of the arms {listed(choices.payers)}, and rewards of exactly two values"
        needs += ", in trials of one step or a two-step task" if choices.has_steps else ""
        raise BadValue("columns.schedule", f"={given} is not valid: it needs {needs}; null goes without")
    table = table.rows(choices.trials.choice.sort_index() != MISSED)
    odds = pd.DataFrame({column: table.numbers(column) for column in columns}, table.cells.index)
    if choices.offered is not None:  # an arm that is not on offer needs none
        odds = odds.where(pd.DataFrame(choices.offered, rows.index, columns), odds.fillna(0))
    for column in columns:
        if (wrong := ~odds[column].between(0, 1)).any():
            raise table.error(column, wrong, ", which is no probability; columns.schedule=null goes without")
    return odds.set_axis(names, axis=1)


def _statement(table: Table, choices: Choices) -> list[str]:
    trials = choices.trials
    answered = choices.answered
    sessions = len(trials.groupby(["subject", "session"]))
    unit = "steps" if choices.has_steps else "trials"
    values = np.unique(answered.reward)
    rewards = f"{len(values):,} values from {values[0]:g} to {values[-1]:g}"
    if len(values) <= 6:
        rewards = counted(answered.reward.map("{:g}".format), [f"{x:g}" for x in values], unit)
    used = [
        (key.split()[0], name)
        for key, name in table.headings.items()
        if not key.startswith(("like", "schedule"))
    ]
    whole = int(answered.ends.sum()) if "ends" in trials else len(answered)
    missed = (int(trials.ends.sum()) if "ends" in trials else len(trials)) - whole
    forced = len(answered) - choices.free.sum()
    return [
        "Columns: " + ", ".join(f"{key} = {name}" for key, name in dict.fromkeys(used)) + ".",
        f"Subjects: {len(choices.subjects):,}. Sessions: {sessions:,}. "
        f"Trials: {whole:,} with a choice, and {missed:,} missed.",
        *([f"Forced, with one option: {forced:,} {unit}. BIC does not count them."] if forced else ()),
        *(_about_states(choices) if "state" in trials else ()),
        f"Arms: {counted(answered.choice.map(dict(enumerate(choices.arms))), choices.arms, unit)}.",
        f"Rewards: {rewards}.",
    ]


def _about_states(choices: Choices) -> list[str]:
    rows = choices.answered
    states = list(rows.state.cat.categories)
    lengths = sorted({rows.step[rows.ends].min() + 1, rows.step.max() + 1})
    notes = [
        f"States ({len(states):,}): {listed(states)}. Steps to a trial: {' to '.join(map(str, lengths))}."
    ]
    if "next_state" in rows:
        notes.append("A choice is a move. Arm k is the kth of the states that anyone went to from there.")
        if stays := (rows.next_state == rows.state).sum():
            notes.append(
                f"{stays:,} of the {len(rows):,} moves stay in place, and count as choices. If the rows are "
                "video frames, keep only the first of each visit."
            )
    if choices.is_two_step:
        note = f"Two-step task: {choices.arms[0]} usually leads to state {states[1]}"
        if crossed := len(rows[rows.crossed].groupby(["subject", "session"])):
            note += f", but the other way round in {crossed:,} sessions"
        notes.append(f"{note}. {rows.common.mean():.0%} of the transitions are common.")
    return notes
