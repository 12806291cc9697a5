"""What a function's code names, line by line."""

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Literal, NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_GLOBAL_USES = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")


class Use(NamedTuple):
    """A dotted name in the code, such as `np.random.rand`."""

    line: int
    scope: Literal["global", "variable", "import", "expression"]
    root: str
    """Empty for the attributes of an expression, as in `rows[0].weight`."""
    attributes: list[str]


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.lru_cache(4096)
def uses(code: CodeType, filename: str) -> list[Use]:
    """`filename` is only a key for the cache, since code objects compare without it."""
    found: list[Use] = []
    current = None
    for instruction in dis.get_instructions(code):
        line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        if instruction.opname == "EXTENDED_ARG":
            continue
        if instruction.opname not in _ATTRIBUTE_LOADS:
            roots = list(_roots(instruction, line))
            found += roots
            current = roots[-1] if roots else None
            continue
        if current is None or instruction.is_jump_target or current.line != line:
            current = Use(line, "expression", "", [])
            found.append(current)
        current.attributes.append(instruction.argval)
    return found


def _roots(instruction: dis.Instruction, line: int) -> Iterator[Use]:
    name = instruction.argval
    if instruction.opname in _GLOBAL_USES:
        yield Use(line, "global", name, [])
    elif instruction.opname == "IMPORT_NAME":
        yield Use(line, "import", name, [])
    elif instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")):
        for each in name if isinstance(name, tuple) else [name]:
            yield Use(line, "variable", each, [])


def mentions(code: CodeType, line: int, name: str) -> bool:
    instructions = dis.get_instructions(code)
    return any(x.argval == name and x.positions and x.positions.lineno == line for x in instructions)


def catches_errors(code: CodeType) -> bool:
    """Whether it has an `except` clause."""
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    is_bare = ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(names)
    return is_bare or "CHECK_EXC_MATCH" in names or "CHECK_EG_MATCH" in names
