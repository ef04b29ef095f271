"""Emits legal IR for a gang: its variables, its operations and its masked control flow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vyre.compiler.llvm import operations
from vyre.compiler.llvm.assembly import FunctionBuilder, LlvmType, Module, Register
from vyre.compiler.llvm.divergence import VARYING, DivergenceAnalysis, Shape
from vyre.compiler.llvm.gang import Gang, GangValue
from vyre.compiler.llvm.operations import ELEMENT_TYPES, InstructionSelector
from vyre.compiler.passes.rewriter import find_assigned_variables
from vyre_spec import BOOL, Function, Program, Type
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.walk import get_operands

_MAX_PREDICATED_STATEMENTS = 8
"""An arm of up to this many cheap statements runs without a test for an empty mask."""
_SLOW_OPS = ("div", "mod", "sqrt")


class Slot(NamedTuple):
    """The memory of a variable of `type` and `shape`. LLVM promotes a stack slot to registers."""

    pointer: Register
    type: Type
    shape: Shape


@dataclass
class _JumpTarget:
    """A loop or the function. Its masks record the lanes that masked jumps have deactivated."""

    break_label: str
    continue_label: str
    running_lanes: Slot
    """The lanes that have not left the loop."""
    iterating_lanes: Slot
    """Those of them that have not left the current iteration."""
    masked_jump_count: int = 0


class Emitter:
    """Emits `body`, of the legal `program`, into `builder`, for the gang of `divergence`.

    This class handles what a pure function may contain. `EntryEmitter` adds what only an entry has.
    """

    def __init__(
        self,
        builder: FunctionBuilder,
        program: Program,
        body: Sequence[s.Stmt],
        divergence: DivergenceAnalysis,
        selector: InstructionSelector,
    ) -> None:
        self.builder = builder
        self.program = program
        self.divergence = divergence
        self.selector = selector
        has_mask_registers = selector.target.has_avx512
        self.gang = Gang(builder, divergence.lane_count, has_mask_registers=has_mask_registers)
        self.values: dict[str, GangValue | Slot] = {}
        self._body = body
        self._mutable_names = find_assigned_variables(body)
        self._jump_targets: list[_JumpTarget] = []
        self._idle_label = ""
        """Where execution goes on when the mask becomes empty."""

    def emit_body(self) -> None:
        end = self._idle_label = self.builder.create_label()
        lanes = self._create_mask_slot()
        self._jump_targets.append(_JumpTarget(end, end, lanes, lanes))
        self._emit_block(self._body)
        self.builder.start_block(end)

    # A subclass extends the next five methods.

    def emit_statement(self, statement: s.Stmt) -> None:
        match statement.kind:
            case "let":
                self.emit_let(statement)
            case "assign":
                self._emit_assign(statement)
            case "if":
                self._emit_if(statement)
            case "loop":
                self._emit_loop(statement)
            case "block":
                self._emit_block(statement.body)
            case "break" | "continue" | "return":
                self._emit_jump(statement)
            case _:
                raise AssertionError(f"a function of legal IR contains a {statement.kind}")

    def emit_let(self, statement: s.Let) -> None:
        shape = self.divergence.get_shape(statement.name)
        self.define_variable(statement.name, self._emit_expression(statement.value, shape))

    def evaluate_atom(self, atom: e.Expr) -> GangValue:
        """Return the value of `atom`, an expression that has no operands."""
        if atom.kind == "lit":
            return GangValue(atom.type, operations.make_literal(atom.type, atom.bits))
        assert atom.kind == "var"
        value = self.values[atom.name]
        return self._load_slot(value) if isinstance(value, Slot) else value

    def allocate_variable(self, name: str, type_: LlvmType) -> Register | None:
        """Return memory for the variable `name` of `type_`, or None to keep it in a register."""
        return self.builder.allocate(type_) if name in self._mutable_names else None

    def start_iteration(self, loop: s.Loop) -> None:
        """Emit whatever must precede each iteration of `loop`."""

    # Variables.

    def define_variable(self, name: str, value: GangValue) -> None:
        shape = self.divergence.get_shape(name)
        pointer = self.allocate_variable(name, self._get_slot_type(value.type, shape))
        if pointer:
            slot = self.values[name] = Slot(pointer, value.type, shape)
            self._store_slot(slot, value)
        elif value.is_scalar and not shape.is_exact:
            self.values[name] = GangValue(value.type, self.gang.to_vector(value))
        else:
            self.values[name] = value

    def reset_masks(self) -> None:
        """Record that every loop's lanes are the active ones, as they are after a barrier."""
        for target in self._jump_targets:
            self._store_slot(target.running_lanes, self.gang.mask)
            self._store_slot(target.iterating_lanes, self.gang.mask)

    def _emit_assign(self, statement: s.Assign) -> None:
        slot = self.values[statement.name]
        assert isinstance(slot, Slot)
        value = self.evaluate_atom(statement.value)
        if self.divergence.is_masked(statement):
            old_value = self._load_slot(slot).register
            blend = self.gang.blend(self.gang.mask, self.gang.to_vector(value), old_value)
            value = GangValue(value.type, blend)
        self._store_slot(slot, value)

    def _get_slot_type(self, type_: Type, shape: Shape) -> LlvmType:
        return (
            LlvmType(ELEMENT_TYPES[type_]) if shape.is_exact else self.gang.get_vector_type(type_)
        )

    def _load_slot(self, slot: Slot) -> GangValue:
        register = self.builder.load(self._get_slot_type(slot.type, slot.shape), slot.pointer)
        return GangValue(slot.type, register, _get_exact_stride(slot.shape))

    def _store_slot(self, slot: Slot, value: GangValue) -> None:
        register = value.register if slot.shape.is_exact else self.gang.to_vector(value)
        self.builder.store(register, slot.pointer)

    def _create_mask_slot(self) -> Slot:
        """Return a new slot that holds the active lanes."""
        slot = Slot(self.builder.allocate(self._get_slot_type(BOOL, VARYING)), BOOL, VARYING)
        self._store_slot(slot, self.gang.mask)
        return slot

    # Expressions.

    def _emit_expression(self, node: e.Expr, shape: Shape) -> GangValue:
        """Emit `node`. If its `shape` is exact, only lane 0 is computed."""
        if not node.operand_fields:
            return self.evaluate_atom(node)
        gang = self.gang
        operands = list(map(self.evaluate_atom, get_operands(node)))
        if isinstance(node, e.Application) and (value := self._emit_condition(node.op, operands)):
            return value
        registers = [x.register if shape.is_exact else gang.to_operand(x) for x in operands]
        if node.kind == "call":
            return self._emit_call(node, registers)
        types = [operand.type for operand in operands]
        type_, result = self.selector.emit_instruction(self.builder, node, types, registers)
        return gang.from_result(type_, result, _get_exact_stride(shape))

    def _emit_condition(self, op: str, operands: Sequence[GangValue]) -> GangValue | None:
        """Emit `op` on `operands` if its result may have a summary, and otherwise return None."""
        is_bool = operands[0].type is BOOL
        match op:
            case "lt" | "le":
                return self.gang.compare_order(op, *operands)
            case "and" | "bit_and" if is_bool:
                return self.gang.intersect(*operands)
            case "or" | "bit_or" if is_bool:
                return self.gang.unite(*operands)
            case "logical_not":
                return self.gang.invert(*operands)
        return None

    def _emit_call(self, call: e.Call, arguments: Sequence[Register]) -> GangValue:
        """Emit `call` with `arguments`. A callee that is not in the program is an intrinsic."""
        function = next((f for f in self.program.functions if f.name == call.op_id), None)
        if function is None:
            return GangValue(*self.selector.emit_intrinsic(self.builder, call.op_id, arguments))
        lane_count = arguments[0].type.lane_count
        name = _define_function(
            self.builder.module, self.program, function, lane_count, self.selector
        )
        result_type = LlvmType(ELEMENT_TYPES[function.returns], lane_count)
        return GangValue(function.returns, self.builder.call(result_type, name, *arguments))

    # Control flow.

    def _emit_block(self, body: Sequence[s.Stmt]) -> None:
        """Emit `body`. A statement that has masked jumps narrows the mask of those that follow."""
        gang = self.gang
        outer_mask = gang.mask
        target = self._jump_targets[-1]
        for statement in body:
            jump_count = target.masked_jump_count
            self.emit_statement(statement)
            if target.masked_jump_count > jump_count and statement is not body[-1]:
                gang.mask = gang.intersect(gang.mask, self._load_slot(target.iterating_lanes))
                gang.jump_if_none(gang.mask, self._idle_label)
        gang.mask = outer_mask

    def _emit_if(self, statement: s.If) -> None:
        gang = self.gang
        condition = self.evaluate_atom(statement.cond)
        if condition.is_uniform:
            self.builder.if_else(
                condition.register,
                lambda: self._emit_block(statement.then),
                lambda: self._emit_block(statement.otherwise),
                _predict_arm(statement.then),
            )
            return
        self._emit_masked_arm(statement.then, gang.intersect(gang.mask, condition))
        if statement.otherwise:
            mask = gang.intersect(gang.mask, gang.invert(condition))
            self._emit_masked_arm(statement.otherwise, mask)

    def _emit_masked_arm(self, body: Sequence[s.Stmt], mask: GangValue) -> None:
        gang = self.gang
        outer_mask = gang.mask
        outer_idle_label = self._idle_label
        self._idle_label = self.builder.create_label()
        if len(body) > _MAX_PREDICATED_STATEMENTS or not all(map(_is_cheap, body)):
            gang.jump_if_none(mask, self._idle_label, _predict_arm(body))
        gang.mask = mask
        self._emit_block(body)
        self.builder.start_block(self._idle_label)
        gang.mask = outer_mask
        self._idle_label = outer_idle_label

    def _emit_loop(self, loop: s.Loop) -> None:
        b = self.builder
        gang = self.gang
        outer_mask = gang.mask
        outer_idle_label = self._idle_label
        self._mutable_names.add(loop.var)
        self.define_variable(loop.var, self.evaluate_atom(loop.start))
        counter_slot = self.values[loop.var]
        assert isinstance(counter_slot, Slot)
        running_lanes = self._create_mask_slot()
        with b.loop() as end:
            counter = self._load_slot(counter_slot)
            stop = self.evaluate_atom(loop.stop)
            if self.divergence.is_masked(loop):
                gang.mask = self._load_slot(running_lanes)
            if counter.is_uniform and stop.is_uniform:
                b.jump_unless(b.compare("icmp ult", counter.register, stop.register), end)
            else:
                is_below = b.compare("icmp ult", gang.to_vector(counter), gang.to_vector(stop))
                gang.mask = gang.intersect(gang.mask, gang.from_result(BOOL, is_below))
                self._store_slot(running_lanes, gang.mask)
            if self.divergence.is_masked(loop):
                gang.jump_if_none(gang.mask, end)
            self.start_iteration(loop)
            latch = self._idle_label = b.create_label()
            target = _JumpTarget(end, latch, running_lanes, self._create_mask_slot())
            self._jump_targets.append(target)
            self._emit_block(loop.body)
            self._jump_targets.pop()
            b.start_block(latch)
            counter = self._load_slot(counter_slot)
            next_counter = counter._replace(register=b.apply("add", counter.register, 1))
            self._store_slot(counter_slot, next_counter)
        gang.mask = outer_mask
        self._idle_label = outer_idle_label

    def _emit_jump(self, jump: s.Jump) -> None:
        targets = self._jump_targets if jump.kind == "return" else self._jump_targets[-1:]
        if not self.divergence.is_masked(jump):
            is_continue = jump.kind == "continue"
            self.builder.jump(targets[0].continue_label if is_continue else targets[0].break_label)
            return
        other_lanes = self.gang.invert(self.gang.mask)
        for target in targets:
            target.masked_jump_count += 1
            slots = [target.iterating_lanes, target.running_lanes]
            for slot in slots[:1] if jump.kind == "continue" else slots:
                self._store_slot(slot, self.gang.intersect(self._load_slot(slot), other_lanes))
        self.builder.jump(self._idle_label)


