"""Algebra that changes no bit of a result. It lets the other passes see what an expression comes to."""

import functools

import torch

from dopatorch.engine.fused.ir import Node, affine, const, linear, rebuilt

_FOLDED = {name: name for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")}
_FOLDED |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}


@functools.lru_cache(1 << 16)
def simplified(node: Node) -> Node:
    return _rule(rebuilt(node, map(simplified, node.args))) if node.args else node


def _number(node: Node) -> float | None:
    if node.op == "affine" and not node.args:
        return linear(node)[1]
    return node.data if node.op == "const" else None


def _tensor(node: Node) -> torch.Tensor:
    exact = torch.double if node.dtype.is_floating_point else torch.int64
    return torch.tensor(_number(node), dtype=exact).to(node.dtype)


def _rule(node: Node) -> Node:
    args, numbers = node.args, [_number(arg) for arg in node.args]
    if node.op in _FOLDED and None not in numbers:
        return const(getattr(torch, _FOLDED[node.op])(*map(_tensor, args)).item(), node.dtype)
    real, true = node.dtype.is_floating_point, 1 if node.dtype == torch.bool else -1
    match node.op, *numbers:
        case "cast", int():
            return const(_tensor(args[0]).to(node.dtype).item(), node.dtype)
        case "cast", float() if node.dtype == torch.bool:
            return const(numbers[0] != 0, torch.bool)
        case "check", int() if numbers[0] in range(node.size):
            return affine(offset=int(_tensor(args[0])))
        case "select", int(), _, _:
            return args[1 if numbers[0] else 2]
        case "select", _, _, _ if args[1] is args[2]:
            return args[1]
        case "ne", _, _ if args[0] is args[1] and not args[0].dtype.is_floating_point:
            return const(False, torch.bool)
        case "sub", _, 0 if not real:
            return args[0]
        case "add" | "mul" | "and" | "or" | "xor", _, _:
            neutral = {"mul": 1, "and": true}.get(node.op, None if real else 0)  # −0 + 0 is not −0
            if neutral is not None and neutral in numbers:
                return args[1 - numbers.index(neutral)]
    return node
