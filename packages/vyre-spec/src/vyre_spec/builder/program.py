"""Builds a whole program: its buffers, and the operations that only the entry may use."""

from collections.abc import Iterable, Sequence

from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.fields import require_instance, translate_model_errors, validate_fields
from vyre_spec.builder.function import FunctionBuilder
from vyre_spec.builder.inlining import inline_single_use_temporaries
from vyre_spec.builder.memory import Memory
from vyre_spec.builder.value import Operand, Value
from vyre_spec.node import construct_unvalidated
from vyre_spec.ops import OpRecord
from vyre_spec.program import Access, Buffer, Floats, Program
from vyre_spec.types import U32, Element
from vyre_spec.validation import validate_and_link


class Builder(FunctionBuilder):
    """Builds a program by running Python that looks like it.

    >>> b = Builder("double", workgroup_size=64)
    >>> data = b.read_write("data", U32)
    >>> i = b.invocation_id()
    >>> data[i] = data[i] * 2
    >>> program = b.build()
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        workgroup_size: int | Sequence[int],
        floats: Floats = "exact",
        lookup_binding: int | None = None,
    ) -> None:
        super().__init__()
        size = tuple(workgroup_size) if isinstance(workgroup_size, Iterable) else (workgroup_size,)
        with translate_model_errors():
            self.header = Program.model_validate(
                {
                    "name": name,
                    "workgroup_size": size + (1,) * (3 - len(size)),
                    "floats": floats,
                    "convention": "v1" if lookup_binding is None else "v2",
                    "lookup_binding": lookup_binding,
                    "buffers": (),
                    "entry": (),
                }
            )
        self.buffers: list[Buffer] = []

    def declare(self, buffer: Buffer) -> Memory:
        self.buffers.append(require_instance(buffer, Buffer, "use a method such as `read_write`"))
        return Memory(self, buffer)

    def read_only(self, name: str, element: Element, *, binding: int | None = None) -> Memory:
        return self._declare_buffer(name, Access.READ_ONLY, element, None, binding)

    def read_write(self, name: str, element: Element, *, binding: int | None = None) -> Memory:
        return self._declare_buffer(name, Access.READ_WRITE, element, None, binding)

    def uniform(
        self, name: str, element: Element, count: int, *, binding: int | None = None
    ) -> Memory:
        return self._declare_buffer(name, Access.UNIFORM, element, count, binding)

    def workgroup(self, name: str, element: Element, count: int) -> Memory:
        return self._declare_buffer(name, Access.WORKGROUP, element, count, None)

    def private(self, name: str, element: Element, count: int) -> Memory:
        return self._declare_buffer(name, Access.PRIVATE, element, count, None)

    def id(self, kind: e.IdKind, axis: int) -> Value:
        with translate_model_errors():
            return Value(self, e.Id(kind=kind, axis=axis), U32)

    def invocation_id(self, axis: int = 0) -> Value:
        return self.id("invocation_id", axis)

    def workgroup_id(self, axis: int = 0) -> Value:
        return self.id("workgroup_id", axis)

    def local_id(self, axis: int = 0) -> Value:
        return self.id("local_id", axis)

    def num_workgroups(self, axis: int = 0) -> Value:
        return self.id("num_workgroups", axis)

    def position(self) -> Value:
        """Return the invocation's linear index in its workgroup, x fastest, as collectives order
        it.
        """
        x, y, z = self.header.workgroup_size
        if y == z == 1:
            return self.local_id(0)
        return self.local_id(0) + (self.local_id(1) + self.local_id(2) * y) * x

    def barrier(self, *, storage: bool = True) -> None:
        with translate_model_errors():
            self.emit(s.Barrier(storage=storage))

    def return_(self) -> None:
        self.emit(s.Jump(kind="return"))

    def trap(self, message: str, value: Operand = 0) -> None:
        fields = validate_fields(s.Trap, message=message)
        trap_value = self.to_typed_value(value, U32, "a trap's value")
        self.emit(
            construct_unvalidated(s.Trap, at=self.at, kind="trap", **fields, value=trap_value.expr)
        )

    def reduce(self, op: str, operand: Operand) -> Value:
        """Return the reduction of `operand` with `op` over the whole workgroup."""
        return self.emit_collective("workgroup_reduce", op, self.to_value(operand))

    def scan(self, op: str, operand: Operand) -> Value:
        """Return the exclusive scan of `operand` with `op` over the workgroup."""
        return self.emit_collective("workgroup_scan", op, self.to_value(operand))

    def emit_collective(self, kind: e.FoldKind, op: str, value: Value) -> Value:
        """Emit the reduction or scan `kind` of `value` by `op`. The caller has checked them."""
        fields = validate_fields(e.Fold, kind=kind, op=op)
        return self.compute(construct_unvalidated(e.Fold, **fields, value=value.expr), value.type)

    def broadcast(self, operand: Operand, source: Operand) -> Value:
        value = self.to_value(operand)
        source_index = self.to_typed_value(source, U32, "the source")
        fields = {"kind": "workgroup_broadcast", "value": value.expr, "source": source_index.expr}
        return self.compute(construct_unvalidated(e.Broadcast, **fields), value.type)

    def rank(self, key: Operand, bits: int) -> Value:
        fields = {"key": self.to_typed_value(key, U32, "the key").expr} | validate_fields(
            e.Rank, bits=bits
        )
        return self.compute(construct_unvalidated(e.Rank, kind="workgroup_rank", **fields), U32)

    def build_flat(self) -> Program:
        """Return the program so far, unvalidated and with one operation per statement.

        Compiler passes use this form.
        """
        parts = {
            "buffers": tuple(self.buffers),
            "functions": tuple(self.functions.values()),
            "entry": tuple(self.scope.statements),
        }
        return Program.model_validate(dict(self.header) | parts)

    def build(self, ops: Iterable[OpRecord] = ()) -> Program:
        """Return the program, linked with `ops` and validated."""
        program = self.build_flat()
        return validate_and_link(
            program.model_copy(update={"entry": inline_single_use_temporaries(program.entry)}), ops
        )

    def _declare_buffer(
        self, name: str, access: Access, element: Element, count: int | None, binding: int | None
    ) -> Memory:
        with translate_model_errors():
            buffer = Buffer(name=name, access=access, element=element, count=count, binding=binding)
        return self.declare(buffer)
