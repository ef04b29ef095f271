"""The program that patterns are emitted into: its predefined names, inputs and checksum.

Names that a pattern can use, besides those of `_DERIVED_INPUTS`:

    a, b, c                     operands of type T: edge values in pairs, then random values
    x                           32 random bits
    i, t, g                     the linear index in the grid, in the workgroup, of the workgroup
    N, SIZE                     the invocation count of the grid, and of a workgroup
    T, BITS, MIN, MAX           the operand type, its width, and its range if it is an integer
    fresh()                     a value of type T that differs at each call site
    storage(element, shape)     a `read_write` buffer of random values, which is an output
    scratch(element, shape)     a `read_write` buffer of zeros, which is not compared
    table(element, shape)       a `read_only` buffer of random values
    constants(element, count)   a `uniform` buffer of random values
    shared(element, count)      a `workgroup` buffer
    local(element, count)       a `private` buffer
"""

import ast
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from vyre_conform.reference.values import Values, from_bits
from vyre_conform.strategies.values import (
    cartesian_product,
    generate_random_rows,
    generate_random_values,
    get_edge_patterns,
)
from vyre_conform.suites.directed.translator import Translator
from vyre_spec import Access, Array, Buffer, Builder, Memory, Tensor, Type, Value
from vyre_spec.arguments import Grid
from vyre_spec.statements import Stmt
from vyre_spec.types import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FORMATS,
    I64,
    INTEGERS,
    SMALL_INTEGERS,
    U32,
    U64,
    VECTORS,
    Element,
    get_integer_range,
    get_stored_type,
)

SCRATCH_PREFIX = "scratch"
_DERIVED_INPUTS = {
    "p": "x & 1 != 0",  # divergent conditions
    "q": "x & 2 != 0",
    "j": "x >> 2 & 3",  # small indices, which are equal in a quarter of the invocations
    "k": "x >> 4 & 3",
    "n": "(x >> 6) % 13",  # divergent trip counts
    "m": "(x >> 16) % 7",
}
_ODD_MULTIPLIER = 0x9E3779B1
_MAX_RANDOM_ELEMENTS = 4093
"""A larger buffer repeats its contents. The period is prime, so that it divides no stride."""


class _PatternBuilder(Builder):
    def lit(self, value: bool | int | float | str, type_: Type | None = None) -> Value:
        """Return `value` as a literal of `type_`.

        Integers wrap, so that one pattern serves every integer type.
        """
        if type(value) is int and type_ in INTEGERS:
            return self.lit_from_bits(value % (1 << type_.bits), type_)
        return super().lit(value, type_)

    @contextmanager
    def _open_scope(self) -> Iterator[list[Stmt]]:
        """Open a scope whose names are free again after it, so that sibling scopes share names."""
        outer_names = set(self._names)
        with super()._open_scope() as body:
            yield body
        self._names = outer_names


