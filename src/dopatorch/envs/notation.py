"""Reads a design from a string such as `200 A+; 200 AB+; 1 B?`, or from a YAML list of phases.

design = phase {";" phase}
phase  = [name ":"] trial {("," | "/") trial} ["..."]
trial  = [count] {cue [options]} ["+" [options] | "-" [options]] ["?"] ["@" context]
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
    """Raise the error for a mistake at this place in a design."""
    raise BadValue("design", f" is not valid at {place}: {reason}") from None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(key for key in problem["loc"] if isinstance(key, str))
    return ": ".join(filter(None, (place, complaint(problem))))


class _Reader:
    """A parser with a method for each rule of the grammar. `within` says where its text lies in a list."""

    def __init__(self, text: str, within: str = "") -> None:
        self.text = text
        self.within = within
        self.position = 0

    def take(self, pattern: str) -> str:
        """Passes over what comes next and returns it, if it matches. Otherwise returns an empty string."""
        found = re.compile(pattern).match(self.text, self.here())
        taken = found[0] if found else ""
        self.position += len(taken)
        return taken

    def here(self) -> int:
        """Passes over any spaces, and returns the position after them."""
        while self.text[self.position : self.position + 1].isspace():
            self.position += 1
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
        more = bool(self.take(r"\("))
        while more:
            start = self.here()
            key = self.need(rf"{LETTER}+", "an option, such as at=10").lower()
            if key in values:
                cause = ", by the '-'" if key in fixed else ""
                self.fail(f"'{key}' is already set{cause}", start)
            self.need("=", "'='")
            numbers = [self.number()]
            while self.take(r"\|"):
                numbers.append(self.number())
            values[key] = numbers if len(numbers) > 1 else numbers[0]
            self.entry(kind, values, start)  # so that a mistake is shown at its option
            more = self.need("[,)]", "',' or ')'") == ","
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
        count = int(self.take(r"\d{1,18}") or 1)
        cues = self.cues()
        sign = self.take("[-+−–]")
        fixed = {} if sign == "+" else {"p": 0}
        reward = self.options(Reward, **fixed) if sign else False
        probe = bool(self.take(r"\?"))
        if not (sign or probe):
            self.fail("expected a cue, '+' for a reward, '-' for none, or '?' for a probe")
        context = self.need(r"\w+", "the name of a context") if self.take("@") else None
        values = {"count": count, "cues": cues, "reward": reward, "probe": probe, "context": context}
        return self.entry(Trial, values, start)

    def phase(self) -> Phase:
        name = self.take(rf"{LETTER}(?:[\w\s]|-(?={LETTER}))*:").removesuffix(":")
        trials = [self.trial()]
        joint = ""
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
    """Returns the design in a string, or in a list whose phases and trials are strings or mappings."""
    if isinstance(given, Design):
        return given
    if isinstance(given, str):
        phases = _Reader(given).whole(_Reader.phases)
    elif isinstance(given, list | tuple) and given:
        phases = [phase for k, each in enumerate(given, 1) for phase in _phases(each, f"phase {k}")]
    else:
        refuse("its start", "it should be a string such as '200 A+; 1 A?', or a list of phases")
    if repeating := [number for number, phase in enumerate(phases[:-1], 1) if phase.repeat]:
        refuse(f"phase {repeating[0]}", "only the last phase can repeat")
    trials = [trial for phase in phases for trial in phase.trials]
    cues = {name for trial in trials for name in (*trial.cues, trial.context) if name is not None}
    return Design(phases=tuple(phases), cues=tuple(sorted(cues)))
