"""Computes once what a function computes twice, such as a network's output for acting and for learning."""

from collections import Counter
from dataclasses import replace
from typing import Any

from dopatorch.engine.fused.recording import Buffer, Call, Function, Loop, View, changed_in_place


def without_repeats(function: Function) -> Function:
    changed = changed_in_place(function.body)
    versions: Counter[Buffer] = Counter()
    aliases: dict[Buffer, Buffer] = {}

    def renamed(x: Any) -> Any:
        if isinstance(x, list):
            return [renamed(each) for each in x]
        return replace(x, buffer=aliases.get(x.buffer, x.buffer)) if isinstance(x, View) else x

    def versioned(x: Any) -> Any:
        if isinstance(x, list):
            return [versioned(each) for each in x]
        return (x, versions[x.buffer]) if isinstance(x, View) else x

    def visit(body: list[Call | Loop]) -> list[Call | Loop]:
        kept: list[Call | Loop] = []
        first_results: dict[str, Buffer] = {}  # of this body alone: a loop may run any number of times
        for call in body:
            if isinstance(call, Loop):
                kept.append(Loop(renamed(call.times), call.index, visit(call.body)))
                continue
            call = replace(call, arguments={name: renamed(x) for name, x in call.arguments.items()})
            if (result := call.out.buffer) in changed:
                versions[result] += 1
            else:
                key = repr((call.op, versioned([*call.arguments.values()]), call.out.dtype, call.out.strides))
                if (first := first_results.setdefault(key, result)) != result:
                    aliases[result] = first
                    continue
            kept.append(call)
        return kept

    body = visit(function.body)
    return Function(body, {name: renamed(view) for name, view in function.row.items()})
