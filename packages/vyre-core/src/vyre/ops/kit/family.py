"""Op registration. A `Family` collects op records, and a `vyre.ops` entry point names one."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, cast

from vyre.array import import_gpu_arrays
from vyre.frontend.function import function
from vyre.frontend.source import Source
from vyre.ops.kit.scalars import ScalarOp, make_operator_definition
from vyre_spec import OPERATORS, Monoid, OpRecord, Type
from vyre_spec.laws import Law
from vyre_spec.types import SCALARS

LawFactory = Callable[[str, tuple[Type, ...]], Law]
"""Builds a law from an op's id and types, as `vyre_spec.laws.commutative` does."""


class Family:
    """An iterable of the records of the ops whose ids start with `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.records: list[OpRecord] = []

    def __iter__(self) -> Iterator[OpRecord]:
        return iter(self.records)

    def op[F: Callable[..., Any]](self, *monoids: Monoid) -> Callable[[F], F]:
        """Return a decorator that registers a function that checks arguments and runs a plan.

        The function takes a `backend`, and gets other libraries' GPU arrays as device arrays.
        `monoids` are those whose associativity it relies on.
        """

        def register(definition: F) -> F:
            @wraps(definition)
            def run_op(*arguments: Any, **keywords: Any) -> Any:
                for name, value in keywords.items():
                    keywords[name] = import_gpu_arrays(value)
                return definition(*map(import_gpu_arrays, arguments), **keywords)

            op_id = self._make_op_id(definition)
            self.records.append(OpRecord(op_id, run_op, run_op, monoids=monoids))
            return cast("F", run_op)

        return register

    def scalar(
        self, types: Iterable[Type], *laws: LawFactory, modular_count: bool = False
    ) -> Callable[[Callable[..., Any]], ScalarOp]:
        """Return a decorator that registers a function of scalars as a `ScalarOp` with `laws`.

        Parameters annotated with a TypeVar share one of `types`. A u32 count accepts any integer
        that fits, or with `modular_count` any integer at all.
        """
        supported_types = tuple(types)

        def register(definition: Callable[..., Any]) -> ScalarOp:
            op = ScalarOp(
                self._make_op_id(definition),
                definition,
                function(definition),
                supported_types,
                modular_count=modular_count,
            )
            op_laws = tuple(law(op.id, supported_types) for law in laws)
            self.records.append(OpRecord(op.id, op, op, laws=op_laws, functions=op.functions))
            return op

        return register

    def register_operator(self, name: str, operator: str = "") -> ScalarOp:
        """Register and return the scalar op `name` for the IR's `operator`, by default `name`."""
        record = OPERATORS[operator or name]
        definition = make_operator_definition(name, record)
        types = tuple(type_ for type_ in record.types if type_ in SCALARS)
        op = ScalarOp(self._make_op_id(definition), definition, definition, types)
        self.records.append(
            OpRecord(op.id, op, op, "intrinsic", record.laws, functions=op.functions)
        )
        return op

    def structure[F: Callable[..., Any]](self, exercise: Callable[..., Any]) -> Callable[[F], F]:
        """Return a decorator that registers a function that only kernels can call.

        `exercise(op, ...)` launches a test kernel that calls it, for conformance checks.
        """

        def register(definition: F) -> F:
            op = function(definition)
            self.records.append(OpRecord(self._make_op_id(definition), op, partial(exercise, op)))
            return op

        return register

    def _make_op_id(self, definition: Callable[..., Any]) -> str:
        return f"{self.name}.{definition.__name__.removesuffix('_')}"


def format_declaration(op: OpRecord) -> str:
    """Return the id and signature of `op`, with annotations as written and without `backend`."""
    definition = inspect.unwrap(op.definition)
    if hasattr(definition, "__signature__"):
        return op.id + str(definition.__signature__).replace("~", "").replace("vyre.", "")
    tree = Source(definition).tree
    returns = ast.unparse(getattr(tree, "returns", None) or ast.Name("Any"))
    parameters = ast.unparse(tree.args).replace(", backend: Where=None", "").removesuffix(", *")
    return f"{op.id}({parameters.replace('=', ' = ')}) -> {returns}"
