"""Builds the program of a fused loop, from its body and its schedule."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from typing import NamedTuple

from vyre.fusion.kernel_spec import Apply, Body, Fold, Geometry, Load, Schedule, Store, Uniform
from vyre.fusion.operations import emit_operation, get_element_type
from vyre.fusion.reductions import LANE_COUNT
from vyre_spec import U32, Builder, Program, Value
from vyre_spec.limits import U32_MAX
from vyre_spec.node import disable_gc
from vyre_spec.operators import COLLECTIVE_IDENTITIES

_MAX_NAME_LENGTH = 48


@lru_cache(maxsize=1024)
@disable_gc()
def build_loop_program(body: Body, schedule: Schedule) -> Program:
    return _LoopEmitter(body, schedule).build_program()


def get_uniform_names(body: Body) -> tuple[str, ...]:
    """Return the uniform buffers of a program for `body`, in the order of their declarations."""
    return "layout", *[f"scalar {index}" for index in range(len(body.scalar_dtypes))]


class _Element(NamedTuple):
    """Element `column` of the block, with the `values` that have been emitted for it."""

    column: Value
    values: dict[int, Value]
    is_valid: Value | None = None
    """None if the element is known to exist."""


class _LoopEmitter:
    """Makes one pass over the block for each reduction, and one for the stores.

    A pass computes again what it needs, unless the schedule is unrolled: then values stay in
    registers.
    """

    def __init__(self, body: Body, schedule: Schedule) -> None:
        self._body = body
        self._schedule = schedule
        self._b = b = Builder(_create_name(body), workgroup_size=schedule.workgroup_size)
        written = {body.access_buffers[store.access] for store in body.stores}
        self._memories = [
            (b.read_write if index in written else b.read_only)(
                f"array {index}", get_element_type(dtype)
            )
            for index, dtype in enumerate(body.buffer_dtypes)
        ]
        rank = schedule.row_rank
        header_count = len(Geometry._fields)
        word_count = header_count + rank + (len(body.access_buffers) + 1) * (rank + 2)
        layout_name, *scalar_names = get_uniform_names(body)
        layout = b.uniform(layout_name, U32, word_count)
        self._scalars = [
            b.uniform(name, get_element_type(dtype), 1)
            for name, dtype in zip(scalar_names, body.scalar_dtypes, strict=True)
        ]
        words = [layout[index] for index in range(word_count)]
        self._task_count, self._row_length, self._block_length, self._depth = words[:header_count]
        self._lengths = words[header_count : header_count + rank]
        self._access_words = [
            words[start : start + rank + 2]
            for start in range(header_count + rank, word_count, rank + 2)
        ]
        self._row_values: dict[int, Value] = {}
        self._unrolled_values: list[dict[int, Value]] = [{} for _ in range(schedule.unrolled_depth)]
        self._has_folds = any(isinstance(node, Fold) for node, _ in body.instructions)

    def build_program(self) -> Program:
        b = self._b
        schedule = self._schedule
        for index in dict.fromkeys(self._body.access_buffers if schedule.unrolled_depth else ()):
            if index is not None:  # none is empty, and a clamped index then needs no bounds check
                with b.if_(self._memories[index].length == 0):
                    b.return_()
        if not schedule.is_serial:
            self._emit_block(self._unravel_index(b.workgroup_id(), self._lengths))
        elif schedule.is_simd:  # the lanes of a vector must differ only in the first coordinate
            with b.if_(b.invocation_id() < self._lengths[0]):
                outer = self._unravel_index(b.workgroup_id(1), self._lengths[1:])
                self._emit_block([b.invocation_id(), *outer])
        else:
            with b.if_(b.invocation_id() < self._task_count):
                self._emit_block(self._unravel_index(b.invocation_id(), self._lengths))
        return b.build()

    @staticmethod
    def _unravel_index(index: Value, lengths: list[Value]) -> list[Value]:
        coordinates = []
        for length in lengths[:-1]:
            quotient = index / length
            coordinates.append(index - quotient * length)
            index = quotient
        return [*coordinates, index]

    def _emit_block(self, coordinates: list[Value]) -> None:
        """Emit the work on the block that has `coordinates` on the row axes."""
        b = self._b
        body = self._body
        is_serial = self._schedule.is_serial
        self._lane_coordinate = coordinates[0]
        self._bases = [
            sum(map(Value.__mul__, coordinates[is_serial:], strides[is_serial:]), start=offset)
            for offset, *strides, _ in self._access_words
        ]
        row = _Element(b.lit(0), self._row_values)
        self._column_count = (self._row_length - self._bases[-1]).min(self._block_length)
        for index, (node, is_per_row) in enumerate(body.instructions):
            if isinstance(node, Fold):
                row.values[index] = self._emit_fold(node)
            elif is_per_row:
                self._evaluate(index, row)
        if stores := [store for store in body.stores if not store.is_per_row]:
            for element in [row] if is_serial and not self._has_folds else self._iter_block():
                self._emit_stores(stores, element)
        if stores := [store for store in body.stores if store.is_per_row]:
            with nullcontext() if is_serial else b.if_(b.local_id() == 0):
                self._emit_stores(stores, row)

    # Iteration

    def _iter_block(self) -> Iterator[_Element]:
        """Yield this invocation's elements of the block. The caller emits the work on each."""
        b = self._b
        schedule = self._schedule
        if schedule.is_serial:
            with b.loop(self._column_count) as column:
                yield _Element(column, {})
        elif schedule.is_simd:
            yield from self._iter_vectors(b.lit(0), self._column_count)
        else:
            yield from self._iter_partial(self._get_first_column())

    def _iter_vectors(self, start: Value, count: Value) -> Iterator[_Element]:
        """Yield this invocation's share of the `count` columns from `start`, in a SIMD schedule.

        If it is specialized, only the last vector has a mask.
        """
        b = self._b
        lane = b.local_id()
        size = self._schedule.workgroup_size
        if "test" in self._schedule.lane_strides:
            with b.loop((count + (size - 1)) / size) as step, b.if_(step * size + lane < count):
                yield _Element(start + step * size + lane, {})
            return
        with b.loop(count / size) as step:
            yield _Element(start + step * size + lane, {})
        with b.if_(lane < count % size):
            yield _Element(start + (count - count % size) + lane, {})

    def _get_first_column(self) -> Value:
        """Return the first column of this invocation's partial result. A workgroup has a block."""
        lane = self._b.local_id()
        depth = self._schedule.unrolled_depth or self._depth
        return lane / LANE_COUNT * (LANE_COUNT * depth) + lane % LANE_COUNT

    def _iter_partial(self, first_column: Value) -> Iterator[_Element]:
        """Yield the elements of the partial result that starts at `first_column`, in order."""
        b = self._b
        count = self._column_count
        if not self._schedule.unrolled_depth:
            with b.loop(self._depth.min((count + (LANE_COUNT - 1)) / LANE_COUNT)) as step:
                column = first_column + step * LANE_COUNT
                with b.if_(column < count):
                    yield _Element(column, {})
            return
        elements = []
        for position, values in enumerate(self._unrolled_values):
            column = first_column + position * LANE_COUNT
            element = _Element(column, {} if self._schedule.is_serial else values, column < count)
            elements.append(element)
            if not self._schedule.is_serial:  # all loads are in flight before the first is used
                for index, (node, _) in enumerate(self._body.instructions):
                    if isinstance(node, Load):
                        self._evaluate(index, element)
        yield from elements

    # Reductions

    def _emit_fold(self, fold: Fold) -> Value:
        b = self._b
        type_ = get_element_type(fold.dtype)
        identity = b.lit_from_bits(COLLECTIVE_IDENTITIES[fold.operator].bits(type_), type_)

        def fold_elements(elements: Iterator[_Element]) -> Value:
            total = b.var(identity)
            for element in elements:
                term = self._evaluate(fold.operand, element)
                if element.is_valid is not None:
                    term = element.is_valid.select(term, identity)
                total.set(b.apply(fold.operator, total, term))
            return total.get()

        def fold_tree(first_column: Value, width: int) -> Value:
            """Combine the `width` partial results from `first_column` pairwise."""
            if width == 1:
                return fold_elements(self._iter_partial(first_column))
            total = b.var(identity)
            has_second_half = first_column + width // 2 < self._column_count
            with b.loop(has_second_half.cast(U32) + 1) as half:
                subtotal = fold_tree(first_column + half * (width // 2), width // 2)
                total.set(b.apply(fold.operator, total, subtotal))
            return total.get()

        def fold_tile(start: Value, count: Value) -> Value:
            return b.reduce(fold.operator, fold_elements(self._iter_vectors(start, count)))

        if self._schedule.is_serial:
            return fold_tree(b.lit(0), LANE_COUNT)
        if not self._schedule.is_simd:
            return b.reduce(
                fold.operator, fold_elements(self._iter_partial(self._get_first_column()))
            )
        return self._fold_tiles(fold.operator, identity, fold_tile)

    def _fold_tiles(
        self, operator: str, identity: Value, fold_tile: Callable[[Value, Value], Value]
    ) -> Value:
        """Combine `fold_tile(start, count)` of the tiles of the block pairwise, with `operator`.

        Invocation k keeps the result of tile k, and the others keep `identity`.
        """
        b = self._b
        tile_length = self._depth * LANE_COUNT
        tile_count = (self._column_count + tile_length - 1) / tile_length
        kept = b.var(identity)
        total = b.var(identity)
        with b.loop(tile_count) as tile:
            start = tile * tile_length
            total.set(fold_tile(start, (self._column_count - start).min(tile_length)))
            kept.set((b.local_id() == tile).select(total, kept))
        with b.if_(tile_count > 1):
            total.set(b.reduce(operator, kept))
        return total.get()

    # Values

    def _evaluate(self, index: int, element: _Element) -> Value:
        """Return the value of instruction `index` for `element`, and emit it if necessary."""
        if index in self._row_values:
            return self._row_values[index]
        if index not in element.values:
            node = self._body.instructions[index].node
            if isinstance(node, Load):
                value = self._emit_load(node.access, element)
            elif isinstance(node, Uniform):
                value = self._scalars[node.scalar][0]
            else:
                assert isinstance(node, Apply)
                operands = [self._evaluate(operand, element) for operand in node.operands]
                value = emit_operation(self._b, node.operation, operands)
                value = value if node.table is None else self._memories[node.table][value]
            element.values[index] = value
        return element.values[index]

    def _emit_load(self, access: int, element: _Element) -> Value:
        b = self._b
        buffer = self._body.access_buffers[access]
        if buffer is None:
            base, lane, stride = self._get_index_terms(access, element)
            return base + lane * stride
        memory = self._memories[buffer]
        # A load past the row is harmless, unless another invocation writes that element.
        if element.is_valid is not None and not memory.buffer.access.writable:
            (index,) = self._iter_indices(access, element._replace(is_valid=None), ())
            return memory[index if self._schedule.is_simd else index.min(memory.length - 1)]
        value = b.var(b.lit_from_bits(0, memory.type))
        for index in self._iter_indices(access, element, (1, 0)):
            value.set(memory[index])
        return value.get()

    def _emit_stores(self, stores: list[Store], element: _Element) -> None:
        values = [self._evaluate(store.value, element) for store in stores]
        for store, value in zip(stores, values, strict=True):
            buffer = self._body.access_buffers[store.access]
            assert buffer is not None
            for index in self._iter_indices(store.access, element, (1,)):
                self._memories[buffer][index] = value

    def _get_index_terms(self, access: int, element: _Element) -> tuple[Value, Value, Value]:
        """Return the index of `access` to `element` as `base`, `lane` and `stride`.

        It is `base + lane * stride`, in which adjacent invocations have consecutive `lane`s.
        """
        words = self._access_words[access]
        if self._schedule.is_serial:
            return self._bases[access] + element.column * words[-1], self._lane_coordinate, words[1]
        return self._bases[access], element.column, words[-1]

    def _iter_indices(
        self, access: int, element: _Element, fast_strides: tuple[int, ...]
    ) -> Iterator[Value]:
        """Yield the index of `access` to `element`, once in each branch on its stride.

        If the schedule tests that stride, each of `fast_strides` has a branch.
        """
        b = self._b
        base, lane, stride = self._get_index_terms(access, element)
        lane_stride = self._schedule.lane_strides[access]
        if lane_stride == "test" and fast_strides:
            with b.if_(stride == fast_strides[0]):
                yield base + lane * fast_strides[0]
            with b.else_():
                yield from self._iter_indices(access, element, fast_strides[1:])
            return
        index = base + lane * (lane_stride if isinstance(lane_stride, int) else stride)
        yield index if element.is_valid is None else element.is_valid.select(index, U32_MAX)


def _create_name(body: Body) -> str:
    """Return the name that a profile shows for `body`."""
    names = [
        node.operation.name if isinstance(node, Apply) else f"reduce_{node.operator}"
        for node, _ in body.instructions
        if isinstance(node, Apply | Fold)
    ]
    return "_".join(dict.fromkeys(names))[:_MAX_NAME_LENGTH]
