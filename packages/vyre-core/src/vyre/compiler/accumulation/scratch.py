"""A kernel's accesses to the scratch memory of one accumulator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vyre.compiler.accumulation.layout import (
    HEADER_WORDS,
    MISSING_LIMBS_WORD,
    TILE_COUNT_WORD,
    TILE_SIZE,
    AccumulatorFormat,
    ScratchLayout,
    StateFlag,
)
from vyre.compiler.lowering.builder import LoweringBuilder
from vyre_spec import U32, Value
from vyre_spec.builder import Operand


class Scratch:
    """Declares in `builder` the buffers `words_name` and `layout_name`, for cells of `format_`.

    A finisher is specialized for a constant `replica_count`.
    """

    def __init__(
        self,
        builder: LoweringBuilder,
        format_: AccumulatorFormat,
        words_name: str,
        layout_name: str,
        replica_count: int | None = None,
    ) -> None:
        self.builder = builder
        self.format = format_
        self.words = builder.read_write(words_name, format_.limb_type)
        field_count = len(ScratchLayout._fields)
        fields = builder.uniform(layout_name, U32, field_count)
        self.layout = ScratchLayout[Any](*[fields[index] for index in range(field_count)])
        if replica_count:
            self.layout = self.layout._replace(replica_count=replica_count)

    def is_in_window(self, limb: Value) -> Value:
        layout: ScratchLayout[Value] = self.layout
        return limb - layout.first_limb < layout.limb_count

    def get_limb_index(self, cell: Value, limb: Operand, replica: Operand) -> Value:
        """Return the index in `words` of `limb`, which is in the window, of `replica` of `cell`."""
        layout = self.layout
        row = (limb - layout.first_limb) * layout.replica_count + replica
        index: Value = row * layout.cell_count + layout.limb_offset + cell
        return index

    def get_limb_flag(self, limb: Operand) -> Value:
        """Return the bit of a state that stands for `limb`."""
        return 1 << (self.builder.to_value(limb) / self.format.limbs_per_group)

    # The accumulating kernel.

    def update_limb(self, op: str, cell: Value, limb: Operand, value: Value | None = None) -> Value:
        """Apply the atomic `op` with `value` to `limb` of `cell`, and return its old value."""
        b = self.builder
        workgroup_hash = b.workgroup_id(0) + b.workgroup_id(1) + b.workgroup_id(2)
        replica = workgroup_hash & (self.layout.replica_count - 1)
        return self.words.atomic(op, self.get_limb_index(cell, limb, replica), value)

    def load_state(self, cell: Value) -> Value:
        return self.words.atomic("load", cell + HEADER_WORDS).cast(U32)

    def set_flags(self, cell: Value, flags: Value) -> None:
        """Set the nonzero `flags` in the state of `cell`, and have the finisher visit it."""
        b = self.builder
        words = self.words
        flags_word = flags.cast(words.type)
        uses_tile_list = self.layout.uses_tile_list != 0
        with b.if_(~uses_tile_list):  # a GPU does not wait for an atomic whose result is unused
            words.atomic("or", cell + HEADER_WORDS, flags_word)
        with b.if_(uses_tile_list), b.if_(words.atomic("or", cell + HEADER_WORDS, flags_word) == 0):
            self._list_tile(cell / TILE_SIZE)
        with b.if_((flags & StateFlag.OUTSIDE_WINDOW) != 0):
            words.atomic("or", MISSING_LIMBS_WORD, flags_word)

    def _list_tile(self, tile: Value) -> None:
        """Append `tile` to the tile list, unless it is there."""
        b = self.builder
        words = self.words
        flag_index = self.layout.tile_flag_offset + tile
        with (
            b.if_(words.atomic("load", flag_index) == 0),  # a load does not contend
            b.if_(words.atomic("exchange", flag_index, 1) == 0),
        ):
            position = words.atomic("add", TILE_COUNT_WORD, 1).cast(U32)
            words.atomic(
                "exchange", self.layout.tile_list_offset + position, (tile + 1).cast(words.type)
            )

    # The finishing kernel, whose workgroups each have one invocation for each cell of a tile.

    @contextmanager
    def take_cells(self) -> Iterator[tuple[Value, Value]]:
        """Open a loop over the cells that have terms, and yield each with its state.

        It zeroes everything but the limbs.
        """
        b = self.builder
        layout = self.layout
        with b.if_(b.invocation_id() == 0):
            self.words[TILE_COUNT_WORD] = 0
        with b.loop(layout.tile_count) as iteration:
            position = iteration * b.num_workgroups() + b.workgroup_id()
            entry = b.var(0)
            with b.if_((b.local_id() == 0) & (position < layout.tile_count)):
                entry.set(position + 1)
                with b.if_(layout.uses_tile_list != 0):
                    entry.set(self._take_word(layout.tile_list_offset + position))
            shared_entry = b.broadcast(entry, 0)
            with b.if_(shared_entry == 0):
                b.break_()
            tile = shared_entry - 1
            with b.if_(b.local_id() == 0):
                self.words[layout.tile_flag_offset + tile] = 0
            cell = tile * TILE_SIZE + b.local_id()
            state = self.words[cell + HEADER_WORDS].cast(U32)
            with b.if_(state != 0):
                self.words[cell + HEADER_WORDS] = 0
                yield cell, state

    def take_limb(self, cell: Value, limb: Operand) -> list[Value]:
        """Return `limb` of each replica of `cell`, and zero them. The loads' latencies overlap."""
        indices = [self.get_limb_index(cell, limb, k) for k in range(self.layout.replica_count)]
        words = [self.words[index] for index in indices]
        for index in indices:
            self.words[index] = 0
        return words

    def _take_word(self, index: Value) -> Value:
        word = self.words[index]
        self.words[index] = 0
        return word.cast(U32)
