"""Building blocks for collective methods, which all invocations of a workgroup call together."""

from typing import Any

import vyre
from vyre import In, InOut, u32


@vyre.function
def allocate_slots(slot_count: Any) -> tuple[u32, u32]:
    """Return the exclusive prefix sum of `slot_count` over the workgroup, and its total."""
    return vyre.workgroup_scan("add", u32(slot_count)), vyre.workgroup_reduce(
        "add", u32(slot_count)
    )


@vyre.function
def is_leader() -> bool:
    return (vyre.local_id(0) | vyre.local_id(1) | vyre.local_id(2)) == 0


@vyre.function
def load_uniform(words: In[u32], index: int = 0) -> u32:
    """Return the shared `words[index]` as a uniform value, on which a barrier may depend."""
    return vyre.workgroup_broadcast(words[index], 0)  # type: ignore[no-any-return]


@vyre.function
def store_uniform(words: InOut[u32], *values: Any) -> None:
    """Store `values` at the start of the shared `words`, between two barriers.

    The first lets all invocations finish reading, and the second ends the collective method.
    """
    vyre.barrier(storage=False)
    if is_leader():
        for index, value in enumerate(values):
            words[index] = value
    vyre.barrier(storage=False)


@vyre.function
def check_capacity(count: u32, free_slots: u32, structure_name: str) -> u32:
    """Return `min(count, free_slots)`, and trap if `count` exceeds `free_slots`.

    `structure_name` names the data structure in the trap's message.
    """
    if count > free_slots:
        vyre.trap(
            "the " + structure_name + " overflows its capacity by this many elements",
            count - free_slots,
        )
    return min(count, free_slots)
