"""The generator that `default_rng` gives in a kernel, whose state is in variables of the IR."""

import ast
from dataclasses import dataclass
from typing import Any

from vyre.annotations import KernelType
from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import PythonInt
from vyre.frontend.records import Record
from vyre.frontend.translator import builtin, get_translator
from vyre.random.arguments import EMPTY_RANGE, parse_integer_type, select_distribution
from vyre.random.distributions import (
    BITS,
    DISTRIBUTIONS,
    NORMAL,
    UNIFORM,
    Distribution,
    generate_block,
    scale_bits,
)
from vyre_spec import U32, U64, BuildError, Value


class _Cursor:
    """A position in the sequence `distribution`, and the values that remain of its block."""

    def __init__(self, seed: Value, stream: Value, distribution: Distribution) -> None:
        b = get_translator().b
        self.seed = seed
        self.stream = stream
        self.distribution = distribution
        self.position = b.var(0, U64, "position")
        zero = b.lit_from_bits(0, distribution.type)
        self.queue = [b.var(zero, name="drawn") for _ in range(distribution.block_length)]

    def draw_value(self) -> Value:
        """Return the value at the position, and advance. A block is computed at its first value."""
        translator = get_translator()
        distribution = self.distribution
        position = self.position.get()
        with translator.b.if_((position.cast(U32) & (distribution.block_length - 1)) == 0):
            index = position >> (distribution.block_length.bit_length() - 1)
            operands = self.seed, self.stream, distribution.domain, index
            block = translator.call(generate_block, operands, {})
            values = translator.call(
                distribution.convert_block, (block, KernelType(distribution.type)), {}
            )
            for variable, value in zip(self.queue, values, strict=True):
                variable.set(value)
        first, *others = [variable.get() for variable in self.queue]
        for variable, value in zip(self.queue, others, strict=False):
            variable.set(value)
        self.position.set(position + 1)
        return first


@dataclass(eq=False)
class KernelGenerator(Record):
    """Draws one value for each call. Dead code elimination removes the cursors that are unused."""

    cursors: dict[Distribution, _Cursor]

    description = "a generator"

    @builtin
    def random(self, dtype: Any = None) -> Value:
        return self.cursors[select_distribution(UNIFORM, dtype)].draw_value()

    @builtin
    def standard_normal(self, dtype: Any = None) -> Value:
        return self.cursors[select_distribution(NORMAL, dtype)].draw_value()

    @builtin
    def integers(self, low: Any, high: Any = None, *, dtype: Any = None) -> Value:
        translator = get_translator()
        numbers = translator.numbers
        integers = numbers.integers
        type_ = parse_integer_type(dtype)
        low, high = map(integers.to_python_int, (0, low) if high is None else (low, high))
        if isinstance(low.value, int) and isinstance(high.value, int) and low.value >= high.value:
            raise BuildError(*EMPTY_RANGE)
        if not integers.ranges.proves_at_most(low.interval.add_constant(1), high.interval):
            trap_if(translator.b, integers.compare_numbers("ge", low, high), *EMPTY_RANGE)
        last = translator.operators.apply_binary(ast.Sub, _get_number(high), 1)
        first, last = (numbers.coerce(x, type_, "dtype").cast(U64) for x in (low, last))
        cursor = self.cursors[BITS]
        position = cursor.position.get()
        operands = cursor.seed, cursor.stream, position, cursor.draw_value(), last - first + 1
        return numbers.cast(first + translator.call(scale_bits, operands, {}), type_)


def _get_number(integer: PythonInt) -> int | PythonInt:
    """Return `integer` as a constant if it is one, which may then exceed 64 bits."""
    return integer.value if isinstance(integer.value, int) else integer


def create_kernel_generator(seed: Any, stream: Any = 0) -> KernelGenerator:
    """Lower `default_rng(seed, stream)`."""
    numbers = get_translator().numbers
    key = numbers.coerce(seed, U64, "the seed"), numbers.coerce(stream, U64, "the stream")
    return KernelGenerator({item: _Cursor(*key, item) for item in DISTRIBUTIONS})
