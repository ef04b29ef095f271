"""IR coverage: which constructs the reference executes, recorded as one bit per coverage key."""

from itertools import product
from typing import Any, get_args

from vyre_conform.coverage import interactions
from vyre_conform.coverage.interactions import CoverageKey
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, get_type
from vyre_spec import I32, OPERATORS, U32, Access, Type
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.casts import CASTS
from vyre_spec.certificate import Reach
from vyre_spec.operators import ATOMICS, COLLECTIVE_IDENTITIES, MATH_OPERATORS
from vyre_spec.types import ACCUMULABLE, SCALARS, get_view_types

__all__ = ["GROUPS", "CoverageKey", "CoverageRecorder", "count_coverage", "list_uncovered"]

_ELEMENT_KINDS = (*Type, "array", "tensor")


def _list_node_kinds(union: Any) -> list[str]:
    models = get_args(get_args(union)[0])
    return [kind for model in models for kind in get_args(model.model_fields["kind"].annotation)]


GROUPS: dict[str, list[CoverageKey]] = {
    "constructs": [(kind,) for union in (s.Stmt, e.Expr) for kind in _list_node_kinds(union)],
    "operators by type": [(name, t) for name, op in OPERATORS.items() for t in op.types],
    "casts": [(kind, *pair) for kind, pairs in CASTS.items() for pair in pairs],
    "memory accesses": [
        *(
            (kind, access, element)
            for kind, access, element in product(("load", "store"), Access, _ELEMENT_KINDS)
            if (kind == "load" or access.writable)
            and not (element == "tensor" and access.has_static_count)
        ),
        *(
            (kind, t, "as", view)
            for kind in ("load", "store")
            for t in Type
            for view in get_view_types(t)
        ),
    ],
    "atomics": list(
        product(["atomic"], ATOMICS, (Access.READ_WRITE, Access.WORKGROUP), (U32, I32))
    ),
    "accumulations": list(product(["accumulate"], get_args(s.AccumulateOp), ACCUMULABLE)),
    "collectives": [
        *(
            (kind, op, type_)
            for kind, op in product(("workgroup_reduce", "workgroup_scan"), COLLECTIVE_IDENTITIES)
            for type_ in OPERATORS[op].types
            if type_ in SCALARS
        ),
        *product(["workgroup_broadcast"], SCALARS),
    ],
    **interactions.GROUPS,
}
_BITS = {
    key: 1 << index for index, key in enumerate(key for keys in GROUPS.values() for key in keys)
}


def count_coverage(bits: int) -> dict[str, Reach]:
    """Return the covered and total key counts of each group, given the coverage bitmask `bits`."""
    return {
        group: Reach(reached=sum(bool(bits & _BITS[key]) for key in keys), total=len(keys))
        for group, keys in GROUPS.items()
    }


def list_uncovered(bits: int) -> list[str]:
    """Return the names of the coverage keys whose bit is clear in `bits`."""
    return [" ".join(key) for key, bit in _BITS.items() if not bits & bit]


class CoverageRecorder:
    """Collects coverage keys. Pass `create_interpreter` as the reference's `interpreter`."""

    def __init__(self) -> None:
        self.keys: set[CoverageKey] = set()

    def create_interpreter(self, *arguments: Any, **options: Any) -> Interpreter:
        interpreter = _RecordingInterpreter(*arguments, **options)
        interpreter.covered_keys = self.keys
        return interpreter

    @property
    def bits(self) -> int:
        """The coverage bitmask. It ignores recorded interactions that no group counts."""
        return sum(_BITS[key] for key in self.keys if key in _BITS)


class _RecordingInterpreter(interactions.InteractionRecorder):
    def execute_statement(self, site: Site, values: list[Values]) -> None:
        self.covered_keys.add((site.statement.kind,))
        if site.statement.kind == "store":
            self._record_access(site.statement)
        elif site.statement.kind == "accumulate":
            self.covered_keys.add(("accumulate", site.statement.op, get_type(values[-1])))
        super().execute_statement(site, values)

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        result = super().evaluate_node(node, values)
        covered_keys = self.covered_keys
        covered_keys.add((node.kind,))
        match node.kind:
            case "binary" | "unary" | "fma":
                covered_keys.add((node.op, get_type(values[0])))
            case "select":
                covered_keys.add((node.op, get_type(result)))
            case "cast" | "bitcast":
                covered_keys.add((node.kind, get_type(values[0]), node.target))
            case "load":
                self._record_access(node)
            case "atomic":
                access = self.memories[node.buffer].buffer.access
                covered_keys.add((node.kind, node.op, access, get_type(result)))
            case "workgroup_reduce" | "workgroup_scan":
                covered_keys.add((node.kind, node.op, get_type(result)))
            case "workgroup_broadcast":
                covered_keys.add((node.kind, get_type(result)))
        return result

    def apply_operator(self, op: str, *values: Values) -> Values:
        """Apply `op`, without recording the operations that implement a transcendental."""
        covered_keys = self.covered_keys
        if op in MATH_OPERATORS:
            self.covered_keys = set()
        result = super().apply_operator(op, *values)
        self.covered_keys = covered_keys
        return result

    def _record_access(self, node: e.Load | s.Store) -> None:
        buffer = self.memories[node.buffer].buffer
        element = buffer.element if isinstance(buffer.element, Type) else buffer.element.kind
        self.covered_keys.add(
            (node.kind, element, "as", node.view)
            if node.view
            else (node.kind, buffer.access, element)
        )
