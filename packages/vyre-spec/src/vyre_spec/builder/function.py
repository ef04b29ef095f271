"""Emits the statements that functions and the entry have in common.

Each operation becomes a `let` immediately. So effects happen in Python's order, a value used twice
is computed once, and no chain of operations is too deep. Single-use temporaries are inlined
afterwards.
"""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import get_args

from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.fields import (
    parse_type,
    require_instance,
    translate_model_errors,
    validate_fields,
)
from vyre_spec.builder.inlining import inline_function_temporaries
from vyre_spec.builder.value import Operand, Scope, Value, Variable
from vyre_spec.casts import CASTS, get_cast_targets
from vyre_spec.errors import BuildError, format_value, suggest_fix
from vyre_spec.limits import U32_MAX
from vyre_spec.literals import encode, to_canonical_literal
from vyre_spec.node import construct_unvalidated, replace_fields
from vyre_spec.operators import OPERATORS
from vyre_spec.program import Function, Parameter
from vyre_spec.types import BOOL, F32, I32, U32, VECTOR_OF, VECTORS, Type
from vyre_spec.validation.expressions import describe_operand_mismatch

_COUNT_TYPES = {"shl": U32, "shr": U32, "ldexp": I32}
"""The type of the second operand, for the operators where that is not generic."""
_EXPRESSIONS = frozenset(get_args(get_args(e.Expr)[0]))
_STATEMENTS = frozenset(get_args(get_args(s.Stmt)[0]))


@lru_cache(maxsize=4096)
def make_literal(type_: Type, bits: int) -> e.Lit:
    if not 0 <= bits < 1 << type_.bits:
        raise BuildError(
            f"{format_value(bits)} is not a bit pattern of {type_}", "use `lit` for a number"
        )
    return construct_unvalidated(
        e.Lit, kind="lit", type=type_, value=to_canonical_literal(type_, bits)
    )


@lru_cache(maxsize=8192)
def _make_variable(name: str) -> e.Var:
    """Return the node for `name`. It is cached, since every builder reuses the same names."""
    with translate_model_errors():
        return e.Var(name=name)


def _make_application(op: str, operands: Sequence[Value]) -> e.Expr:
    """Return the node that applies `op` to `operands`, which are already type-checked."""
    first = operands[0].expr
    last = operands[-1].expr
    if len(operands) == 2:
        return construct_unvalidated(e.Binary, kind="binary", op=op, left=first, right=last)
    if len(operands) == 1:
        return construct_unvalidated(e.Unary, kind="unary", op=op, operand=first)
    middle = operands[1].expr
    if op == "fma":
        return construct_unvalidated(e.Fma, kind="fma", a=first, b=middle, c=last)
    return construct_unvalidated(
        e.Select, kind="select", cond=first, true_val=middle, false_val=last
    )


