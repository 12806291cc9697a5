"""Errors that are the user's to fix. The command prints them as one line."""

import contextlib
import difflib
import sys
from collections.abc import Iterable, Iterator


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
    """A name that does not exist. The message gives the nearest one that does."""

    def __init__(self, kind: str, name: str, valid: Iterable[str]) -> None:
        self.kind, self.name, self.valid = kind, name, sorted(valid)
        super().__init__(kind, name, self.valid)

    def __str__(self) -> str:
        nearest = difflib.get_close_matches(self.name, self.valid, n=1, cutoff=0)
        return f"unknown {self.kind} '{self.name}'" + (f"; did you mean '{nearest[0]}'?" if nearest else "")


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
