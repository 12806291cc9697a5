"""What the settings of the three commands have in common."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from dopatorch.checks import validate
from dopatorch.errors import BadValue

Settings = TypeVar("Settings")


def settings_of(kind: type[Settings], given: Mapping[str, Any]) -> Settings:
    """The defaults, with what is given in their place. A mapping such as `columns` may be given in part."""
    values = dataclasses.asdict(kind())  # type: ignore[call-overload]
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            values[key] |= value
        else:
            values[key] = value.tolist() if hasattr(value, "tolist") else value  # NumPy's or pandas' arrays
    return kind(**validate(kind, **values))


def refuse_changed(settings: object, names: Iterable[str], when: str) -> None:
    """Raises if any of these settings is not at its default, since it has no effect `when`."""
    defaults = type(settings)()
    for name in names:
        if getattr(settings, name) != getattr(defaults, name):
            raise BadValue(name, f" has no effect {when}")