def _get_exact_stride(shape: Shape) -> int:
    return shape.stride if shape.stride and shape.is_exact else 0


def _is_cheap(statement: s.Stmt) -> bool:
    """Return whether `statement` is fast, and harmless under an empty mask."""
    if statement.kind == "let":
        node = statement.value
        is_slow = isinstance(node, e.Binary | e.Unary) and node.op in _SLOW_OPS
        return not is_slow and node.kind not in ("load", "atomic", "call")
    return statement.kind in ("assign", "break", "continue")


def _predict_arm(body: Sequence[s.Stmt]) -> bool | None:
    """Return False if `body` is unlikely to run, and None if that is not known."""
    return False if any(statement.kind == "trap" for statement in body) else None


def _define_function(
    module: Module,
    program: Program,
    function: Function,
    lane_count: int,
    selector: InstructionSelector,
) -> str:
    """Add `function` of `program` to `module`, and return its LLVM name.

    It is compiled for `lane_count` lanes, with the instructions of `selector`.
    """
    name = f"{function.name}_x{lane_count}"
    if name not in module.definitions:
        b = FunctionBuilder(module)
        inputs: dict[e.Id | str, Shape] = {parameter.name: VARYING for parameter in function.params}
        divergence = DivergenceAnalysis(program, function.body, lane_count, inputs)
        emitter = Emitter(b, program, function.body, divergence, selector)
        for parameter in function.params:
            register = b.add_parameter(LlvmType(ELEMENT_TYPES[parameter.type], lane_count))
            emitter.values[parameter.name] = GangValue(parameter.type, register)
        emitter.emit_body()
        b.define(name, emitter.gang.to_vector(emitter.evaluate_atom(function.result)))
    return f"@{name}"