class Environment:
    """Builds one program and its inputs. Each observed value is mixed into `checksum[i]`."""

    def __init__(
        self, type_: Type, workgroup_size: Grid, workgroups: Grid, rng: np.random.Generator
    ) -> None:
        self.type = type_
        self.workgroups = workgroups
        self.rng = rng
        self.builder = _PatternBuilder(workgroup_size=workgroup_size)
        self.workgroup_invocations = math.prod(workgroup_size)
        self.invocation_count = self.workgroup_invocations * math.prod(workgroups)
        self.inputs: dict[str, Values] = {}
        self.sizes: dict[str, int | tuple[int, ...]] = {"checksum": self.invocation_count}
        self.names = self._define_constants() | self._define_ids()

    def emit_patterns(
        self, setup: ast.Module, patterns: Sequence[ast.Module], operand_bits: Sequence[int]
    ) -> None:
        """Emit `setup`, then each of `patterns`. Operand `a` takes each of `operand_bits`."""
        used_names = {
            node.id
            for module in (setup, *patterns)
            for node in ast.walk(module)
            if isinstance(node, ast.Name)
        }
        self._load_inputs(used_names, operand_bits)
        checksum = self.builder.var(0, name="hash")

        def observe_value(value: Value) -> None:
            for word in _split_into_words(value):
                checksum.set((checksum ^ (checksum >> 15)) * _ODD_MULTIPLIER + word)

        translator = Translator(self.builder, self.names, observe_value)
        for name, source in _DERIVED_INPUTS.items():
            if name in used_names:
                value = translator.evaluate(ast.parse(source, mode="eval").body)
                translator.scopes[name] = self.builder.let(value, name)
        translator.translate_statements(setup.body)
        for pattern in patterns:
            translator.translate_block(pattern.body)
        self.builder.read_write("checksum", U32)[self.names["i"]] = checksum

    def _define_constants(self) -> dict[str, Any]:
        integer_range = get_integer_range(self.type)
        return {
            "N": self.invocation_count,
            "SIZE": self.workgroup_invocations,
            "T": self.type,
            "BITS": self.type.bits,
            "MIN": integer_range[0],
            "MAX": integer_range[-1],
            "inf": math.inf,
            "nan": math.nan,
            "fresh": partial(self._make_fresh_value, count(1)),
            "len": lambda memory: memory.length,
            "bitcast": Value.bitcast,
            "tensor": lambda element, rank: Tensor(element=element, rank=rank),
            "record": lambda word_count: Array(element_size=4 * word_count),
            "storage": partial(self._declare_input_buffer, "storage", Access.READ_WRITE),
            "table": partial(self._declare_input_buffer, "table", Access.READ_ONLY),
            "constants": partial(self._declare_input_buffer, "constants", Access.UNIFORM),
            "scratch": self._declare_scratch_buffer,
            "shared": partial(self._declare_buffer, "shared", Access.WORKGROUP),
            "local": partial(self._declare_buffer, "local", Access.PRIVATE),
        }

    def _define_ids(self) -> dict[str, Value]:
        b = self.builder
        width, height, depth = self.workgroups
        position = b.position()
        workgroup = b.workgroup_id()
        if height * depth > 1:
            workgroup += (b.workgroup_id(1) + b.workgroup_id(2) * height) * width
        index = b.invocation_id()
        if self.invocation_count != width * b.header.workgroup_size[0]:
            index = workgroup * self.workgroup_invocations + position
        return {"i": index, "t": position, "g": workgroup}

    def _load_inputs(self, used_names: Collection[str], operand_bits: Sequence[int]) -> None:
        operands = _generate_operands(self.type, self.invocation_count, operand_bits, self.rng)
        columns = {
            name: (self.type, column)
            for name, column in zip("abc", operands, strict=True)
            if name in used_names
        }
        if any(name in used_names for name in ("x", "fresh", *_DERIVED_INPUTS)):
            columns["x"] = U32, self._generate_control_bits()
        for name, (type_, column) in columns.items():
            self.inputs[f"input_{name}"] = column
            loaded = self.builder.read_only(f"input_{name}", type_)[self.names["i"]]
            self.names[name] = self.builder.let(loaded, name)

    def _generate_control_bits(self) -> Values:
        """Return the column `x`.

        Bit 0, the condition `p`, gives the first three workgroups the execution masks that SIMD
        code treats specially: no invocation, every invocation, and only the last one.
        """
        shape = math.prod(self.workgroups), self.workgroup_invocations
        bits = self.rng.integers(1 << 32, size=shape, dtype=np.uint32)
        if len(bits) > 3:
            bits[:3] &= ~np.uint32(1)
            bits[1] |= 1
            bits[2, -1] |= 1
        return bits.ravel()

    def _make_fresh_value(self, call_sites: Iterator[int]) -> Value:
        """Return a finite value whose words and lanes differ, so that losing one is detected.

        The next number from `call_sites` makes it differ from the values of other calls.
        """
        word: Value = self.names["x"] + next(call_sites) * _ODD_MULTIPLIER
        if self.type is BOOL:
            return word >= 1 << 31
        if self.type is F16:
            return (word >> 22).cast(F16)
        if self.type in VECTORS:
            factors = range(1, self.type.bits // 16, 2)
            return self.builder.vector(*(word * factor for factor in factors))
        if self.type in (U64, I64):
            return word.cast(self.type) << 32 | (~word).cast(self.type)
        return word if self.type is U32 else word.cast(self.type)

    def _declare_buffer(
        self, prefix: str, access: Access, element: Element, length: int | None
    ) -> Memory:
        name = f"{prefix}_{len(self.builder.buffers)}"
        return self.builder.declare(Buffer(name=name, access=access, element=element, count=length))

    def _declare_input_buffer(
        self, prefix: str, access: Access, element: Element, *shape: int
    ) -> Memory:
        length = shape[0] if access.has_static_count else None
        memory = self._declare_buffer(prefix, access, element, length)
        period = min(math.prod(shape), _MAX_RANDOM_ELEMENTS)
        values = generate_random_values(get_stored_type(element), period, self.rng)
        self.inputs[memory.buffer.name] = np.resize(values, shape + values.shape[1:])
        return memory

    def _declare_scratch_buffer(self, element: Element, *shape: int) -> Memory:
        memory = self._declare_buffer(SCRATCH_PREFIX, Access.READ_WRITE, element, None)
        self.sizes[memory.buffer.name] = shape if len(shape) > 1 else shape[0]
        return memory


def _split_into_words(value: Value) -> list[Value]:
    """Return u32 values that together determine `value`."""
    if value.type in VECTORS:
        return value.lanes
    if value.type is BOOL:
        return [value.cast(U32)]
    if value.type in (F16, BF16):
        return _split_into_words(value.cast(F32))
    if value.type is F64:
        return _split_into_words(value.bitcast(U64))
    if value.type.bits == 64:
        whole = value.code.let(value)
        return [whole.cast(U32), (whole >> 32).cast(U32)]
    if value.type in SMALL_INTEGERS:
        return [value.cast(U32)]
    return [value if value.type is U32 else value.bitcast(U32)]


def _get_special_values(type_: Type) -> Values:
    """Return at most 16 values of the scalar `type_` at which algebraic identities fail."""
    if type_ not in FORMATS:
        return from_bits(type_, get_edge_patterns(type_))
    float_format = FORMATS[type_]
    infinity = float_format.infinity
    magnitudes = 0, 1, float_format.one, float_format.one + 1, infinity - 1, infinity, infinity + 1
    return from_bits(type_, [bits | sign for bits in magnitudes for sign in (0, float_format.sign)])


def _generate_operands(
    type_: Type, row_count: int, operand_bits: Sequence[int], rng: np.random.Generator
) -> list[Values]:
    """Return the columns `a`, `b` and `c` of `type_`, with `row_count` random rows from `rng`.

    If they fit, the first rows have `operand_bits` in `a`, and then all pairs of special values in
    `a` and `b`.
    """
    a, b, c = generate_random_rows([type_] * 3, row_count, rng)
    if type_ not in VECTORS:
        start = len(operand_bits)
        a[:start] = from_bits(type_, operand_bits)
        pairs = cartesian_product([_get_special_values(type_)] * 2)
        stop = start + len(pairs[0])
        if 2 * len(pairs[0]) <= row_count - start:
            a[start:stop], b[start:stop] = pairs
    return [a, b, c]
