"""Settings are constructor arguments. Their annotations give the type and the valid range."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from dopatorch.errors import BadValue, SettingError, Unknown

Real = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Index = Annotated[int, Field(ge=0, lt=2**62, strict=True)]
Count = Annotated[Index, Field(ge=1)]
Point = tuple[Real, Real]

Idle = Iterator[tuple[str, str]]
"""What a built part's `idle_settings(scope)` yields: the names of settings that the run would never use,
separated by spaces, and what they need in order to have an effect."""


class Scope(NamedTuple):
    """What a part must know of a run to tell which of its settings are idle."""

    episodes: int
    max_steps: int
    single_step: bool
    """Whether the task ends after one action."""
    single_action: bool
    """Whether it leaves no choice."""
    total_steps: int | None = None

    def misses(self, name: str, episode: int | None) -> Idle:
        """Yields the setting `name` if it takes hold in an episode, counted from 0, that is never reached."""
        if episode is not None and episode >= self.episodes:
            yield name, f"a run of more than {episode} episodes, and this one has {self.episodes}"


@functools.cache
def _validators(function: Callable) -> tuple[inspect.Signature, dict[str, TypeAdapter]]:
    signature = inspect.signature(function, eval_str=True)
    config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")
    # The one-element tuple lets `config` reach annotations that are dataclasses.
    return signature, {
        name: TypeAdapter(tuple[parameter.annotation], config=config)  # type: ignore[name-defined]
        for name, parameter in signature.parameters.items()
        if parameter.annotation is not parameter.empty
    }


def validate(function: Callable, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Every argument of the call `function(*args, **kwargs)` by name, defaults included, and checked."""
    signature, validators = _validators(function)
    kinds = {parameter.kind: name for name, parameter in signature.parameters.items()}
    unknown = kwargs.keys() - signature.parameters.keys()
    if unknown and Parameter.VAR_KEYWORD not in kinds:
        raise Unknown("setting", min(unknown), signature.parameters.keys() - {"self"})
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise SettingError(f"{function.__qualname__.removesuffix('.__init__')}: {error}") from None
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    if arguments.pop(kinds.get(Parameter.VAR_POSITIONAL, ""), ()):
        raise SettingError(f"{function.__qualname__.removesuffix('.__init__')}: give each setting by name")
    others = arguments.pop(kinds.get(Parameter.VAR_KEYWORD, ""), {})
    for name, value in arguments.items():
        if name in validators:
            arguments[name] = _checked(name, value, validators[name])
    return arguments | others


def complaint(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as the end of a sentence."""
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _checked(name: str, value: Any, validator: TypeAdapter) -> Any:
    try:
        return validator.validate_python((value.item() if isinstance(value, np.generic) else value,))[0]
    except ValidationError as error:
        # Of a union's branches, the one that got furthest into the value knows best what is wrong.
        problem: Mapping[str, Any] = max(error.errors(), key=lambda each: len(each["loc"]))
        shown = type(value).__name__ if "\n" in repr(value) else repr(value)[:80]
        inner = [str(key) for key in problem["loc"][1:] if isinstance(key, int) or key.isidentifier()]
        place = f" at {'.'.join(inner)}" if inner and isinstance(value, Mapping | list | tuple) else ""
        raise BadValue(name, f"={shown} is not valid{place}: {complaint(problem)}") from None
