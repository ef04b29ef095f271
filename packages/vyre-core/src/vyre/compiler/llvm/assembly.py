"""A builder of LLVM assembly. It is ten times as fast as `llvmlite.ir`, and knows vectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

_BRANCH_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = """
!0 = !{!"branch_weights", i32 2000, i32 1}
!2 = !{}
!3 = !{i32 1}
!4 = distinct !{!4, !{!"llvm.loop.unroll.disable"}}
!1 = !{!"branch_weights", i32 1, i32 2000}
"""


class LlvmType(NamedTuple):
    """The scalar type `element`, or a vector of it if `lane_count` is above 1."""

    element: str
    lane_count: int = 1

    def __str__(self) -> str:
        return self.element if self.lane_count == 1 else f"<{self.lane_count} x {self.element}>"

    def with_element(self, element: str) -> "LlvmType":
        return LlvmType(element, self.lane_count)

    def with_lanes(self, lane_count: int) -> "LlvmType":
        return LlvmType(self.element, lane_count)


VOID, I1, I8, I32, I64, PTR = map(LlvmType, ("void", "i1", "i8", "i32", "i64", "ptr"))


class Register(NamedTuple):
    """An SSA value or a constant. `str` gives the form of a typed operand."""

    type: LlvmType
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


TRUE = Register(I1, "true")
NULL = Register(PTR, "null")


def make_constant(type_: LlvmType, value: int | str) -> Register:
    """Return `value`, an integer or a literal's text, in every lane of `type_`."""
    text = str(value) if type_.lane_count == 1 else f"splat ({type_.element} {value})"
    return Register(type_, text)


def make_zero(type_: LlvmType) -> Register:
    return Register(type_, "zeroinitializer")


def make_index_vector(values: Iterable[int]) -> Register:
    """Return the constant vector of i32 whose lanes are `values`, modulo 2^32."""
    lanes = [f"i32 {value & 0xFFFFFFFF}" for value in values]
    return Register(I32.with_lanes(len(lanes)), f"<{', '.join(lanes)}>")


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        """The text of each function, declaration and global variable, by name."""

    def __str__(self) -> str:
        return "\n".join(self.definitions.values()) + _METADATA


