"""Divergence analysis: how each value varies across the lanes of a gang, and what needs a mask.

A value that is uniform, or a linear function of the lane, stays in a scalar register. Unlike the
validator's uniformity, this concerns only the lanes that are active: a variable is uniform if it is
assigned uniform values under the same mask that declared it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vyre_spec import I32, U32, Access, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import INTEGERS
from vyre_spec.walk import get_operands

_COMPARISONS = ("lt", "le", "eq", "ne")


class Shape(NamedTuple):
    """Lane k of a value is lane 0 plus `k * stride`, modulo 2^32, if `is_exact`.

    Otherwise `stride` is only a prediction, such as 1 for `min(i + 1, n)`, or None if there is
    none. `is_aligned` means that lane 0 is a multiple of the lane count.
    """

    stride: int | None
    is_exact: bool = False
    is_aligned: bool = False


UNIFORM = Shape(0, is_exact=True)
LANE_INDEX = Shape(1, is_exact=True, is_aligned=True)
COHERENT = Shape(0)
VARYING = Shape(None)


@dataclass
class _LoopState:
    loop: s.Loop
    depth: int
    """The mask depth at the start of an iteration."""
    has_masked_continue: bool = False


class DivergenceAnalysis:
    """Analyzes `body`, of the legal `program`, for gangs of `lane_count` invocations.

    `inputs` has the shape of each id and parameter that is not uniform.
    """

    def __init__(
        self,
        program: Program,
        body: Sequence[s.Stmt],
        lane_count: int,
        inputs: Mapping[e.Id | str, Shape],
    ) -> None:
        self.lane_count = lane_count
        self._shapes = dict(inputs) if lane_count > 1 else {}
        self._masked_statements: set[int] = set()
        self._private_buffers = {b.name for b in program.buffers if b.access is Access.PRIVATE}
        self._declaration_depths: dict[str, int] = {}
        self._loops: list[_LoopState] = []
        self._arm_conditions: list[Shape] = []
        self._has_changed = lane_count > 1
        while self._has_changed:
            self._has_changed = False
            self._visit_block(body)

    def get_shape(self, atom: e.Expr | str) -> Shape:
        """Return the shape of `atom`: a variable or its name, an id, a literal or a length."""
        if type(atom) is e.Var:
            return self._shapes.get(atom.name, UNIFORM)
        return self._shapes.get(atom, UNIFORM) if isinstance(atom, e.Id | str) else UNIFORM

    def is_masked(self, statement: s.Stmt) -> bool:
        """Return whether the lanes may disagree on `statement`: an assignment, a loop or a jump.

        Such an assignment is a blend, such a loop runs until no lane is active, and such a jump
        deactivates lanes.
        """
        return id(statement) in self._masked_statements

    @property
    def _depth(self) -> int:
        """The number of enclosing constructs that may have deactivated lanes."""
        loop_masks = [self.is_masked(x.loop) + x.has_masked_continue for x in self._loops]
        return len(self._arm_conditions) + sum(loop_masks)

    def _mark_masked(self, statement: s.Stmt) -> None:
        self._has_changed |= not self.is_masked(statement)
        self._masked_statements.add(id(statement))

    def _update_shape(self, name: str, shape: Shape) -> None:
        previous = self._shapes.get(name)
        self._shapes[name] = joined = shape if previous is None else _widen(previous, shape)
        self._has_changed |= previous is not None and joined != previous

    def _visit_block(self, body: Sequence[s.Stmt]) -> None:
        for statement in body:
            match statement.kind:
                case "let":
                    self._declaration_depths[statement.name] = self._depth
                    self._update_shape(statement.name, self._infer_shape(statement.value))
                case "assign":
                    self._visit_assign(statement)
                case "if":
                    self._visit_if(statement)
                case "loop":
                    self._visit_loop(statement)
                case "block":
                    self._visit_block(statement.body)
                case "break" | "continue" | "return":
                    self._visit_jump(statement)

    def _visit_assign(self, statement: s.Assign) -> None:
        shape = self.get_shape(statement.value)
        if self._depth > self._declaration_depths[statement.name]:
            self._masked_statements.add(id(statement))
            is_coherent = VARYING not in self._arm_conditions and self._depth == len(
                self._arm_conditions
            )
            shape = Shape(shape.stride) if is_coherent else VARYING
        self._update_shape(statement.name, shape)

    def _visit_if(self, statement: s.If) -> None:
        condition = self.get_shape(statement.cond)
        if condition != UNIFORM:
            self._arm_conditions.append(condition)
        # A `continue` in one arm deactivates no lane of the other.
        loop = self._loops[-1] if self._loops else None
        had_continue = bool(loop and loop.has_masked_continue)
        self._visit_block(statement.then)
        if loop:
            had_continue, loop.has_masked_continue = loop.has_masked_continue, had_continue
        self._visit_block(statement.otherwise)
        if loop:
            loop.has_masked_continue |= had_continue
        if condition != UNIFORM:
            self._arm_conditions.pop()

    def _visit_loop(self, loop: s.Loop) -> None:
        start = self.get_shape(loop.start)
        if start != UNIFORM or self.get_shape(loop.stop) != UNIFORM:
            self._mark_masked(loop)
        self._update_shape(loop.var, start._replace(is_aligned=False))
        self._loops.append(_LoopState(loop, self._depth + self.is_masked(loop)))
        self._visit_block(loop.body)
        self._loops.pop()

    def _visit_jump(self, jump: s.Jump) -> None:
        if jump.kind == "return":
            if self._depth:
                self._mark_masked(jump)
                for enclosing in self._loops:
                    self._mark_masked(enclosing.loop)
            return
        state = self._loops[-1]
        if self._depth > state.depth:
            self._mark_masked(jump)
            if jump.kind == "break":
                self._mark_masked(state.loop)
            else:
                state.has_masked_continue = True

    def _infer_shape(self, node: e.Expr) -> Shape:
        if not node.operand_fields:
            return self.get_shape(node)
        operands = get_operands(node)
        shapes = list(map(self.get_shape, operands))
        is_private = node.kind == "load" and node.buffer in self._private_buffers
        if is_private or node.kind == "atomic" or VARYING in shapes:
            return VARYING
        if all(shape.stride == 0 for shape in shapes):
            return min(shapes)
        match node.kind:
            case "binary":
                return self._infer_binary_shape(node, shapes[0], shapes[1])
            case "cast" | "bitcast" if node.target in INTEGERS:
                return shapes[0] if node.target in (U32, I32) else Shape(shapes[0].stride)
            case "select":
                return _predict_stride(shapes[1], shapes[2])
        return VARYING

    def _infer_binary_shape(self, node: e.Binary, left: Shape, right: Shape) -> Shape:
        """Return the shape of `node`. `left` and `right` have strides, of which one is not 0."""
        assert left.stride is not None
        assert right.stride is not None
        is_exact = left.is_exact and right.is_exact
        constant = node.right.bits if node.right.kind == "lit" else None
        match node.op:
            case "add":
                return _make_linear(left.stride + right.stride, is_exact=is_exact)
            case "sub":
                return _make_linear(left.stride - right.stride, is_exact=is_exact)
            case "mul" if constant is not None:
                return _make_linear(left.stride * constant, is_exact=is_exact)
            case "shl" if constant is not None:
                return _make_linear(left.stride << constant, is_exact=is_exact)
            case "min" | "max":
                return _predict_stride(left, right)
            case "div" | "mod" | "shr" | "bit_and" if left.stride == 1 and right.stride == 0:
                return self._infer_division_shape(node.op, left, constant)
        return COHERENT if node.op in _COMPARISONS else VARYING

    def _infer_division_shape(self, op: str, dividend: Shape, constant: int | None) -> Shape:
        """Return the shape of the quotient or remainder `op` of `dividend`, which is consecutive.

        `constant` is the right operand (a divisor, shift count or mask), or None if it is unknown.
        """
        is_quotient = op in ("div", "shr")
        if constant is not None:
            divisor = 1 << constant if op == "shr" else constant + (op == "bit_and")
            if divisor % self.lane_count == 0 and dividend.is_aligned:
                return UNIFORM if is_quotient else LANE_INDEX
            if divisor < self.lane_count:
                return VARYING
        return COHERENT if is_quotient else Shape(1)


def _widen(previous: Shape, shape: Shape) -> Shape:
    """Return a shape for both `previous` and `shape`. Repeated widening reaches a fixed point."""
    if previous.stride == shape.stride:
        return min(previous, shape)
    if previous.stride is None or shape.stride is None:
        return VARYING
    return _predict_stride(previous, shape)


def _make_linear(stride: int, *, is_exact: bool) -> Shape:
    return Shape((stride + (1 << 31)) % (1 << 32) - (1 << 31), is_exact)


def _predict_stride(first: Shape, second: Shape) -> Shape:
    """Return the shape of a choice of `first` or `second`. A uniform one is taken to be rare."""
    if first.stride and second.stride and first.stride != second.stride:
        return VARYING
    return Shape(first.stride or second.stride)
