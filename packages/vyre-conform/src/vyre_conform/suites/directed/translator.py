"""Translates patterns, which are written in a subset of Python's syntax, to IR.

A pattern has assignments, `if`, `for ... in range(...)`, `break`, `continue`, `return`, `def` and
`with block():`. The value of an expression statement is *observed*: it becomes part of the output.
`_ = expression` evaluates an expression and discards its value.

Each expression becomes the IR tree of the same shape. `x if c else y` is `select`, and `and` and
`or` do not short-circuit. A type converts its argument, as in `u32(x)`. Any other function is an
operator of the IR or a method of the builder. Python evaluates operations on numbers alone.
"""

import ast
import operator
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from vyre_spec import OPERATORS, Function, Type, Value
from vyre_spec.builder.function import FunctionBuilder
from vyre_spec.builder.value import Variable

_PYTHON_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: operator.invert,
}
_IR_OPERATORS: dict[type[ast.AST], str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.And: "and",
    ast.Or: "or",
}
"""Python would swap the operands of `1 < x`, and cannot overload `and` and `or`."""
_TYPES = {type_.value: type_ for type_ in Type}


class Translator:
    """Emits statements into `builder`. `names` holds the predefined names of a pattern."""

    def __init__(
        self, builder: FunctionBuilder, names: Mapping[str, Any], observe: Callable[[Value], None]
    ) -> None:
        self.builder = builder
        self.scopes: ChainMap[str, Any] = ChainMap({}, dict(names), _TYPES)
        self.observe = observe

    def translate_block(self, body: Sequence[ast.stmt], **bindings: Value) -> None:
        """Translate `body` in a new scope that starts with `bindings`."""
        self.scopes = self.scopes.new_child(bindings)
        self.translate_statements(body)
        self.scopes = self.scopes.parents

    def translate_statements(self, body: Sequence[ast.stmt]) -> None:
        """Translate `body` in the current scope."""
        for statement in body:
            self._translate_statement(statement)

    def _translate_statement(self, statement: ast.stmt) -> None:
        builder = self.builder
        match statement:
            case ast.Expr(ast.Tuple(values)):
                self.translate_statements([ast.Expr(value) for value in values])
            case ast.Expr(value):
                if (result := self.evaluate(value)) is not None:
                    self.observe(result)
            case ast.Assign([ast.Name("_")], value):
                self.evaluate(value)
            case ast.Assign([ast.Name(name)], value):
                self._assign_name(name, self.evaluate(value))
            case ast.Assign([ast.Subscript(memory, index)], value):
                self.evaluate(memory).__setitem__(self.evaluate(index), self.evaluate(value))
            case ast.AugAssign(ast.Name() | ast.Subscript() as target, op, value):
                self._translate_statement(ast.Assign([target], ast.BinOp(target, op, value)))
            case ast.If(test, then, otherwise):
                with builder.if_(self.evaluate(test)):
                    self.translate_block(then)
                if otherwise:
                    with builder.else_():
                        self.translate_block(otherwise)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                with builder.loop(*map(self.evaluate, bounds)) as counter:
                    self.translate_block(body, **{name: counter})
            case ast.With([ast.withitem(manager)], body):
                with self.evaluate(manager):
                    self.translate_block(body)
            case ast.Break():
                builder.break_()
            case ast.Continue():
                builder.continue_()
            case ast.Return(None):
                self._look_up_name("return_")()
            case ast.FunctionDef():
                self._define_function(statement)
            case ast.Pass():
                pass
            case _:
                raise SyntaxError(f"unsupported statement in a pattern: {ast.unparse(statement)}")

    def evaluate(self, expression: ast.expr) -> Any:
        """Return the value of `expression`: an IR value, or a Python object such as a number."""
        match expression:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._look_up_name(name)
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.Attribute(owner, attribute):
                return getattr(self.evaluate(owner), attribute)
            case ast.Subscript(memory, index):
                return self.evaluate(memory)[self.evaluate(index)]
            case ast.UnaryOp(op, operand):
                return _PYTHON_OPERATORS[type(op)](self.evaluate(operand))
            case ast.BinOp(left, op, right):
                return _PYTHON_OPERATORS[type(op)](self.evaluate(left), self.evaluate(right))
            case ast.Compare(left, [op], [right]) | ast.BoolOp(op, [left, right]):
                return self._apply_operator(_IR_OPERATORS[type(op)], left, right)
            case ast.IfExp(test, if_true, if_false):
                return self._apply_operator("select", test, if_true, if_false)
            case ast.Call(function, arguments, keywords):
                callee = self.evaluate(function)
                if isinstance(callee, Type):
                    callee = partial(self._convert_operand, callee)
                elif isinstance(callee, Function):
                    callee = partial(self.builder.call, callee)
                options = {str(keyword.arg): self.evaluate(keyword.value) for keyword in keywords}
                return callee(*map(self.evaluate, arguments), **options)
        raise SyntaxError(f"unsupported expression in a pattern: {ast.unparse(expression)}")

    def _apply_operator(self, op: str, *operands: ast.expr) -> Value:
        return self.builder.apply(op, *map(self.evaluate, operands))

    def _convert_operand(self, type_: Type, operand: Value | float) -> Value:
        if isinstance(operand, Value):
            return operand.cast(type_)
        return self.builder.lit(operand, type_)

    def _look_up_name(self, name: str) -> Any:
        if name in self.scopes:
            return self.scopes[name]
        if name in OPERATORS:
            return partial(self.builder.apply, name)
        return getattr(self.builder, name)

    def _assign_name(self, name: str, value: Any) -> None:
        """Assign `value` to the variable `name`, or declare it. A buffer is only bound to it."""
        if isinstance(variable := self.scopes.get(name), Variable):
            variable.set(value)
        elif isinstance(value, Value | int | float):
            self.scopes[name] = self.builder.var(value, name=name)
        else:
            self.scopes[name] = value

    def _define_function(self, definition: ast.FunctionDef) -> None:
        """Translate the function `definition`, which must end in `return`.

        Its parameters are u32 unless annotated.
        """
        *body, last = definition.body
        assert isinstance(last, ast.Return)
        result = last.value
        assert result is not None
        parameters = {
            parameter.arg: self.evaluate(parameter.annotation) if parameter.annotation else Type.U32
            for parameter in definition.args.args
        }

        def translate_body(builder: FunctionBuilder, *arguments: Value) -> Any:
            names = {
                name: value for name, value in self.scopes.items() if not isinstance(value, Value)
            }
            names |= zip(parameters, arguments, strict=True)
            translator = Translator(builder, names, self.observe)
            translator.translate_statements(body)
            return translator.evaluate(result)

        name = f"{definition.name}_{len(self.builder.functions)}"
        self.scopes[definition.name] = self.builder.function(name, parameters, translate_body)
