"""Buffers of any element type, stored in WGSL arrays of words or of vectors of words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vyre.compiler.lowering.bounds_checks import BoundsCheckedMemory
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.compiler.passes.buffer_usage import BufferUsage
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import U32, Access, Buffer, Memory, Type, Value
from vyre_spec.limits import U32_MAX
from vyre_spec.types import VECTOR_OF, get_host_shape, get_stored_type

_MAX_BINDING_BYTES = (1 << 32) - 16


def choose_storage_type(buffer: Buffer, usage: BufferUsage) -> Type:
    """Return the element type of the WGSL array for `buffer`.

    It is the widest type of which no store in `usage` writes only a part.
    """
    stored_type = get_stored_type(buffer.element)
    if buffer.access is Access.UNIFORM:
        return Type.VEC4U32
    if usage.atomics:
        return stored_type
    store_sizes = [(store.view or stored_type).stride for store in usage.stores]
    max_size = max((access.view or stored_type).stride for access in usage.non_atomic_accesses)
    return VECTOR_OF.get(min([max_size, *store_sizes]) // 4, U32)


def get_padded_bytes(buffer: Buffer) -> int:
    """Return the size of `buffer` rounded up to a multiple of 16, or 0 if it has no `count`."""
    count, *inner_shape = get_host_shape(buffer.element, buffer.count or 0)
    stored_type = get_stored_type(buffer.element)
    values_per_element = inner_shape[0] // stored_type.lanes if inner_shape else 1
    return 16 * ceil_div(count * values_per_element * stored_type.stride, 16)


@dataclass(frozen=True, eq=False, kw_only=True)
class WordMemory(BoundsCheckedMemory):
    """A bounds-checked buffer whose bytes are in `storage`, which is padded to 16 bytes."""

    code: TypeLegalizer
    storage: Memory | None
    """None for a buffer that is never accessed."""
    storage_offset: int
    """The index in `storage` at which an inline uniform buffer starts."""
    dimension_loader: Callable[[int], Value]

    def load_dimension(self, axis: int) -> Value:
        return self.dimension_loader(axis)

    def check_bounds(self, indices: Sequence[Value]) -> tuple[Value, Value]:
        index, is_in_bounds = super().check_bounds(indices)
        if (index.constant or 0) * self.access_bytes >= _MAX_BINDING_BYTES:
            return index, self.code.lit(False)  # WGSL rejects some constant indices this large
        return index, is_in_bounds

    def load_masked(self, index: Value, is_in_bounds: Value) -> Value:
        """Load from `index`, or from index 0 unless `is_in_bounds`, and then mask the result.

        This has no branch, so that the driver can issue several loads together.
        """
        safe_index = is_in_bounds.select(index, 0)
        if self.access_bytes < 4:
            word_index, shift, mask = self._locate_subword(safe_index)
            words = [(self._load_words(word_index, 1)[0] >> shift) & mask]
        else:
            words = self._load_words(safe_index, self.access_bytes // 4)
        if self.view_type:
            words = self._mask_out_of_bounds_elements(index, words)
        else:
            words = [is_in_bounds.select(word, 0) for word in words]
        return self.code.join_words(words, self.type)

    def store_masked(self, index: Value, is_in_bounds: Value, value: Value) -> None:
        """Store `value` at `index` if `is_in_bounds`.

        A vector store at the end of the buffer spills into the padding, which no load returns.
        """
        assert self.storage
        b = self.code
        words = b.split_words(value)
        lane_count = self.storage.type.lanes
        with b.if_(is_in_bounds):
            if self.access_bytes < 4:
                self._store_subword(index, words[0])
                return
            store_count = len(words) // lane_count
            for offset in range(store_count):
                lanes = words[offset * lane_count : (offset + 1) * lane_count]
                storage_index = self._protect_index(index * store_count + offset)
                self.storage[storage_index] = b.join_words(lanes, self.storage.type)

    def apply_atomic(
        self, op: str, index: Value, value: Value | None, expected: Value | None
    ) -> Value:
        assert self.storage
        return self.storage.atomic(op, index, value, expected)

    def _protect_index(self, index: Value) -> Value:
        """Return `index`, as a new value if the driver could read it after overwriting it.

        The driver that caps loops reads a private array's index at each access, but takes it for
        dead after the first, and so lets a variable that it initialized reuse its register.
        """
        is_private = self.buffer.access is Access.PRIVATE
        if not (is_private and self.code.target.loop_cap) or index.constant is not None:
            return index
        return self.code.call_intrinsic(Intrinsic.OPT_BARRIER_XOR, U32, index)

    def _locate_subword(self, index: Value) -> tuple[Value, Value, int]:
        """Return the word index, the shift and the mask of the 8- or 16-bit element at `index`."""
        elements_per_word = 4 // self.access_bytes
        bits = 8 * self.access_bytes
        return index / elements_per_word, index % elements_per_word * bits, (1 << bits) - 1

    def _store_subword(self, index: Value, word: Value) -> None:
        """Store the low bits of `word` at `index`, atomically unless the buffer is private."""
        assert self.storage
        word_index, shift, mask = self._locate_subword(index)
        preserved_mask = ~(mask << shift)
        new_bits = (word & mask) << shift
        if self.buffer.access is Access.PRIVATE:
            word_index = self._protect_index(word_index)
            self.storage[word_index] = (self.storage[word_index] & preserved_mask) | new_bits
        else:
            self.storage.atomic("and", word_index, preserved_mask)
            self.storage.atomic("or", word_index, new_bits)

    def _load_words(self, index: Value, word_count: int) -> list[Value]:
        """Return the `word_count` words that start at word `index * word_count`."""
        assert self.storage
        b = self.code
        lane_count = self.storage.type.lanes
        if word_count >= lane_count:
            load_count = word_count // lane_count
            first_index = index * load_count
            vectors = [
                self.storage[self._protect_index(first_index + (self.storage_offset + offset))]
                for offset in range(load_count)
            ]
            return [word for vector in vectors for word in b.split_words(vector)]
        storage_index = index / (lane_count // word_count) + self.storage_offset
        words = b.split_words(self.storage[self._protect_index(storage_index)])
        while len(words) > word_count:
            half = len(words) // 2
            is_upper_half = (index & (half // word_count)) != 0
            pairs = zip(words[half:], words[:half], strict=True)
            words = [is_upper_half.select(*pair) for pair in pairs]
        return words

    def _mask_out_of_bounds_elements(self, index: Value, words: list[Value]) -> list[Value]:
        """Return the `words` of the vector load at `index`, with zeros past the buffer's end."""
        element_bytes = self.access_bytes // self.access_length
        if element_bytes >= 4:
            return [
                self.is_element_in_bounds(index, 4 * offset // element_bytes).select(word, 0)
                for offset, word in enumerate(words)
            ]
        full_access_count = self.length / self.access_length
        tail_bits = self.length % self.access_length * (8 * element_bytes)
        bit_counts = [tail_bits.max(32 * offset) - 32 * offset for offset in range(len(words))]
        masks = [
            (index == full_access_count).select((count < 32).select((1 << count) - 1, U32_MAX), 0)
            for count in bit_counts
        ]
        return [
            (index < full_access_count).select(word, word & mask)
            for word, mask in zip(words, masks, strict=True)
        ]
