"""Zero initialization of workgroup memory, which the IR guarantees and hardware does not."""

from vyre.compiler.passes.arithmetic import ceil_div
from vyre_spec import Builder, Memory
from vyre_spec.builder import Operand

MAX_UNROLLED_STORES = 16
"""An invocation that has more elements to zero does so in a loop."""


def zero_workgroup_memory(b: Builder, memory: Memory) -> None:
    """Emit stores with which a workgroup zeroes all of `memory`. A barrier must follow."""
    invocation_count = b.header.workgroup_invocations
    element_count = memory.buffer.count or 0

    def store_zero(iteration: Operand) -> None:
        index = b.position() + b.to_value(iteration) * invocation_count
        with b.if_(index < element_count):
            memory[index] = b.lit_from_bits(0, memory.type)

    trip_count = ceil_div(element_count, invocation_count)
    if trip_count <= MAX_UNROLLED_STORES:
        for iteration in range(trip_count):
            store_zero(iteration)
    else:
        with b.loop(trip_count) as counter:
            store_zero(counter)
