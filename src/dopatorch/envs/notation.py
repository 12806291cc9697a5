"""Reads a design from a string such as `200 A+; 200 AB+; 1 B?`, or from a YAML list of phases.

design = phase {";" phase}
phase  = [name ":"] trial {("," | "/") trial} ["..."]
trial  = [count] {cue [options]} ["+" [options] | "-" [options]] ["?"]
"""

import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError

from dopatorch.checks import complaint
from dopatorch.envs.design import Cue, Design, Entry, Phase, Reward, Trial
from dopatorch.errors import BadValue

E = TypeVar("E", bound=Entry)
T = TypeVar("T")
LETTER = r"[^\W\d_]"
NUMBER = r"[-+−]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
ORDERS = {",": "shuffled", "/": "alternating"}
CONTEXT = 24  # characters to each side of a mistake


def refuse(place: str, reason: str) -> NoReturn:
    raise BadValue("design", f" is not valid at {place}: {reason}") from None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(key for key in problem["loc"] if isinstance(key, str))
    return ": ".join(filter(None, (place, complaint(problem))))


class _Reader:
    def __init__(self, text: str, within: str = "") -> None:
        self.text, self.within, self.position = text, within, 0

    def take(self, pattern: str) -> str:
        """What comes next, if it matches. Spaces are passed over."""
        self.position = re.compile(r"\s*").match(self.text, self.position).end()  # type: ignore[union-attr]
        found = re.compile(pattern).match(self.text, self.position)
        self.position += len(found[0]) if found else 0
        return found[0] if found else ""

    def here(self) -> int:
        self.take("")
        return self.position

    def fail(self, reason: str, at: int | None = None) -> NoReturn:
        at = self.position if at is None else at
        marked = f"{self.text[max(0, at - CONTEXT) : at]}▸{self.text[at : at + CONTEXT]}"
        refuse(f"{self.within}character {at + 1}, '{' '.join(marked.split())}'", reason)

    def need(self, pattern: str, what: str) -> str:
        return self.take(pattern) or self.fail(f"expected {what}")

    def entry(self, kind: type[E], values: dict[str, Any], at: int) -> E:
        try:
            return kind.model_validate(values)
        except ValidationError as error:
            self.fail(_first_problem(error), at)

    def whole(self, read: Callable[["_Reader"], T]) -> T:
        found = read(self)
        if self.here() < len(self.text):
            self.fail("expected the end, ';' before a phase, or ',' or '/' before a trial")
        return found

    def number(self) -> int | float:
        text = self.need(NUMBER, "a number").replace("−", "-")
        return int(text) if re.fullmatch(r"[-+]?\d{1,18}", text) else float(text)

    def options(self, kind: type[E], **fixed: Any) -> E:
        values = dict(fixed)
        more = self.take(r"\(")
        while more:
            start, key = self.here(), self.need(rf"{LETTER}+", "an option, such as at=10").lower()
            if key in values:
                self.fail(f"'{key}' is already set" + ", by the '-'" * (key in fixed), start)
            self.need("=", "'='")
            numbers = [self.number()]
            while self.take(r"\|"):
                numbers.append(self.number())
            values[key] = numbers if len(numbers) > 1 else numbers[0]
            self.entry(kind, values, start)
            more = self.need("[,)]", "',' or ')'").strip(")")
        return kind.model_validate(values)

    def cues(self) -> dict[str, Cue]:
        cues: dict[str, Cue] = {}
        while True:
            start = self.here()
            if word := self.take("[a-z]{3,}|[A-Z][a-z]{2,}"):
                self.fail(f"each letter is a cue; write [{word}] for one cue, or [{']['.join(word)}]", start)
            if not (name := self.take(rf"{LETTER}|\[\s*\w[\w\s-]*\]")):
                return cues
            if name == "x" and not cues and self.take(rf"{LETTER}|\["):
                self.fail("a count takes no 'x'; write [x] if it is a cue", start)
            if (name := " ".join(name.strip("[]").split())) in cues:
                self.fail(f"the trial has cue {name} twice", start)
            cues[name] = self.options(Cue)

    def trial(self) -> Trial:
        start = self.here()
        count, cues = int(self.take(r"\d{1,18}") or 1), self.cues()
        sign = self.take("[-+−–]")
        reward = self.options(Reward) if sign == "+" else self.options(Reward, p=0) if sign else False
        probe = bool(self.take(r"\?"))
        if not (sign or probe):
            self.fail("expected a cue, '+' for a reward, '-' for none, or '?' for a probe")
        return self.entry(Trial, {"count": count, "cues": cues, "reward": reward, "probe": probe}, start)

    def phase(self) -> Phase:
        name = self.take(rf"{LETTER}(?:[\w\s]|-(?={LETTER}))*:").removesuffix(":")
        trials, joint = [self.trial()], ""
        while mark := self.take("[,/]"):
            if joint not in ("", mark):
                self.fail("a phase is shuffled with ',' or alternates with '/', not both", self.position - 1)
            joint = mark
            trials.append(self.trial())
        values = {"name": " ".join(name.split()), "order": ORDERS[joint or ","], "trials": trials}
        return Phase.model_validate(values | {"repeat": bool(self.take(r"\.\.\.|…"))})

    def phases(self) -> list[Phase]:
        phases = [self.phase()]
        while self.take(";") and self.here() < len(self.text):
            phases.append(self.phase())
        return phases


def _entry(kind: type[E], given: Any, place: str) -> E:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        refuse(place, _first_problem(error))


def _trial(given: Any, place: str) -> Trial:
    if isinstance(given, str):
        return _Reader(given, f"{place}, ").whole(_Reader.trial)
    return _entry(Trial, given, place)


def _phases(given: Any, place: str) -> list[Phase]:
    if isinstance(given, str):
        return _Reader(given, f"{place}, ").whole(_Reader.phases)
    if isinstance(given, dict):
        given = {
            key: [_trial(each, f"{place}, trial {k}") for k, each in enumerate(value, 1)]
            if str(key).lower() == "trials" and isinstance(value, list)
            else value
            for key, value in given.items()
        }
    return [_entry(Phase, given, place)]


def read_design(given: Any) -> Design:
    """From one string, or from a list in which each phase, and each trial, is a string or a mapping."""
    if isinstance(given, Design):
        return given
    if isinstance(given, str):
        phases = _Reader(given).whole(_Reader.phases)
    elif isinstance(given, list | tuple) and given:
        phases = [phase for k, each in enumerate(given, 1) for phase in _phases(each, f"phase {k}")]
    else:
        refuse("its start", "it should be a string such as '200 A+; 1 A?', or a list of phases")
    for number in (number for number, phase in enumerate(phases[:-1], 1) if phase.repeat):
        refuse(f"phase {number}", "only the last phase can repeat")
    cues = {name for phase in phases for trial in phase.trials for name in trial.cues}
    return Design(phases=tuple(phases), cues=tuple(sorted(cues)))
