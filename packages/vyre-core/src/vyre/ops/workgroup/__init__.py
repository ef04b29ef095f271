"""Fixed-capacity data structures for kernels with a `workgroup_size`.

A *collective* method must be called by the whole workgroup at once. The invocations for which
`when` is true participate, in the order of their local ids, so the result never depends on timing.
Create a structure outside any loop. Exceeding its capacity makes the launch raise.
"""

from vyre.ops.workgroup.family import family
from vyre.ops.workgroup.heap import queue_priority
from vyre.ops.workgroup.interner import string_interner
from vyre.ops.workgroup.machines import state_machine, visitor
from vyre.ops.workgroup.sequences import queue_fifo, stack, typed_arena
from vyre.ops.workgroup.tables import hashmap, union_find

__all__ = [
    "family",
    "hashmap",
    "queue_fifo",
    "queue_priority",
    "stack",
    "state_machine",
    "string_interner",
    "typed_arena",
    "union_find",
    "visitor",
]
