"""Generates well-typed expressions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, Protocol

from vyre_conform.strategies.budget import Budget
from vyre_conform.strategies.choices import Choices
from vyre_conform.strategies.values import get_edge_patterns
from vyre_spec import OPERATORS, Function
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.casts import CASTS
from vyre_spec.literals import encode
from vyre_spec.operators import COLLECTIVE_IDENTITIES, MATH_OPERATORS
from vyre_spec.types import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    I64,
    SMALL_INTEGERS,
    U32,
    U64,
    VECTORS,
    Type,
)
from vyre_spec.walk import collect_expressions

_UNIFORM_IDS: tuple[e.IdKind, ...] = ("workgroup_id", "num_workgroups")
_IDS: tuple[e.IdKind, ...] = ("invocation_id", "local_id", *_UNIFORM_IDS)

NOISE = e.Var(name="noise")
"""A hash of the invocation's global index."""
SAMPLED_TYPES = (U64, I64, F16, BF16, F32, F64)
"""A program has a uniform buffer of `SAMPLE_COUNT` inputs for each of these that it uses."""
SAMPLE_COUNT = 128
GOLDEN_RATIO = 0x9E3779B1
"""The multiplier of Fibonacci hashing."""

_VARYING_VARIABLES_PER_TYPE = 5
_REUSE_WINDOW = 8
_MAX_REUSED_NODES = 24
_SIBLING_PAIRS = (
    *(("add", "sub"), ("div", "mod"), ("min", "max"), ("shl", "shr"), ("bit_or", "bit_xor")),
    *(("eq", "ne"), ("lt", "le"), ("gt", "ge"), ("and", "or")),
)
_SIBLINGS = dict(_SIBLING_PAIRS) | {second: first for first, second in _SIBLING_PAIRS}
"""For some operators, another with the same signatures and a similar cost."""

_Role = Type | Literal["index", "condition"]


def get_sample_buffer_name(type_: Type) -> str:
    return f"samples of {type_}"


def build_u32_literal(value: int) -> e.Lit:
    return make_literal(U32, value)


def _build_varying(type_: Type, number: int) -> e.Expr:
    """Return a pseudorandom value of `type_`, which is a function of `NOISE` and `number`."""
    if type_ in VECTORS:
        lanes = range(number * type_.lanes, (number + 1) * type_.lanes)
        return e.Vector(lanes=tuple(_build_varying(U32, lane) for lane in lanes))
    word = apply_op("mul", NOISE, pow(GOLDEN_RATIO, number + 1, 1 << 32))
    if type_ is BOOL:
        return apply_op("ne", apply_op("bit_and", word, 1 << 12), 0)
    if type_ in SAMPLED_TYPES:
        index = apply_op("mod", apply_op("shr", word, 16), SAMPLE_COUNT)
        return e.Load(buffer=get_sample_buffer_name(type_), index=index)
    if type_ in SMALL_INTEGERS:
        return e.Cast(target=type_, value=apply_op("shr", word, 16))
    return word if type_ is U32 else e.Cast(kind="bitcast", target=type_, value=word)


def apply_op(op: str, *operands: e.Expr | int) -> e.Expr:
    return e.make_application(
        op,
        *[
            build_u32_literal(operand) if isinstance(operand, int) else operand
            for operand in operands
        ],
    )


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type
    uniform: bool
    mutable: bool


class _Subexpression(NamedTuple):
    """An expression, and what determines where it may occur again."""

    node: e.Expr
    uniform: bool
    has_collective: bool
    variable_names: set[str]
    cost: int


class Readable(Protocol):
    """A buffer that can generate race-free loads."""

    def get_load_generator(
        self, type_: Type, uniform: bool
    ) -> Callable[["ExpressionGenerator"], e.Expr] | None: ...


_MATH_ODDS = 5
"""One in this many float operators is a math operator."""


