"""LLVM instructions for each kind of expression, on scalars or vectors.

No instruction carries a fast-math flag, so LLVM may not reorder floating-point arithmetic.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import llvmlite.binding as llvm
import torch

from dopatorch.engine.fused.ir import SIZES

REGISTERS = 256  # bytes
REGISTER_BYTES = 64 if llvm.get_host_cpu_features().get("avx512f", False) else 32
_TYPES = {torch.bool: "i1", torch.float: "float", torch.double: "double"}
_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
_INTRINSICS = ("fabs", "sqrt", "floor", "ceil", "trunc", "roundeven", "fma")


def scalar_type(dtype: torch.dtype) -> str:
    return _TYPES.get(dtype, f"i{8 * SIZES[dtype]}")


def type_of(dtype: torch.dtype, width: int) -> str:
    return scalar_type(dtype) if width == 1 else f"<{width} x {scalar_type(dtype)}>"


def whole_vector(width: int) -> int:
    """The next power of two. LLVM takes a vector of any other width through a loop element by element."""
    return 1 << (width - 1).bit_length()


class Value(NamedTuple):
    name: str
    dtype: torch.dtype
    width: int = 1

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.width)

    @property
    def suffix(self) -> str:
        """The type as it appears in the names of intrinsics."""
        element = f"f{8 * SIZES[self.dtype]}" if self.dtype.is_floating_point else scalar_type(self.dtype)
        return element if self.width == 1 else f"v{self.width}{element}"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def literal(number: float, dtype: torch.dtype = torch.int64) -> Value:
    return Value(
        "0x" + struct.pack(">d", number).hex() if dtype.is_floating_point else str(int(number)), dtype
    )


class Writer:
    """The text of one LLVM function."""

    def __init__(self) -> None:
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.pointer_types: dict[str, str] = {}  # where they are not plain
        self.count = 0
        self.in_bulk = False  # within a large store, which reads nothing that has only just been written

    def name(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def emit(self, instruction: str, dtype: torch.dtype = torch.int64, width: int = 1) -> Value:
        value = Value(self.name(), dtype, width)
        self.lines.append(f"{value.name} = {instruction}")
        return value

    def label(self, name: str) -> None:
        self.lines += [f"br label {name}", f"{name[1:]}:"]

    def branch(self, condition: Value, otherwise: str, *, on: bool = True) -> None:
        """Carry on if `condition` is `on`, else jump."""
        here = self.name()
        first, second = (here, otherwise) if on else (otherwise, here)
        self.lines += [f"br {condition}, label {first}, label {second}", f"{here[1:]}:"]

    def leave(self, instruction: str, resume: str) -> None:
        self.lines += [instruction, f"{resume[1:]}:"]

    def seldom(self, condition: Value) -> Value:
        return self.call("llvm.expect.i1", [condition, literal(False, torch.bool)], torch.bool, 1)

    def barrier(self) -> None:
        """Keeps LLVM from turning the branch that this is in into a select."""
        self.lines.append('call void asm sideeffect "", ""() memory(inaccessiblemem: readwrite)')

    def frozen(self, value: Value) -> Value:
        """The same value. Storing it never becomes a masked store, which some processors do very slowly."""
        return self.emit(f"freeze {value}", value.dtype, value.width)

    def hidden(self, value: Value) -> Value:
        """The same integer, of which LLVM knows nothing."""
        return self.emit(f'call {value.type} asm "", "=r,0"({value}) #0', value.dtype)

    def in_pairs(self, indices: Value) -> Iterator[Value]:
        """Each of a vector's int32 indices, which are not negative. One instruction takes out two."""
        half = indices.width // 2
        pairs = self.emit(
            f"bitcast {self.frozen(indices)} to {type_of(torch.int64, half)}", torch.int64, half
        )
        for k in range(half):
            pair = self.hidden(self.lane(pairs, k))
            yield self.emit(f"and {pair}, {2**32 - 1}")
            yield self.emit(f"lshr {pair}, 32")

    def forget(self) -> None:
        """Has LLVM read large buffers afresh. It would otherwise keep copies, which fit in no register."""
        self.lines.append('call void asm sideeffect "", "~{memory}"()')

    def allocate(self, kind: str, alignment: int = 32) -> str:
        self.allocations.append(f"{(name := self.name())} = alloca {kind}, align {alignment}")
        return name

    def buffer(self, size: int, alignment: int) -> str:
        """Room on the stack. LLVM would break up even what cannot fit in registers, unless it is shown."""
        name = self.allocate(f"[{size} x i8]", alignment)
        if size > REGISTERS:
            self.lines.append(
                f'call void asm sideeffect "", "r"(ptr {name}) memory(inaccessiblemem: readwrite)'
            )
        return name

    def variable(self, initial: Value) -> Value:
        """A place for values like `initial`."""
        place = initial._replace(name=self.allocate(initial.type))
        self.write(place, initial)
        return place

    def read(self, place: Value) -> Value:
        return self.emit(f"load {place.type}, ptr {place.name}", place.dtype, place.width)

    def write(self, place: Value, value: Value) -> None:
        self.lines.append(f"store {value}, ptr {place.name}")

    def call(self, function: str, args: list[Value], dtype: torch.dtype, width: int) -> Value:
        result = type_of(dtype, width)
        self.declarations[f"declare {result} @{function}({', '.join(arg.type for arg in args)}) #0"] = None
        return self.emit(f"call {result} @{function}({', '.join(map(str, args))})", dtype, width)

    def shuffle(self, a: Value, b: Value, places: list[int]) -> Value:
        if len(places) == 1:
            return self.lane(a, places[0])
        mask = ", ".join(f"i32 {place}" for place in places)
        return self.emit(f"shufflevector {a}, {b}, <{len(places)} x i32> <{mask}>", a.dtype, len(places))

    def first(self, value: Value, width: int) -> Value:
        return value if value.width == width else self.shuffle(value, value, [*range(width)])

    def lane(self, value: Value, place: int) -> Value:
        return value if value.width == 1 else self.emit(f"extractelement {value}, i32 {place}", value.dtype)

    def pack(self, lanes: list[Value], width: int | None = None) -> Value:
        vector = Value("poison", lanes[0].dtype, width or len(lanes))
        if vector.width == 1:
            return lanes[0]
        for place, lane in enumerate(lanes):
            vector = self.emit(f"insertelement {vector}, {lane}, i32 {place}", vector.dtype, vector.width)
        return vector

    def splat(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        first = self.pack([value], width)
        return self.shuffle(first, first, [0] * width)

    def weave(self, a: Value, b: Value) -> Value:
        if a.width == 1:
            return self.pack([a, b])
        return self.shuffle(a, b, [k // 2 + k % 2 * a.width for k in range(2 * a.width)])

    def joined(self, parts: list[Value]) -> Value:
        """None is wider than the one before it."""
        if len(parts) == 1:
            return parts[0]
        half = (len(parts) + 1) // 2
        a, b = self.joined(parts[:half]), self.joined(parts[half:])
        return self.shuffle(a, self.padded(b, Value("poison", b.dtype), a.width), [*range(a.width + b.width)])

    def transposed(self, rows: list[Value]) -> list[Value]:
        """The columns of rows of up to four elements, by shuffles that stay within groups of four."""

        def zipped(x: Value, y: Value) -> list[Value]:
            places = [k // 4 * 4 + k % 4 // 2 + k % 2 * x.width for k in range(x.width)]
            return [self.shuffle(x, y, [place + half for place in places]) for half in (0, 2)]

        rows = [self.padded(row, Value("poison", row.dtype), 4) for row in rows]
        a, b, c, d = (self.joined(rows[k::4]) for k in range(4))
        return [column for x, y in zip(zipped(a, c), zipped(b, d)) for column in zipped(x, y)]

    def padded(self, value: Value, filler: Value, width: int) -> Value:
        if value.width == width:
            return value
        vector = self.pack([value], 2) if value.width == 1 else value
        places = [k if k < value.width else vector.width for k in range(width)]
        return self.shuffle(vector, self.splat(filler, vector.width), places)

    def offset(self, pointer: str, elements: Value, dtype: torch.dtype) -> str:
        """The address that many elements on, with its type."""
        kind = self.pointer_types.get(pointer, "ptr")
        address = self.emit(f"getelementptr i{8 * SIZES[dtype]}, {kind} {pointer}, {elements}")
        return f"{kind} {address.name}"

    def memory(self, base: str, offset: Value, dtype: torch.dtype, width: int, new: Value | None) -> Value:
        """Reads adjacent elements, or writes `new` to them. A bool takes a byte there."""
        if width > (most := REGISTER_BYTES // SIZES[dtype]):  # so that reads and writes of one place match
            pieces = [
                self.memory(
                    base,
                    self.operate("add", torch.int64, [offset, literal(first)]),
                    dtype,
                    min(most, width - first),
                    new and self.shuffle(new, new, [*range(first, min(first + most, width))]),
                )
                for first in range(0, width, most)
            ]
            return self.joined(pieces)
        stored = torch.uint8 if dtype == torch.bool else dtype
        if self.in_bulk and new is None and dtype.is_floating_point and width < whole_vector(width):
            return self.masked_load(self.offset(base, offset, dtype), dtype, width)
        at = f"{self.offset(base, offset, dtype)}, align {SIZES[dtype]}"
        if new is not None:
            self.lines.append(f"store {self.cast(new, stored) if dtype == torch.bool else new}, {at}")
            return new
        value = self.emit(f"load {type_of(stored, width)}, {at}", stored, width)
        return self.cast(value, dtype) if dtype == torch.bool else value

    def masked_load(self, address: str, dtype: torch.dtype, width: int) -> Value:
        """One instruction, where LLVM would piece together a vector of this width."""
        zeros = Value("zeroinitializer", dtype, whole_vector(width))
        mask = self.pack([literal(k < width, torch.bool) for k in range(zeros.width)])
        function = f"{zeros.type} @llvm.masked.load.{zeros.suffix}.p0"
        self.declarations[f"declare {function}(ptr, {mask.type}, {zeros.type})"] = None
        return self.first(
            self.emit(f"call {function}({address}, {mask}, {zeros})", dtype, zeros.width), width
        )

    def bits(self, flags: Value) -> Value:
        """An integer with a bit for each lane."""
        return self.emit(f"zext i{flags.width} {self.emit(f'bitcast {flags} to i{flags.width}').name} to i64")

    def horizontal(self, op: str, value: Value) -> Value:
        """Combine the lanes of an integer vector, for which the order makes no difference."""
        if value.width == 1:
            return value
        return self.call(f"llvm.vector.reduce.{op}.{value.suffix}", [value], value.dtype, 1)

    def libm(self, name: str, args: list[Value]) -> Value:
        dtype, name = args[0].dtype, name + "f" * (args[0].dtype == torch.float)
        lanes = range(args[0].width)
        return self.pack([self.call(name, [self.lane(arg, k) for arg in args], dtype, 1) for k in lanes])

    def operate(self, op: str, dtype: torch.dtype, args: list[Value]) -> Value:
        a, width = args[0], args[0].width
        real, signed = a.dtype.is_floating_point, a.dtype.is_signed
        if op in _INTRINSICS:
            return self.call(f"llvm.{op}.{a.suffix}", args, dtype, width)
        if op == "lowest":
            return self.call("llvm.cttz.i64", [a, literal(True, torch.bool)], dtype, width)
        if op == "cast":
            return self.cast(a, dtype)
        if op == "promptly":  # LLVM would put off the additions of a long sum, and run out of registers
            self.declarations["declare void @llvm.fake.use(...)"] = None
            self.lines.append(f"call void (...) @llvm.fake.use({a})")
            return a
        if op == "select":
            instruction = f"select {', '.join(map(str, args))}"
        elif op == "bitcast":
            instruction = f"bitcast {a} to {type_of(dtype, width)}"
        elif op == "neg":
            instruction = f"fneg {a}"
        elif op in _FLOAT_TESTS:
            order = "" if op in ("eq", "ne") else "s" if signed else "u"
            instruction = f"{f'fcmp {_FLOAT_TESTS[op]}' if real else f'icmp {order}{op}'} {a}, {args[1].name}"
        else:
            integer = {"div": "sdiv", "shr": "ashr"} if signed else {"div": "udiv", "shr": "lshr"}
            instruction = f"{(_FLOAT if real else integer).get(op, op)} {a}, {args[1].name}"
        return self.emit(instruction, dtype, width)

    def cast(self, value: Value, dtype: torch.dtype) -> Value:
        source, width = value.dtype, value.width
        if dtype == source:
            return value
        if dtype == torch.bool:
            return self.operate("ne", dtype, [value, value._replace(name="zeroinitializer")])
        if source == torch.bool and dtype.is_floating_point:  # one instruction, where converting takes three
            return self.operate(
                "select", dtype, [value, *(self.splat(literal(x, dtype), width) for x in (1, 0))]
            )
        if source.is_floating_point and not dtype.is_floating_point:
            return self._truncate(value, dtype)
        if source.is_floating_point:
            op = "fpext" if dtype == torch.double else "fptrunc"
        elif dtype.is_floating_point:
            op = "sitofp" if source.is_signed else "uitofp"
        elif source == torch.bool or SIZES[dtype] > SIZES[source]:
            op = "sext" if source.is_signed else "zext"
        else:
            op = "trunc" if SIZES[dtype] < SIZES[source] else "bitcast"
        return self.emit(f"{op} {value} to {type_of(dtype, width)}", dtype, width)

    def _truncate(self, value: Value, dtype: torch.dtype) -> Value:
        """NaN and what does not fit give the smallest integer, as torch gives on x86."""
        wide, width = torch.int64 if dtype == torch.int64 else torch.int32, value.width
        limit = 2 ** (8 * SIZES[wide] - 1)
        size = self.operate("fabs", value.dtype, [value])
        fits = self.operate("lt", torch.bool, [size, self.splat(literal(limit, value.dtype), width)])
        whole = self.emit(f"fptosi {value} to {type_of(wide, width)}", wide, width)
        return self.cast(
            self.operate("select", wide, [fits, whole, self.splat(literal(-limit, wide), width)]), dtype
        )
