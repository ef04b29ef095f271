"""Finds workgroup memory that is fully written before its first read, and so needs no zeroing."""

from vyre.compiler.passes.buffer_usage import get_memory_access, iter_unconditional_statements
from vyre.compiler.passes.constant_folding import fold_operation
from vyre.compiler.passes.rewriter import find_assigned_variables
from vyre_spec import U32, Access, Program, Type
from vyre_spec.expressions import Expr, Var
from vyre_spec.walk import get_operands, iter_statements

_MAX_INDEX_DEPTH = 24
_MAX_ELEMENT_COUNT = 1 << 14


def find_initialized_shared_buffers(program: Program) -> set[str]:
    """Return the workgroup buffers that the flattened `program` fills before it reads them.

    Store indices are evaluated at compile time for every invocation of a workgroup.
    """
    unwritten_indices = {
        buffer.name: set(range(buffer.count))
        for buffer in program.buffers
        if buffer.access is Access.WORKGROUP
        and isinstance(buffer.element, Type)
        and buffer.count
        and buffer.count <= _MAX_ELEMENT_COUNT
    }
    if not unwritten_indices:
        return set()
    mutable_names = find_assigned_variables(program.entry)
    evaluator = _IndexEvaluator(program)
    initialized: set[str] = set()
    for statement in iter_unconditional_statements(program.entry):
        if statement.kind == "let" and statement.name not in mutable_names:
            evaluator.definitions[statement.name] = statement.value
        elif statement.kind == "barrier":
            initialized |= {name for name, indices in unwritten_indices.items() if not indices}
        elif (
            statement.kind == "store"
            and statement.buffer in unwritten_indices
            and not statement.view
        ):
            written_indices = evaluator.evaluate_index(statement.index) or ()
            unwritten_indices[statement.buffer] -= set(written_indices)
        for access in map(get_memory_access, iter_statements([statement])):
            if access and access.kind != "store":
                unwritten_indices.pop(access.buffer, None)
    return initialized


class _IndexEvaluator:
    """Evaluates expressions that depend only on local ids, for every invocation of a workgroup."""

    def __init__(self, program: Program) -> None:
        self.definitions: dict[str, Expr] = {}
        self._workgroup_size = program.workgroup_size
        self._invocation_count = program.workgroup_invocations
        self._cache: dict[str, list[int] | None] = {}

    def evaluate_index(self, node: Expr, depth: int = 0) -> list[int] | None:
        """Return the value of `node` in each invocation, or None if it is not known statically.

        `depth` counts the variable definitions that were followed to reach `node`.
        """
        if isinstance(node, Var):
            if node.name not in self._cache:
                definition = self.definitions.get(node.name) if depth < _MAX_INDEX_DEPTH else None
                values = self.evaluate_index(definition, depth + 1) if definition else None
                self._cache[node.name] = values
            return self._cache[node.name]
        if node.kind == "lit":
            return [node.bits] * self._invocation_count if node.type is U32 else None
        if node.kind == "local_id":
            size = self._workgroup_size
            stride = (1, size[0], size[0] * size[1])[node.axis]
            return [index // stride % size[node.axis] for index in range(self._invocation_count)]
        if node.kind != "binary":
            return None
        left, right = (self.evaluate_index(operand, depth) for operand in get_operands(node))
        if left is None or right is None:
            return None
        pairs = zip(left, right, strict=True)
        return [fold_operation(node.op, (U32, U32), pair) or 0 for pair in pairs]
