"""The interface through which a target lowers workgroup collectives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre_spec import Access, Buffer, Memory, Type, Value
from vyre_spec import expressions as e
from vyre_spec.operators import COLLECTIVE_IDENTITIES


class CollectiveLowering(ABC):
    """Emits collectives into `builder`. `declare_buffer` provides their workgroup memory."""

    def __init__(self, builder: TypeLegalizer, declare_buffer: Callable[[Buffer], Memory]) -> None:
        self._builder = builder
        self._declare_buffer = declare_buffer
        self._size = builder.header.workgroup_invocations
        self._scratch: dict[tuple[str, Type], Memory] = {}

    @abstractmethod
    def emit_reduction(self, op: str, value: Value) -> Value:
        """Return `op` over `value`: the part of the scan's tree that reaches the last position."""

    @abstractmethod
    def emit_scan(self, op: str, value: Value) -> Value:
        """Return `op` over the `value` of each earlier invocation."""

    @abstractmethod
    def emit_broadcast(self, value: Value, source: Value) -> Value:
        """Return the `value` of invocation `source`, or zero if there is no such invocation."""

    @abstractmethod
    def emit_rank(self, key: Value, bit_count: int) -> Value:
        """Return how many earlier invocations have a `key` with the same low `bit_count` bits."""

    def emit_collective(
        self, node: e.Fold | e.Broadcast | e.Rank, values: Sequence[Value]
    ) -> Value:
        """Emit `node`, whose operands are `values`."""
        match node.kind:
            case "workgroup_broadcast":
                return self.emit_broadcast(values[0], values[1])
            case "workgroup_rank":
                return self.emit_rank(values[0], node.bits)
            case "workgroup_scan":
                return self.emit_scan(node.op, values[0])
        return self.emit_reduction(node.op, values[0])

    def _get_identity(self, op: str, type_: Type) -> Value:
        return self._builder.lit_from_bits(COLLECTIVE_IDENTITIES[op].bits(type_), type_)

    def _get_scratch(self, purpose: str, element: Type, count: int) -> Memory:
        if (purpose, element) not in self._scratch:
            buffer = Buffer(name=purpose, access=Access.WORKGROUP, element=element, count=count)
            self._scratch[purpose, element] = self._declare_buffer(buffer)
        return self._scratch[purpose, element]
