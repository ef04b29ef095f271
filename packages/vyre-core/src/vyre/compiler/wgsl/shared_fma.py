"""Resource sharing: a math function as a loop around one `fma`, for a shader that is too long.

A driver inlines every call, and one emulated float operation is hundreds of instructions. Here each
iteration runs the code between two float operations of the definition, and then selects the
operands of the shared `fma`. That is slower, and about a twentieth of the length.
"""

from collections.abc import Sequence
from functools import cache

from vyre.compiler.passes.control_flow import BranchEliminator
from vyre.compiler.passes.dead_code import eliminate_dead_code
from vyre.compiler.passes.rewriter import IRRewriter
from vyre.compiler.passes.simplify import Simplifier
from vyre_spec import Builder, Program, Type, Value, Variable
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.transcendentals import definition
from vyre_spec.walk import get_operands

_SHARED_OPS = ("add", "sub", "mul", "fma")


def emit_with_shared_fma(op: str, b: Builder, *operands: Value) -> Value:
    """Emit the math operator `op` on the f32 or f64 `operands`, with at most one `fma`."""
    function = definition(op, operands[0].type)
    body, result, types = _flatten_definition(op, operands[0].type)
    arguments = {parameter.name: x for parameter, x in zip(function.params, operands, strict=True)}
    return _StateMachine(b, arguments, types, operands[0].type).emit_body(body, result)


@cache
def _flatten_definition(op: str, type_: Type) -> tuple[list[s.Let], str, dict[str, Type]]:
    """Return the definition of `op` on `type_` as straight-line code in SSA form.

    Also return the name of its result, and the type of each name.
    """
    function = definition(op, type_)
    program = Program(workgroup_size=(1, 1, 1), buffers=(), functions=(function,), entry=())
    b = Simplifier(program)
    arguments = [Value(b, e.Var(name=param.name), param.type) for param in function.params]
    result = BranchEliminator(program, b).inline_call(function, arguments).expr
    body = eliminate_dead_code(b.scope.statements, result)
    assert result.kind == "var"
    return [statement for statement in body if statement.kind == "let"], result.name, b.types


class _StateMachine:
    """Emits straight-line code into `b` as the states of a loop.

    `arguments` has the values of its free names, and `types` the type of each other name. The
    arithmetic on `float_type` is shared.
    """

    def __init__(
        self, b: Builder, arguments: dict[str, Value], types: dict[str, Type], float_type: Type
    ) -> None:
        self._builder = b
        self._types = types
        self._float_type = float_type
        self._rewriter = IRRewriter(b.header, b)
        self._rewriter.variables = arguments

    def emit_body(self, body: Sequence[s.Let], result_name: str) -> Value:
        """Emit `body`, and return the value of `result_name`."""
        b = self._builder
        states: list[list[s.Let]] = [[]]
        for statement in body:
            states[-1].append(statement)
            if self._is_shared(statement):
                states.append([])
        # The last state has no shared operation, so it follows the loop.
        *loop_states, epilogue = states
        registers = self._allocate_registers(states, result_name)
        fma_operands = [b.var(0, self._float_type) for _ in range(3)]
        fma_result = b.var(0, self._float_type)
        previous_name = None
        with b.loop(len(loop_states)) as counter:
            for index, (*statements, shared) in enumerate(loop_states):
                with b.if_(counter == index):
                    self._emit_state(statements, registers, previous_name, fma_result)
                    for variable, x in zip(fma_operands, self._to_fma(shared), strict=True):
                        variable.set(x)
                    self._reload_from(registers)
                previous_name = shared.name
            fma_result.set(b.apply("fma", *fma_operands))
        self._emit_state(epilogue, {}, previous_name, fma_result)
        return b.let(self._rewriter.variables[result_name])

    def _is_shared(self, statement: s.Let) -> bool:
        is_float = self._types[statement.name] is self._float_type
        return is_float and getattr(statement.value, "op", None) in _SHARED_OPS

    def _allocate_registers(
        self, states: Sequence[Sequence[s.Let]], result_name: str
    ) -> dict[str, Variable]:
        """Return a variable for each name that outlives its state in `states`, by linear scan."""
        last_uses = {
            operand.name: index
            for index, state in enumerate(states)
            for statement in state
            for operand in get_operands(statement.value)
            if operand.kind == "var"
        } | {result_name: len(states) - 1}
        registers: dict[str, Variable] = {}
        live_names: list[str] = []
        for index, state in enumerate(states):
            for statement in state:
                name = statement.name
                first_state = index + self._is_shared(statement)
                if last_uses[name] <= first_state:
                    continue
                type_ = self._types[name]
                for other in live_names:
                    if last_uses[other] < first_state and self._types[other] is type_:
                        live_names.remove(other)
                        registers[name] = registers[other]
                        break
                else:
                    registers[name] = self._builder.var(self._builder.lit_from_bits(0, type_))
                live_names.append(name)
        return registers

    def _emit_state(
        self,
        statements: Sequence[s.Let],
        registers: dict[str, Variable],
        previous_name: str | None,
        fma_result: Variable,
    ) -> None:
        """Define `previous_name` as `fma_result`, emit `statements`, and fill their `registers`."""
        variables = self._rewriter.variables
        names = [statement.name for statement in statements]
        if previous_name:
            variables[previous_name] = fma_result.get()
            names.append(previous_name)
        self._rewriter.visit_block(statements)
        for name in names:
            if name in registers:
                registers[name].set(variables[name])

    def _reload_from(self, registers: dict[str, Variable]) -> None:
        """Make later states read each name from its variable in `registers`."""
        self._rewriter.variables |= registers

    def _to_fma(self, statement: s.Let) -> list[Value | float]:
        """Return the operands of an `fma` with exactly the result of `statement`."""
        operands = [self._rewriter.visit_expression(x, []) for x in get_operands(statement.value)]
        match getattr(statement.value, "op", None), *operands:
            case "add", Value() as x, Value() as y:
                return [x, 1.0, y]
            case "sub", Value() as x, Value() as y:
                return [y, -1.0, x]
            case "mul", Value() as x, Value() as y:
                return [x, y, -0.0]
        return [*operands]
