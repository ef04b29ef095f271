"""The builder that applies a target's lowering rules.

A rule is ordinary builder code, so the operations that it emits are lowered and optimized in turn.
"""

from collections.abc import Sequence
from functools import wraps

from vyre.compiler.lowering.rule_table import HelperFunction, Rule, RuleTable
from vyre.compiler.passes.dead_code import eliminate_dead_code
from vyre.compiler.passes.simplify import Simplifier
from vyre_spec import Function, Program, Type, Value
from vyre_spec import expressions as e
from vyre_spec.node import construct_unvalidated
from vyre_spec.program import Parameter


def outline_rule(rule: Rule) -> Rule:
    """Decorate a long `rule` so that it is emitted once, as a helper function, and then called.

    Helpers are shared between programs, so `rule` must not depend on `has_fast_floats`.
    """

    @wraps(rule)
    def emit_call(b: "LoweringBuilder", *arguments: Value | Type) -> Value:
        return b.call_helper(rule, arguments)

    return emit_call


class LoweringBuilder(Simplifier):
    """Builds a program with the header of `source`, replacing each operation that `rules` lists."""

    def __init__(self, source: Program, rules: RuleTable) -> None:
        super().__init__(source)
        self.rules = rules
        self.has_fast_floats = source.floats == "fast"

    def emit_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        rule = self.rules.operations.get((op, operands[0].type))
        if rule:
            return rule(self, *operands)
        return Simplifier.emit_operation(self, op, operands, result)

    def emit_conversion(self, kind: e.CastKind, value: Value, target: Type) -> Value:
        if kind == "bitcast":
            return self.reinterpret(value, target)
        rule = self.rules.casts.get((value.type, target))
        if rule:
            return rule(self, value, target)
        return Simplifier.emit_conversion(self, kind, value, target)

    def emit_native(self, op: str, *operands: Value) -> Value:
        """Emit the target's own `op`, bypassing the rules. It must be correct on `operands`.

        The result has the type of the first operand, or for `select` the type of the last.
        """
        result_type = operands[-1 if op == "select" else 0].type
        return Simplifier.emit_operation(self, op, operands, result_type)

    def emit_call(self, name: str, result_type: Type, operands: Sequence[Value]) -> Value:
        """Emit a call of the function `name` on `operands`, of `result_type`, with no CSE."""
        arguments = tuple([operand.expr for operand in operands])
        call = construct_unvalidated(e.Call, kind="call", op_id=str(name), args=arguments)
        return self.compute(call, result_type)

    def emit_pure_call(self, name: str, result_type: Type, operands: Sequence[Value]) -> Value:
        """Emit a call of the pure function `name` on `operands`, unless CSE eliminates it.

        Its result has `result_type`.
        """
        values = list(map(self.to_value, operands))
        key = "call", name, *[value.key for value in values]
        storage_type = self.get_storage_type(result_type)
        result = self.get_or_emit(key, lambda: self.emit_call(name, storage_type, values))
        return self.reinterpret(result, result_type)

    def call_helper(self, rule: Rule, arguments: Sequence[Value | Type]) -> Value:
        """Emit a call of `rule` as a function, built once for each set of types in `arguments`."""
        values = [self.to_value(argument) for argument in arguments if isinstance(argument, Value)]
        types = [
            argument.type if isinstance(argument, Value) else argument for argument in arguments
        ]
        name = "_".join([rule.__module__.split(".")[-1], rule.__name__.strip("_"), *types])
        helper = self.rules.helpers.get(name)
        if helper is None:
            helper = self.rules.helpers[name] = self._build_helper(name, rule, arguments)
        self.functions |= {function.name: function for function in helper.functions}
        return self.emit_pure_call(name, helper.result_type, values)

    # A target that changes how types are represented overrides the next three methods.

    def reinterpret(self, value: Value, type_: Type) -> Value:
        """Return the bits of `value` as `type_`.

        This extends the IR's bitcast: a 16-bit float converts to and from the low half of a u32.
        """
        value = self.to_value(value)
        if value.type is type_:
            return value
        return Simplifier.emit_conversion(self, "bitcast", value, type_)

    def get_storage_type(self, type_: Type) -> Type:
        """Return the type that represents a value of `type_` in the emitted program."""
        return type_

    def create_helper_builder(self, header: Program) -> "LoweringBuilder":
        """Return an empty builder with `header` and these rules, for a helper function's body."""
        return LoweringBuilder(header, self.rules)

    def _build_helper(
        self, name: str, rule: Rule, arguments: Sequence[Value | Type]
    ) -> HelperFunction:
        """Return `rule` as a function `name`, with a parameter for each value in `arguments`."""
        b = self.create_helper_builder(self.header.model_copy(update={"floats": "exact"}))
        parameters = []
        rule_arguments = list(arguments)
        for index, argument in enumerate(arguments):
            if isinstance(argument, Value):
                parameter = Parameter(name=f"p{index}", type=self.get_storage_type(argument.type))
                parameters.append(parameter)
                rule_arguments[index] = Value(b, e.Var(name=parameter.name), argument.type)
        result = b.to_value(rule(b, *rule_arguments))
        function = construct_unvalidated(
            Function,
            name=name,
            params=tuple(parameters),
            returns=self.get_storage_type(result.type),
            body=eliminate_dead_code(b.scope.statements, result.expr),
            result=result.expr,
        )
        return HelperFunction(result.type, (*b.functions.values(), function))