class FunctionBuilder:
    """Appends instructions to one function of `module`. A Python int operand is a constant."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.parameters: list[Register] = []
        self.current_label = "entry"
        self._parameter_declarations: list[str] = []
        self._entry_lines: list[str] = []
        self._lines: list[str] = []
        self._numbers = count()

    def add_parameter(self, type_: LlvmType, attributes: str = "") -> Register:
        parameter = Register(type_, f"%p{len(self.parameters)}")
        self.parameters.append(parameter)
        self._parameter_declarations.append(f"{type_} {attributes} {parameter.name}")
        return parameter

    def define(
        self, name: str, result: Register | None, attributes: str = "", *, linkage: str = "internal"
    ) -> None:
        """Return `result` from the current block, and add the function to the module as `name`.

        `attributes` are LLVM function attributes. `linkage` may end in a calling convention.
        """
        self.emit(VOID, f"ret {result or VOID}")
        result_type = result.type if result else VOID
        parameters = ", ".join(self._parameter_declarations)
        header = f"define {linkage} {result_type} @{name}({parameters}) nounwind {attributes} {{"
        lines = [header, "entry:", *self._entry_lines, *self._lines, "}"]
        self.module.definitions[name] = "\n".join(lines)

    def emit(self, type_: LlvmType, instruction: str) -> Register:
        """Append `instruction`, and return its result, which has `type_`."""
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {instruction}" if type_ is VOID else f"  {name} = {instruction}")
        return Register(type_, name)

    # Values.

    def apply(self, opcode: str, left: Register, right: Register | int) -> Register:
        return self.emit(left.type, f"{opcode} {left}, {_to_register(right, left.type).name}")

    def compare(self, predicate: str, left: Register, right: Register | int) -> Register:
        """Compare `left` with `right` by `predicate`, such as `icmp ult` or `fcmp oeq`."""
        right_name = _to_register(right, left.type).name
        return self.emit(left.type.with_element("i1"), f"{predicate} {left}, {right_name}")

    def invert(self, value: Register) -> Register:
        return self.apply("xor", value, -1)

    def minimum(self, left: Register, right: Register | int) -> Register:
        """Return the lesser of the unsigned `left` and `right`."""
        return self.call(left.type, "@llvm.umin", left, _to_register(right, left.type))

    def select(self, condition: Register, if_true: Register, if_false: Register | int) -> Register:
        """Emit `if_true if condition else if_false` as a select, which must not become a branch."""
        if_false = _to_register(if_false, if_true.type)
        return self.emit(
            if_true.type, f"select {condition}, {if_true}, {if_false}, !unpredictable !2"
        )

    def convert(self, opcode: str, value: Register, element: str) -> Register:
        """Convert each lane of `value` to `element` with `opcode`, unless it has that type."""
        if value.type.element == element:
            return value
        type_ = value.type.with_element(element)
        return self.emit(type_, f"{opcode} {value} to {type_}")

    def call(self, result_type: LlvmType, callee: str, *arguments: Register | str) -> Register:
        """Call `callee` with `arguments`, and return its result, of `result_type`.

        `callee` is `@name`, or a pointer's name. LLVM declares its own intrinsics.
        """
        return self.emit(
            result_type, f"call {result_type} {callee}({', '.join(map(str, arguments))})"
        )

    # Vectors.

    def splat(self, value: Register, lane_count: int) -> Register:
        if lane_count == 1:
            return value
        vector = self.insert_lane(Register(value.type.with_lanes(lane_count), "poison"), 0, value)
        return self.shuffle(vector, [0] * lane_count)

    def insert_lane(self, vector: Register, lane: int, value: Register) -> Register:
        return self.emit(vector.type, f"insertelement {vector}, {value}, i32 {lane}")

    def extract_lane(self, vector: Register, lane: int) -> Register:
        if vector.type.lane_count == 1:
            return vector
        return self.emit(vector.type.with_lanes(1), f"extractelement {vector}, i32 {lane}")

    def shuffle(
        self, vector: Register, lanes: Sequence[int], second: Register | None = None
    ) -> Register:
        """Return the `lanes` of `vector` followed by `second`."""
        if len(lanes) == 1:
            return self.extract_lane(vector, lanes[0])
        second = second or Register(vector.type, "poison")
        instruction = f"shufflevector {vector}, {second}, {make_index_vector(lanes)}"
        return self.emit(vector.type.with_lanes(len(lanes)), instruction)

    def concatenate(self, parts: Sequence[Register]) -> Register:
        """Join `parts`, which have one type. Their number is a power of two."""
        if len(parts) == 1:
            return parts[0]
        if parts[0].type.lane_count == 1:
            vector = Register(parts[0].type.with_lanes(len(parts)), "poison")
            for lane, part in enumerate(parts):
                vector = self.insert_lane(vector, lane, part)
            return vector
        first = self.concatenate(parts[: len(parts) // 2])
        second = self.concatenate(parts[len(parts) // 2 :])
        return self.shuffle(first, range(2 * first.type.lane_count), second)

    def interleave(self, parts: Sequence[Register]) -> Register:
        """Return lane 0 of each of `parts`, then lane 1 of each, and so on."""
        joined = self.concatenate(parts)
        lane_count = parts[0].type.lane_count
        if 1 in (len(parts), lane_count):
            return joined
        lanes = range(joined.type.lane_count)
        return self.shuffle(joined, [i for k in range(lane_count) for i in lanes[k::lane_count]])

    def reduce_lanes(self, operation: str, vector: Register) -> Register:
        """Combine the lanes of `vector` with `operation`, such as `or` or `umax`."""
        if vector.type.lane_count == 1:
            return vector
        return self.call(vector.type.with_lanes(1), f"@llvm.vector.reduce.{operation}", vector)

    def pack_mask(self, mask: Register) -> Register:
        """Return an i64 whose bit k is lane k of `mask`."""
        bits_type = LlvmType(f"i{mask.type.lane_count}")
        return self.convert("zext", self.emit(bits_type, f"bitcast {mask} to {bits_type}"), "i64")

    # Memory. By default no access assumes any alignment, except an atomic one.

    def allocate(self, type_: LlvmType, element_count: int = 1) -> Register:
        """Return a pointer to stack memory for `element_count` values of `type_`."""
        name = f"%v{next(self._numbers)}"
        array_type = type_ if element_count == 1 else f"[{element_count} x {type_}]"
        self._entry_lines.append(f"  {name} = alloca {array_type}, align 16")
        return Register(PTR, name)

    def spill(self, value: Register) -> Register:
        """Return a pointer to a new copy of `value` on the stack."""
        pointer = self.allocate(value.type)
        self.store(value, pointer)
        return pointer

    def offset(self, pointer: Register, index: Register | int, stride: int = 1) -> Register:
        """Return `pointer` plus the unsigned `index` times `stride` bytes."""
        index = self.convert("zext", _to_register(index, I64), "i64")
        instruction = f"getelementptr [{stride} x i8], {pointer}, {index}"
        return self.emit(index.type.with_element("ptr"), instruction)

    def offset_in_entry(self, parameter: Register, byte_count: int) -> Register:
        """Return `parameter` plus `byte_count`, as a value that dominates the whole function."""
        name = f"%v{next(self._numbers)}"
        self._entry_lines.append(f"  {name} = getelementptr i8, {parameter}, i64 {byte_count}")
        return Register(PTR, name)

    def load(self, type_: LlvmType, pointer: Register, alignment: int = 1) -> Register:
        return self.emit(type_, f"load {type_}, {pointer}, align {alignment}")

    def store(self, value: Register, pointer: Register, alignment: int = 1) -> None:
        self.emit(VOID, f"store {value}, {pointer}, align {alignment}")

    def store_nontemporal(self, value: Register, pointer: Register) -> None:
        """Store `value` at `pointer`, which is a multiple of 16, without caching it."""
        self.emit(VOID, f"store {value}, {pointer}, align 16, !nontemporal !3")

    def fill_zero(self, pointer: Register, byte_count: int) -> None:
        self.call(VOID, "@llvm.memset", pointer, "i8 0", f"i64 {byte_count}", "i1 false")

    # Control flow. After a terminator, instructions go into a new, unreachable block.

    def create_label(self) -> str:
        return f"b{next(self._numbers)}"

    def start_block(self, label: str) -> None:
        """Fall through from the current block into a new one that has `label`."""
        self._terminate(f"br label %{label}", label)

    def jump(self, label: str) -> None:
        self._terminate(f"br label %{label}", self.create_label())

    def jump_if(self, condition: Register, label: str, is_likely: bool | None = None) -> None:
        following = self.create_label()
        weights = _BRANCH_WEIGHTS[is_likely]
        self._terminate(f"br {condition}, label %{label}, label %{following}{weights}", following)

    def jump_unless(self, condition: Register, label: str, is_likely: bool | None = None) -> None:
        """Jump to `label` unless `condition` holds. `is_likely` describes `condition`."""
        following = self.create_label()
        weights = _BRANCH_WEIGHTS[is_likely]
        self._terminate(f"br {condition}, label %{following}, label %{label}{weights}", following)

    def switch(self, value: Register, labels: dict[int, str]) -> None:
        """Jump to the one of `labels` that has the key `value`, or else fall through."""
        following = self.create_label()
        cases = " ".join(f"{value.type} {key}, label %{label}" for key, label in labels.items())
        self._terminate(f"switch {value}, label %{following} [{cases}]", following)

    def emit_return(self, result: Register | None = None) -> None:
        self._terminate(f"ret {result or VOID}", self.create_label())

    def return_if(self, condition: Register, result: Register | None = None) -> None:
        with self.if_(condition):
            self.emit_return(result)

    @contextmanager
    def if_(self, condition: Register, is_likely: bool | None = None) -> Iterator[None]:
        end = self.create_label()
        self.jump_unless(condition, end, is_likely)
        yield
        self.start_block(end)

    def if_else(
        self,
        condition: Register,
        emit_then: Callable[[], object],
        emit_otherwise: Callable[[], object],
        is_likely: bool | None = None,
    ) -> None:
        if condition == TRUE:
            emit_then()
            return
        end = self.create_label()
        with self.if_(condition, is_likely):
            emit_then()
            self.jump(end)
        emit_otherwise()
        self.start_block(end)

    def choose(
        self,
        condition: Register,
        emit_then: Callable[[], Register],
        emit_otherwise: Callable[[], Register],
        is_likely: bool | None = None,
    ) -> Register:
        """Branch on `condition`, and return the value of `emit_then` or of `emit_otherwise`.

        `is_likely`, unless None, tells LLVM which value `condition` usually has.
        """
        if condition == TRUE:
            return emit_then()
        incoming: list[tuple[Register, str]] = []
        self.if_else(
            condition,
            lambda: incoming.append((emit_then(), self.current_label)),
            lambda: incoming.append((emit_otherwise(), self.current_label)),
            is_likely,
        )
        type_ = incoming[0][0].type
        edges = ", ".join(f"[{value.name}, %{label}]" for value, label in incoming)
        return self.emit(type_, f"phi {type_} {edges}")

    @contextmanager
    def loop(self, *, may_unroll: bool = True) -> Iterator[str]:
        """Repeat the block until it jumps to the label that this yields."""
        header = self.create_label()
        end = self.create_label()
        self.start_block(header)
        yield end
        self._terminate(f"br label %{header}{'' if may_unroll else ', !llvm.loop !4'}", end)

    @contextmanager
    def for_range(
        self, start: Register, stop: Register | int, *, may_unroll: bool = True
    ) -> Iterator[Register]:
        """Repeat the block for each unsigned value from `start` to before `stop`, and yield it."""
        slot = self.spill(start)
        with self.loop(may_unroll=may_unroll) as end:
            counter = self.load(start.type, slot)
            self.jump_unless(self.compare("icmp ult", counter, stop), end)
            yield counter
            self.store(self.apply("add nuw", counter, 1), slot)

    @contextmanager
    def for_each_set_bit(self, bits: Register) -> Iterator[Register]:
        """Repeat the block for each set bit of `bits`, lowest first, and yield its index."""
        slot = self.spill(bits)
        with self.loop() as end:
            remaining = self.load(bits.type, slot)
            self.jump_if(self.compare("icmp eq", remaining, 0), end)
            self.store(self.apply("and", remaining, self.apply("sub", remaining, 1)), slot)
            yield self.call(bits.type, "@llvm.cttz", remaining, TRUE)

    def _terminate(self, terminator: str, next_label: str) -> None:
        self._lines.append(f"  {terminator}\n{next_label}:")
        self.current_label = next_label


def _to_register(operand: Register | int, type_: LlvmType) -> Register:
    return make_constant(type_, operand) if isinstance(operand, int) else operand
