"""Errors that are the user's to fix. The command prints them as one line."""

import contextlib
import difflib
import re
import sys
from collections.abc import Iterable, Iterator

NEAR = 0.7  # the share of two names that must be alike
MOST_LISTED = 12


class SettingError(ValueError):
    """A setting, an input file or a combination of parts that cannot be run."""


class Unavailable(SettingError):
    """A run's learners can be neither restored nor trained again. What the run stored is still good."""


class BadValue(SettingError):
    """A value that one setting cannot take."""

    def __init__(self, name: str, complaint: str) -> None:
        super().__init__(name, complaint)
        self.name, self.complaint = name, complaint

    def __str__(self) -> str:
        return self.name + self.complaint


class Unknown(SettingError):
    """A name that does not exist. The message gives the nearest one that does, if that is near."""

    def __init__(self, kind: str, name: str, valid: Iterable[str]) -> None:
        self.kind, self.name, self.valid = kind, name, sorted(valid)
        super().__init__(kind, name, self.valid)

    def __str__(self) -> str:
        message = f"unknown {self.kind} '{self.name}'"
        near = [each for each in self.valid if _is_near(str(self.name), each)]
        if nearest := difflib.get_close_matches(str(self.name), near, n=1, cutoff=0):
            return f"{message}; did you mean '{nearest[0]}'?"
        if 0 < len(self.valid) <= MOST_LISTED:
            return f"{message}; there are {', '.join(self.valid)}"
        return message


def _is_near(name: str, other: str) -> bool:
    """Dotted names go by their last words, since a long way to them makes any two look alike."""
    ours, theirs = (re.split(r"[./]", each)[-1].lower() for each in (name, other))
    if min(len(ours), len(theirs)) >= 3 and (ours.startswith(theirs) or theirs.startswith(ours)):
        return True
    return difflib.SequenceMatcher(None, ours, theirs).ratio() >= NEAR


def complain(error: Exception, who: str = "dopatorch") -> int:
    """Print an error as one line, and return the exit status for it."""
    print(f"{who}: error:", *str(error).split(), file=sys.stderr)
    return 2 if isinstance(error, SettingError) else 1


@contextlib.contextmanager
def within(path: str) -> Iterator[None]:
    """Put `path` before the names of the settings that errors speak of."""

    def full(name: str) -> str:
        own_group = path == "agent" and name.startswith(("features.", "policy."))
        return name if own_group else f"{path}.{name}"

    try:
        yield
    except BadValue as error:
        raise BadValue(full(error.name), error.complaint) from None
    except Unknown as error:
        if error.kind != "setting":
            raise
        raise Unknown("setting", full(error.name), map(full, error.valid)) from None