@cache
def _find_signatures(
    result: Type, types: tuple[Type, ...], *, is_math: bool
) -> dict[str, list[tuple[Type, ...]]]:
    """Return, by operator, the operand types in `types` from which it produces `result`.

    `is_math` selects the math operators or the others.
    """
    signatures = defaultdict(list)
    for operator in (x for x in OPERATORS.values() if (x.name in MATH_OPERATORS) == is_math):
        for operands, result_type in operator.signatures.items():
            if result_type is result and set(operands) <= set(types):
                signatures[operator.name].append(operands)
    return signatures


@dataclass
class ExpressionGenerator:
    choices: Choices
    types: tuple[Type, ...]
    functions: list[Function]
    budget: Budget
    buffers: list[Readable] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    workgroup_size: int = 0
    """Zero inside a function, where the invocation ids are unavailable."""
    convergent: bool = False
    """Whether control flow is uniform here, so that collectives may be used."""
    collectives: bool = False
    has_math: bool = False
    reuse_odds: int = 6
    """One in this many subexpressions repeats an earlier one."""
    varying_declarations: dict[str, s.Let] = field(default_factory=dict)
    _generate_custom_leaf: Callable[[Type], e.Expr] | None = None
    _history: defaultdict[_Role, list[_Subexpression]] = field(
        default_factory=lambda: defaultdict(list)
    )
    _depth: int = 0
    _uniform: bool = False

    def generate_expression(self, type_: Type, depth: int = 3, *, uniform: bool = False) -> e.Expr:
        """Generate an expression of `type_` and at most `depth`, uniform if `uniform` is set."""
        outer_state = self._depth, self._uniform
        self._depth = depth
        self._uniform = uniform
        try:
            return self.generate_operand(type_)
        finally:
            self._depth, self._uniform = outer_state

    def generate_operand(self, type_: Type) -> e.Expr:
        """Generate a subexpression of `type_`, with the uniformity of the enclosing expression."""
        if self._depth <= 0 or self.budget.remaining_operations <= 0:
            return self._generate_leaf(type_)
        return self.generate_or_reuse(
            type_, lambda: self._generate_node(type_), uniform=self._uniform, odds=self.reuse_odds
        )

    def _generate_node(self, type_: Type) -> e.Expr:
        self._depth -= 1
        readers = [
            reader
            for buffer in self.buffers
            if (reader := buffer.get_load_generator(type_, self._uniform))
        ]
        callees = [function for function in self.functions if function.returns is type_]
        allows_collectives = self.collectives and self.convergent
        weights: dict[Callable[[], e.Expr], int] = {
            lambda: self._generate_leaf(type_): 6,
            lambda: self._generate_application(type_): 16,
            lambda: self._generate_cast(type_): 4,
            lambda: self.choices.choose(readers)(self): 8 * bool(readers),
            lambda: self._generate_call(self.choices.choose(callees)): 2 * bool(callees),
            lambda: self._generate_vector_op(type_): 2
            * (type_ in VECTORS or (type_ is U32 and bool(self._vector_types))),
            lambda: self.generate_collective(type_, self.generate_expression(type_, self._depth)): 2
            * (allows_collectives and type_ not in VECTORS),
        }
        expression = self.choices.choose_weighted(weights)()
        self._depth += 1
        return expression

    def generate_or_reuse(
        self, role: _Role, generate: Callable[[], e.Expr], *, uniform: bool, odds: int
    ) -> e.Expr:
        """Return `generate()`, or 1 in `odds` times an earlier expression with the same `role`.

        If `uniform`, only a uniform expression is reused. Effects may lie between the two
        occurrences, and the first need not dominate the second, so value numbering must decide
        whether they are equal.
        """
        if self._history[role] and self.choices.draw_one_in(odds):
            in_scope = {variable.name for variable in self.variables} | {*self.varying_declarations}
            if candidates := [
                entry
                for entry in self._history[role][-_REUSE_WINDOW:]
                if (entry.uniform or not uniform)
                and (self.convergent or not entry.has_collective)
                and entry.variable_names <= in_scope
            ]:
                entry = self.choices.choose(candidates)
                self.budget.remaining_operations -= entry.cost
                return self._perturb(entry.node) if self.choices.draw_one_in(4) else entry.node
        initial_budget = self.budget.remaining_operations
        node = generate()
        nodes = [node, *collect_expressions(node)]
        if 1 < len(nodes) <= _MAX_REUSED_NODES:
            self._history[role].append(
                _Subexpression(
                    node,
                    uniform,
                    has_collective=any(isinstance(inner, e.Collective) for inner in nodes),
                    variable_names={inner.name for inner in nodes if inner.kind == "var"},
                    cost=initial_budget - self.budget.remaining_operations + 1,
                )
            )
        return node

    def _perturb(self, node: e.Expr) -> e.Expr:
        """Return a near copy of `node`, which an incomplete value number takes for `node`."""
        if node.kind != "binary":
            return node
        if node.op in ("shl", "shr") or (node.op in _SIBLINGS and self.choices.draw_one_in(2)):
            return apply_op(_SIBLINGS[node.op], node.left, node.right)
        return apply_op(node.op, node.right, node.left)

    def generate_varying(self, type_: Type) -> e.Expr:
        """Generate a variable of `type_` that differs between invocations and never changes.

        The entry must begin with `varying_declarations`. A function has an arbitrary leaf instead.
        """
        if not self.workgroup_size:
            return self.generate_expression(type_, 0)
        number = self.choices.randrange(_VARYING_VARIABLES_PER_TYPE)
        name = f"{type_}_{number}"
        if name not in self.varying_declarations:
            self.varying_declarations[name] = s.Let(name=name, value=_build_varying(type_, number))
        return e.Var(name=name)

    @contextmanager
    def replace_leaves(self, generate_leaf: Callable[[Type], e.Expr]) -> Iterator[None]:
        """Inside the context, take each scalar leaf that may vary from `generate_leaf`."""
        self._generate_custom_leaf = generate_leaf
        yield
        self._generate_custom_leaf = None

    def generate_index(self, length: int) -> e.Expr:
        """Generate an index: usually below `length`, sometimes just above, rarely arbitrary.

        It may repeat an earlier index, whose bounds check was for another length.
        """

        def generate() -> e.Expr:
            if self.choices.draw_one_in(8):
                return build_u32_literal(self.choices.randrange(length + 2))
            index = self.generate_operand(U32)
            if self.workgroup_size and not self._uniform and not self.choices.draw_one_in(4):
                index = apply_op("add", index, e.Id(kind="invocation_id", axis=0))
            if self.choices.draw_one_in(8):
                return index
            return apply_op("mod", index, length + self.choices.randrange(3))

        return self.generate_or_reuse("index", generate, uniform=self._uniform, odds=3)

    def generate_inner_indices(self, dims: Sequence[int]) -> tuple[e.Expr, ...]:
        """Generate an index for each of `dims`. Only the one on a random axis is unconstrained."""
        free_axis = self.choices.randrange(len(dims)) if dims else None
        return tuple(
            self.generate_index(dim)
            if axis == free_axis
            else apply_op("mod", self._generate_selector(), dim)
            for axis, dim in enumerate(dims)
        )

    def _generate_selector(self) -> e.Expr:
        if self._uniform:
            return self._generate_leaf(U32)
        return apply_op("shr", NOISE, self.choices.randrange(28))

    def generate_literal(self, type_: Type) -> e.Expr:
        if type_ in VECTORS:
            return e.Vector(lanes=tuple(self.generate_literal(U32) for _ in range(type_.lanes)))
        if type_ is BOOL or not self.choices.draw_one_in(2):
            return make_literal(type_, self.choices.choose(get_edge_patterns(type_)))
        if type_ in FLOATS:
            return make_literal(type_, encode(type_, self.choices.randint(-999, 999) / 100))
        return make_literal(
            type_, self.choices.randrange(1 << self.choices.choose((4, 8, type_.bits)))
        )

    def _generate_leaf(self, type_: Type) -> e.Expr:
        if self._generate_custom_leaf and not self._uniform and type_ not in VECTORS:
            return self._generate_custom_leaf(type_)
        candidates = [
            variable
            for variable in self.variables
            if variable.type is type_ and (variable.uniform or not self._uniform)
        ]
        match self.choices.choose_weighted(
            {
                "literal": 3,
                "variable": 9 * bool(candidates),
                "id": type_ is U32,
                "varying": 5 * (bool(self.workgroup_size) and not self._uniform),
            }
        ):
            case "varying":
                return self.generate_varying(type_)
            case "variable":
                return e.Var(name=self.choices.choose(candidates[-6:]).name)
            case "id" if self.workgroup_size:
                kind = self.choices.choose(_UNIFORM_IDS if self._uniform else _IDS)
                return e.Id(kind=kind, axis=self.choices.randrange(3))
        return self.generate_literal(type_)

    def _generate_application(self, type_: Type) -> e.Expr:
        candidates = _find_signatures(type_, self.types, is_math=True) if self.has_math else {}
        if not (
            candidates and self.choices.draw_one_in(_MATH_ODDS * (1 if type_ in FLOATS else 8))
        ):
            candidates = _find_signatures(type_, self.types, is_math=False)
        op, signatures = self.choices.choose(candidates.items())
        operands = self.choices.choose(signatures)
        self.budget.charge_operation(op, operands[0 if op == "ldexp" else -1])
        return e.make_application(op, *map(self.generate_operand, operands))

    def _generate_cast(self, type_: Type) -> e.Expr:
        kind: e.CastKind = (
            "bitcast" if type_ is not BOOL and self.choices.draw_one_in(3) else "cast"
        )
        sources = [
            source for source, target in CASTS[kind] if target is type_ and source in self.types
        ]
        source = self.choices.choose(sources)
        self.budget.charge_operation(kind, source if source in FLOATS else type_)
        return e.Cast(kind=kind, target=type_, value=self.generate_operand(source))

    def _generate_call(self, function: Function) -> e.Expr:
        self.budget.remaining_operations -= self.budget.function_costs[function.name]
        return e.Call(
            op_id=function.name,
            args=tuple(self.generate_operand(param.type) for param in function.params),
        )

    @property
    def _vector_types(self) -> list[Type]:
        return [type_ for type_ in VECTORS if type_ in self.types]

    def _generate_vector_op(self, type_: Type) -> e.Expr:
        if type_ in VECTORS:
            return e.Vector(lanes=tuple(self.generate_operand(U32) for _ in range(type_.lanes)))
        vector = self.choices.choose(self._vector_types)
        return e.Lane(
            value=self.generate_operand(vector), lane=self.choices.randrange(vector.lanes)
        )

    def generate_collective(self, type_: Type, value: e.Expr) -> e.Expr:
        """Generate a collective on `value`, of `type_`. Control flow must be uniform."""
        varying = not self._uniform
        kinds = {
            "reduce": 2,
            "broadcast": 1,
            "scan": 2 * varying,
            "rank": 2 * (varying and type_ is U32),
        }
        self.budget.charge_operation("collective", U32)
        kind = self.choices.choose_weighted(kinds)
        if kind == "broadcast":
            offset = self.choices.randrange(self.workgroup_size)
            source = apply_op("add", self.generate_expression(U32, 1, uniform=True), offset)
            source = apply_op("mod", source, self.workgroup_size + 1)
            return e.Broadcast(value=value, source=source)
        if kind == "rank":
            return e.Rank(key=value, bits=self.choices.randint(1, 8))
        op = self.choices.choose(op for op in COLLECTIVE_IDENTITIES if type_ in OPERATORS[op].types)
        self.budget.charge_operation(op, type_, count=self.workgroup_size.bit_length())
        fold: e.FoldKind = "workgroup_scan" if kind == "scan" else "workgroup_reduce"
        return e.Fold(kind=fold, op=op, value=value)
