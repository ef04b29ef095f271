"""Workgroup collectives for a CPU, where one thread runs the gangs of a workgroup in order.

Each invocation stores its operand. The last one then finds all operands stored, and computes the
results serially, so a collective takes one barrier.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from vyre.compiler.llvm.collectives import CollectiveLowering
from vyre_spec import U32, Memory, Value
from vyre_spec.types import FLOATS

_MAX_RANK_KEYS = 256
_MAX_UNROLLED_SIZE = 32


class SerialCollectives(CollectiveLowering):
    def emit_reduction(self, op: str, value: Value) -> Value:
        b = self._builder
        last = self._size - 1
        result = self._get_scratch("result", value.type, 1)
        with self._gather_operands(value) as operands:
            if self._size <= _MAX_UNROLLED_SIZE:
                result[0] = self._reduce_unrolled(op, operands, last, 1 << last.bit_length())
            else:
                with b.loop(last.bit_length()) as level:
                    reach = 1 << level
                    with b.loop(((last >> level) + 1) >> 1) as pair:
                        index = last - pair * 2 * reach
                        operands[index] = b.apply(op, operands[index - reach], operands[index])
                result[0] = operands[last]
        return result[0]

    def _reduce_unrolled(self, op: str, operands: Memory, last: int, width: int) -> Value:
        """Return the tree of `op` over those of the `width` `operands` up to `last` that exist."""
        if width == 1:
            return operands[last]
        half = width // 2
        later = self._reduce_unrolled(op, operands, last, half)
        if last < half:
            return later
        return self._builder.apply(
            op, self._reduce_unrolled(op, operands, last - half, half), later
        )

    def emit_scan(self, op: str, value: Value) -> Value:
        b = self._builder
        with self._gather_operands(value) as operands:
            is_associative = value.type not in FLOATS
            if not is_associative:
                self._scan_in_tree_order(op, operands)
            prefix = b.var(self._get_identity(op, value.type))
            with b.loop(self._size) as index:
                operand = operands[index]
                operands[index] = prefix
                prefix.set(b.apply(op, prefix, operand) if is_associative else operand)
        return operands[b.position()]

    def emit_broadcast(self, value: Value, source: Value) -> Value:
        result = self._get_scratch("result", value.type, 1)
        with self._gather_operands(value) as operands:
            result[0] = operands[source]
        return result[0]

    def emit_rank(self, key: Value, bit_count: int) -> Value:
        b = self._builder
        counts = self._get_scratch("counts", U32, _MAX_RANK_KEYS)
        with self._gather_operands(key % (1 << bit_count)) as operands:
            with b.loop(1 << bit_count) as index:
                counts[index] = 0
            with b.loop(self._size) as index:
                operand = operands[index]
                operands[index] = counts[operand]
                counts[operand] += 1
        return operands[b.position()]

    def _scan_in_tree_order(self, op: str, operands: Memory) -> None:
        """Replace `operands` by their inclusive scan under `op`.

        The order is that of a Hillis-Steele scan, which defines the results for floats.
        """
        b = self._builder
        last = self._size - 1
        with b.loop(last.bit_length()) as level:
            reach = 1 << level
            with b.loop(self._size - reach) as distance:
                index = last - distance
                operands[index] = b.apply(op, operands[index - reach], operands[index])

    @contextmanager
    def _gather_operands(self, value: Value) -> Iterator[Memory]:
        """Run the block once, on the memory that holds each invocation's `value`, and wait."""
        b = self._builder
        operands = self._get_scratch("operands", value.type, self._size)
        operands[b.position()] = value
        with b.if_(b.position() == self._size - 1):
            yield operands
        b.barrier()