class FunctionBuilder:
    """Builds the body of a pure function. `Builder` extends it to whole programs."""

    def __init__(self) -> None:
        self._at: s.Location | None = None
        self.functions: dict[str, Function] = {}
        self.scope = Scope()
        self._numbers: Iterator[int] = count()
        self._names: set[str] = set()

    @property
    def at(self) -> s.Location | None:
        """The source location that is attached to new statements."""
        return self._at

    @at.setter
    def at(self, location: s.Location | None) -> None:
        if location is not None and not isinstance(location, s.Location):
            raise BuildError(f"{format_value(location)} is not a source location", "use a Location")
        self._at = location

    def lit(self, value: bool | int | float | str, type_: Type | None = None) -> Value:
        """Return the constant `value` of `type_`, replicated to every lane of a vector type.

        The default type is bool, u32, i32 if negative, or f32.
        """
        if type(value) is int and type_ is U32 and 0 <= value <= U32_MAX:
            return self.lit_from_bits(value, U32)  # fast path
        if isinstance(value, bool | str):
            pass
        elif isinstance(value, numbers.Integral):
            value = int(value)
        elif isinstance(value, numbers.Real):
            value = float(value)
        else:
            raise BuildError(
                f"{format_value(value)} is not a number", "use a number or a builder's value"
            )
        if type_ is None:
            integer = I32 if isinstance(value, int) and value < 0 else U32
            type_ = (
                BOOL if isinstance(value, bool) else F32 if isinstance(value, float) else integer
            )
        elif type(type_) is not Type:
            type_ = parse_type(type_)
        try:
            return self.lit_from_bits(encode(type_, value), type_)
        except ValueError as error:
            raise BuildError(str(error), "change the number, or cast the other operand") from None

    def lit_from_bits(self, bits: int, type_: Type) -> Value:
        """Return the constant of `type_` with the bit pattern `bits`."""
        if type(bits) is not int or type(type_) is not Type:
            integer = require_instance(bits, numbers.Integral, "give the bits as an int")  # type: ignore[type-abstract]
            bits = int(integer)
            type_ = parse_type(type_)
        if type_ in VECTORS:
            return self.vector(*[bits] * type_.lanes)
        return Value(self, make_literal(type_, bits), type_)

    def to_value(self, operand: Operand, type_: Type | None = None) -> Value:
        """Return `operand` as a value that is valid in the current scope. A number gets `type_`."""
        if not isinstance(operand, Value):
            return self.lit(operand, type_)
        if operand.code is not self:
            raise BuildError("a value of another builder is used", "pass it in as an argument")
        if operand.scope and not operand.scope.open:
            cause = "a value is used after the `with` block that defined it"
            raise BuildError(cause, "make a `var` before the block, and `set` it inside")
        return operand

    def to_typed_value(self, operand: Operand, type_: Type, role: str) -> Value:
        """Return `operand` as a value of `type_`, or raise a BuildError that names its `role`."""
        value = self.to_value(operand, type_)
        if value.type is not type_ and value.type is not parse_type(type_):
            fix = "compare it with zero" if type_ is BOOL else f"cast it to {type_}"
            raise BuildError(f"{role} must be {type_}, not {value.type}", fix)
        return value

    def emit(self, statement: s.Stmt) -> None:
        if type(statement) not in _STATEMENTS:
            raise BuildError(
                f"{format_value(statement)} is not a statement", "pass a node of the IR"
            )
        if self._at is not None and statement.at is not self._at:
            statement = replace_fields(statement, {"at": self._at})
        self.scope.statements.append(statement)

    def compute(self, expression: e.Expr, type_: Type, name: str | None = None) -> Value:
        """Emit a `let` that evaluates `expression`, and return its value, of `type_`.

        The variable is called `name`, made unique, or gets a generated name.
        """
        if type(expression) not in _EXPRESSIONS:
            raise BuildError(
                f"{format_value(expression)} is not an expression", "pass a node of the IR"
            )
        if type(type_) is not Type:
            type_ = parse_type(type_)
        name = self._make_unique_name(name)
        scope = self.scope
        value = Value(self, _make_variable(name), type_, scope)
        let = construct_unvalidated(s.Let, at=self._at, kind="let", name=name, value=expression)
        scope.statements.append(let)
        return value

    def apply(self, op: str, *operands: Operand) -> Value:
        """Apply `op`, the name of any operator in `OPERATORS`, to `operands`."""
        try:
            operator = OPERATORS[op]
        except (KeyError, TypeError):
            fix = suggest_fix(
                require_instance(op, str, "name an operator"), OPERATORS, "see OPERATORS"
            )
            raise BuildError(f"there is no operator {format_value(op)}", fix) from None
        if len(operands) == 2 and isinstance(first := operands[0], Value):  # fast path
            left = self.to_value(first)
            right = self.to_value(operands[1], _COUNT_TYPES.get(op, left.type))
            if result := operator.signatures.get((left.type, right.type)):
                return self.emit_operation(op, (left, right), result)
        if len(operands) != operator.arity:
            raise BuildError(
                f"{op} takes {operator.arity} operands, not {len(operands)}",
                f"pass {operator.arity}",
            )
        generic = operands[1:] if op == "select" else operands[: 1 if op in _COUNT_TYPES else 3]
        common_type = next(
            (operand.type for operand in generic if isinstance(operand, Value)), None
        )
        values = [self.to_value(operand, common_type) for operand in generic]
        if op == "select":
            values.insert(0, self.to_value(operands[0]))
        else:
            values += [self.to_value(x, _COUNT_TYPES[op]) for x in operands[len(generic) :]]
        types = tuple([value.type for value in values])
        if types not in operator.signatures:
            raise BuildError(*describe_operand_mismatch(operator, types))
        return self.emit_operation(op, values, operator.signatures[types])

    def emit_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        """Emit `op` on type-checked `operands`, giving a value of the type `result`.

        Compiler passes call and override this.
        """
        return self.compute(_make_application(op, operands), result)

    def convert(self, kind: e.CastKind, operand: Operand, target: Type) -> Value:
        value = self.to_value(operand)
        if type(kind) is not str or kind not in CASTS:
            raise BuildError(f"there is no conversion {format_value(kind)}", "use cast or bitcast")
        if type(target) is not Type:
            target = parse_type(target)
        if target not in (targets := get_cast_targets(kind, value.type)):
            fix = f"{kind} it to one of {', '.join(targets)}" if targets else "use cast"
            raise BuildError(f"there is no {kind} of {value.type} to {target}", fix)
        return self.emit_conversion(kind, value, target)

    def emit_conversion(self, kind: e.CastKind, value: Value, target: Type) -> Value:
        """Emit the conversion `kind` of `value` to `target`, which is already type-checked."""
        return self.compute(
            construct_unvalidated(e.Cast, kind=kind, target=target, value=value.expr), target
        )

    def vector(self, *lanes: Operand) -> Value:
        if len(lanes) not in VECTOR_OF:
            raise BuildError(f"there is no vector of {len(lanes)} lanes", "use 2 or 4 lanes")
        words = tuple([self.to_typed_value(lane, U32, "a lane").expr for lane in lanes])
        return self.compute(
            construct_unvalidated(e.Vector, kind="vector", lanes=words), VECTOR_OF[len(lanes)]
        )

    def lane(self, vector: Value, index: int) -> Value:
        value = self.to_value(vector)
        lanes = range(value.type.lanes if value.type in VECTORS else 0)
        if type(index) is not int or index not in lanes:
            raise BuildError(
                f"{value.type} has no lane {format_value(index)}", "use a valid lane index"
            )
        return self.compute(
            construct_unvalidated(e.Lane, kind="lane", value=value.expr, lane=index), U32
        )

    def let(self, operand: Operand, name: str | None = None) -> Value:
        """Return a copy of the current value of `operand`, in a variable named `name`."""
        value = self.to_value(operand)
        return self.compute(value.expr, value.type, name)

    def var(self, initial: Operand, type_: Type | None = None, name: str | None = None) -> Variable:
        value = (
            self.to_value(initial)
            if type_ is None
            else self.to_typed_value(initial, type_, "the initial value")
        )
        declared = self.compute(value.expr, value.type, "v" if name is None else name)
        return Variable(self, declared.expr, value.type, self.scope)

    def assign(self, variable: Variable, operand: Operand) -> None:
        FunctionBuilder.to_value(self, require_instance(variable, Variable, "make one with `var`"))
        value = self.to_typed_value(operand, variable.type, "the assigned value")
        assert isinstance(variable.expr, e.Var)
        name = variable.expr.name
        self.emit(
            construct_unvalidated(s.Assign, at=self._at, kind="assign", name=name, value=value.expr)
        )

    @contextmanager
    def if_(self, condition: Operand) -> Iterator[None]:
        cond = self.to_typed_value(condition, BOOL, "a condition")
        with self._open_scope() as body:
            yield
        self.emit_if(cond, body)

    def emit_if(
        self, cond: Value, then: Sequence[s.Stmt], otherwise: Sequence[s.Stmt] = ()
    ) -> None:
        """Emit an `if` on `cond` with the already built blocks `then` and `otherwise`."""
        blocks = {"then": tuple(then), "otherwise": tuple(otherwise)}
        self.emit(construct_unvalidated(s.If, at=self._at, kind="if", cond=cond.expr, **blocks))

    @contextmanager
    def else_(self) -> Iterator[None]:
        siblings = self.scope.statements
        branch = siblings.pop() if siblings else None
        if not isinstance(branch, s.If) or branch.otherwise:
            raise BuildError("else_ does not follow an if_", "move it directly after one")
        with self._open_scope() as body:
            yield
        siblings.append(replace_fields(branch, {"otherwise": tuple(body)}))

    @contextmanager
    def loop(self, start: Operand, stop: Operand | None = None) -> Iterator[Value]:
        """Open a loop over `range(start, stop)`, whose bounds are read once. Yield its counter."""
        bounds = (0, start) if stop is None else (start, stop)
        first, last = (self.to_typed_value(bound, U32, "a loop bound").expr for bound in bounds)
        name = self._make_unique_name("i")
        with self._open_scope() as body:
            yield Value(self, _make_variable(name), U32, self.scope)
        head = {"var": name, "start": first, "stop": last}
        self.emit(construct_unvalidated(s.Loop, at=self._at, kind="loop", **head, body=tuple(body)))

    @contextmanager
    def block(self) -> Iterator[None]:
        with self._open_scope() as body:
            yield
        self.emit(construct_unvalidated(s.Block, at=self._at, kind="block", body=tuple(body)))

    def break_(self) -> None:
        self.emit(s.Jump(kind="break"))

    def continue_(self) -> None:
        self.emit(s.Jump(kind="continue"))

    def function(
        self, name: str, params: Mapping[str, Type], body: Callable[..., Operand]
    ) -> Function:
        """Define the pure function `name`, whose parameters have the names and types in `params`.

        `body` receives a new builder and then the parameters, and returns the result.
        """
        code = self._create_function_builder()
        code.functions = self.functions
        require_instance(params, Mapping, "give the parameters as a dict of types")  # type: ignore[type-abstract]
        types = {
            code._make_unique_name(param): parse_type(type_) for param, type_ in params.items()
        }
        try:
            result = code.to_value(
                body(
                    code,
                    *[
                        Value(code, _make_variable(param_name), types[param_name])
                        for param_name in types
                    ],
                )
            )
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # from inside the body
                raise
            fix = "make it a function of a builder and then each parameter"
            raise BuildError(f"the body cannot be called: {error}", fix) from None
        function = construct_unvalidated(
            Function,
            **validate_fields(Function, name=name),
            params=tuple(
                Parameter(name=param_name, type=type_) for param_name, type_ in types.items()
            ),
            returns=result.type,
            body=tuple(code.scope.statements),
            result=result.expr,
        )
        return self.include(self._finish_function(function))

    def include(self, function: Function) -> Function:
        """Add `function`, which was defined elsewhere, and return it."""
        require_instance(function, Function, "make one with `function`")
        existing = self.functions.setdefault(function.name, function)
        if existing is not function and existing != function:
            raise BuildError(f"two functions are named {function.name!r}", "rename one")
        return function

    def call(self, function: Function, *arguments: Operand) -> Value:
        if len(arguments) != len(self.include(function).params):
            cause = (
                f"{function.name!r} takes {len(function.params)} arguments, not {len(arguments)}"
            )
            raise BuildError(cause, "pass one for each parameter")
        args = tuple(
            self.to_typed_value(argument, param.type, f"argument {param.name!r}").expr
            for param, argument in zip(function.params, arguments, strict=True)
        )
        return self.compute(e.Call(op_id=function.name, args=args), function.returns)

    def _create_function_builder(self) -> "FunctionBuilder":
        return FunctionBuilder()

    def _finish_function(self, function: Function) -> Function:
        return inline_function_temporaries(function)

    def _make_unique_name(self, preferred_name: str | None) -> str:
        """Return an unused variable name, which is `preferred_name` if that is available.

        Names that start with an underscore are temporaries, which inlining may remove.
        """
        if preferred_name is not None and type(preferred_name) is not str:
            preferred_name = validate_fields(e.Var, name=preferred_name)["name"]
        name = preferred_name or f"_{next(self._numbers)}"
        while name in self._names:
            name = f"{preferred_name or ''}_{next(self._numbers)}"
        self._names.add(name)
        return name

    @contextmanager
    def _open_scope(self) -> Iterator[list[s.Stmt]]:
        outer = self.scope
        self.scope = Scope(self.scope.depth + 1)
        try:
            yield self.scope.statements
        finally:
            self.scope.open = False
            self.scope = outer
