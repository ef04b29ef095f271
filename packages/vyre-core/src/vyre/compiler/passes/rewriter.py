"""The base of every pass: a visitor that rebuilds a valid program in a builder, inlining calls.

A pass is either a builder that changes what it is asked to emit, or a subclass of `IRRewriter` that
asks for something else. Only the names of buffers survive a rewrite.
"""

from collections.abc import Sequence
from functools import cached_property

from vyre_spec import OPERATORS, Buffer, Builder, Function, Memory, Program, Value, Variable
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.walk import evaluate_expression, get_operands, iter_statements


def find_assigned_variables(body: Sequence[s.Stmt]) -> set[str]:
    """Return the names of the variables that `body` assigns, at any depth."""
    return {statement.name for statement in iter_statements(body) if statement.kind == "assign"}


class IRRewriter:
    """Emits the statements of `program` into `builder`. Subclasses override `visit_` methods."""

    def __init__(self, program: Program, builder: Builder) -> None:
        self.program = program
        self.builder = builder
        self.functions = {function.name: function for function in program.functions}
        self.memories: dict[str, Memory] = {}
        self.variables: dict[str, Value] = {}

    @cached_property
    def mutable_names(self) -> set[str]:
        """The names of the variables that the entry or any function assigns."""
        return find_assigned_variables(self.program.entry).union(
            *(find_assigned_variables(function.body) for function in self.program.functions)
        )

    def rewrite_program(self) -> None:
        self.declare_buffers()
        self.visit_block(self.program.entry)

    def declare_buffers(self) -> None:
        self.memories = {
            buffer.name: self.declare_buffer(buffer) for buffer in self.program.buffers
        }

    def declare_buffer(self, buffer: Buffer) -> Memory:
        return self.builder.declare(buffer)

    def inline_call(self, function: Function, arguments: Sequence[Value]) -> Value:
        """Emit the body of `function` with its parameters bound to `arguments`.

        Return its result.
        """
        caller_variables = self.variables
        caller_location = self.builder.at
        names = [parameter.name for parameter in function.params]
        self.variables = dict(zip(names, arguments, strict=True))
        self.visit_block(function.body)
        result = evaluate_expression(function.result, self.visit_expression)
        self.variables = caller_variables
        self.builder.at = caller_location
        return result

    def visit_block(self, body: Sequence[s.Stmt]) -> bool:
        """Emit `body` up to its first unconditional jump, and return whether it has one."""
        return any(map(self.visit_statement, body))

    def visit_statement(self, node: s.Stmt) -> bool:
        """Emit `node`, and return whether it always jumps, making what follows unreachable."""
        b = self.builder
        b.at = node.at
        if node.kind == "let":  # by far the most frequent kind
            value = evaluate_expression(node.value, self.visit_expression)
            if node.name in self.mutable_names:
                value = b.var(self.convert_stored_value(value))
            self.variables[node.name] = value
            return False
        values = [
            evaluate_expression(operand, self.visit_expression) for operand in get_operands(node)
        ]
        match node.kind:
            case "assign":
                variable = self.variables[node.name]
                assert isinstance(variable, Variable)
                variable.set(self.convert_stored_value(values[0]))
            case "store":
                self.visit_store(node, values[:-1], values[-1])
            case "accumulate":
                self.visit_accumulate(node, values[:-1], values[-1])
            case "if":
                return self.visit_if(node, values[0])
            case "loop":
                self.visit_loop(node, *values)
            case "block":
                return self.visit_block(node.body)
            case "barrier":
                self.visit_barrier(node)
            case "trap":
                self.visit_trap(node, values[0])
            case "break" | "continue" | "return":
                b.emit(s.Jump(kind=node.kind))
                return True
        return False

    def convert_stored_value(self, value: Value) -> Value:
        """Return the value to store when the program assigns `value` to a mutable variable."""
        return value

    def visit_store(self, node: s.Store, indices: list[Value], value: Value) -> None:
        self._get_memory(node)[tuple(indices)] = value

    def visit_accumulate(self, node: s.Accumulate, indices: list[Value], value: Value) -> None:
        self.memories[node.buffer].accumulate(node.op, tuple(indices), value)

    def visit_barrier(self, node: s.Barrier) -> None:
        self.builder.barrier(storage=node.storage)

    def visit_trap(self, node: s.Trap, value: Value) -> None:
        self.builder.trap(node.message, value)

    def visit_loop(self, node: s.Loop, start: Value, stop: Value) -> None:
        with self.builder.loop(start, stop) as counter:
            self.variables[node.var] = counter
            self.visit_loop_body(node)
            self.builder.at = node.at

    def visit_loop_body(self, node: s.Loop) -> None:
        self.visit_block(node.body)

    def visit_expression(self, node: e.Expr, values: list[Value]) -> Value:
        """Emit `node`, whose operands have been emitted as `values`, and return its value."""
        b = self.builder
        match node.kind:
            case "var":
                value = self.variables[node.name]
                return b.let(value) if type(value) is Variable else value
            case "lit":
                return b.lit_from_bits(node.bits, node.type)
            case "binary":
                op = node.op
                result = OPERATORS[op].signatures[values[0].type, values[1].type]
                return b.emit_operation(op, values, result)
            case "unary" | "fma" | "select":
                result = OPERATORS[node.op].signatures[tuple([value.type for value in values])]
                return b.emit_operation(node.op, values, result)
            case "cast" | "bitcast":
                return b.emit_conversion(node.kind, values[0], node.target)
            case "load":
                return self._get_memory(node)[tuple(values)]
            case "buf_len" | "dim":
                return self.memories[node.buffer].dim(node.axis if node.kind == "dim" else 0)
            case "vector":
                return b.vector(*values)
            case "lane":
                return b.lane(values[0], node.lane)
            case "atomic":
                axis_count = 1 + len(node.inner)
                return self.memories[node.buffer].atomic(
                    node.op, tuple(values[:axis_count]), *values[axis_count:]
                )
            case "call":
                return self.inline_call(self.functions[node.op_id], values)
            case "workgroup_reduce" | "workgroup_scan" | "workgroup_broadcast" | "workgroup_rank":
                return self.visit_collective(node, values)
        return self.visit_id(node.kind, node.axis)

    def visit_collective(self, node: e.Fold | e.Broadcast | e.Rank, values: list[Value]) -> Value:
        match node.kind:
            case "workgroup_broadcast":
                return self.builder.broadcast(values[0], values[1])
            case "workgroup_rank":
                return self.builder.rank(values[0], node.bits)
        return self.builder.emit_collective(node.kind, node.op, values[0])

    def visit_id(self, kind: e.IdKind, axis: int) -> Value:
        return self.builder.id(kind, axis)

    def _get_memory(self, node: e.Load | s.Store) -> Memory:
        memory = self.memories[node.buffer]
        return memory.view(node.view) if node.view else memory

    def visit_if(self, node: s.If, condition: Value) -> bool:
        if condition.constant is not None:
            return self.visit_block(node.then if condition.constant else node.otherwise)
        with self.builder.if_(condition):
            self.visit_block(node.then)
            self.builder.at = node.at
        if node.otherwise:
            with self.builder.else_():
                self.visit_block(node.otherwise)
        return False
