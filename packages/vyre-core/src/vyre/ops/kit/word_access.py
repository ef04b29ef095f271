"""Load and store arrays of narrow elements as aligned vectors of one, two or four u32 words."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import vyre
from vyre import In, Out, u32
from vyre.frontend.translator import builtin, get_translator
from vyre.ops.kit.swar import funnel_shift_right
from vyre.ops.kit.words import Words
from vyre_spec import U32
from vyre_spec.types import VECTOR_OF


@vyre.function
def load_words(data: In, vector_index: u32, word_count: int) -> tuple[Any, ...]:
    """Return `word_count` words of the byte array `data`, from word `vector_index * word_count`.

    Unlike the length in `vyre.load_run`, `word_count` may be any constant.
    """
    if word_count == 1:
        return load_masked_vectors(data, 1, [vector_index])
    width = 4 if word_count % 4 == 0 else 2 - word_count % 2
    load_count = word_count // width
    return _load_vectors(data, width, [vector_index * load_count + k for k in range(load_count)])


@vyre.function
def load_unaligned_words(data: In, byte_offset: u32, word_count: int) -> Words:
    """Return `word_count` words of `data`, starting at any `byte_offset`.

    Bytes outside the array read as zeros. `byte_offset` may have wrapped below zero.
    """
    words = _load_vectors(data, 1, [(byte_offset + 4 * k) // 4 for k in range(word_count + 1)])
    return [
        funnel_shift_right(words[k], words[k + 1], byte_offset % 4 * 8) for k in range(word_count)
    ]


@vyre.function
def _load_vectors(data: In, width: int, indices: Sequence[u32]) -> tuple[Any, ...]:
    words, is_in_bounds = try_load_full_vectors(data, width, indices)
    if not is_in_bounds:
        words = load_masked_vectors(data, width, indices)
    return words


@builtin
def load_masked_vectors(data: In, width: int, indices: Sequence[Any]) -> tuple[Any, ...]:
    """Return the words of the `width`-word vectors at `indices` of `data`, zeroed past its end."""
    vectors = [data.memory.view(VECTOR_OF.get(width, U32))[index] for index in indices]
    return tuple(word for vector in vectors for word in (vector.lanes if width > 1 else [vector]))


@builtin
def try_load_full_vectors(
    data: In, width: int, indices: Sequence[Any]
) -> tuple[tuple[Any, ...], Any]:
    """Return the words of the `width`-word vectors at `indices` of `data`, and a success flag.

    This is the fast path of `load_masked_vectors`. It fails if any vector passes the end of `data`.
    """
    builder = get_translator().b
    elements_per_vector = 4 * width // data.memory.buffer.element.stride
    words = [builder.var(0) for _ in range(width * len(indices))]
    is_in_bounds = builder.var(False)
    with ExitStack() as guards:  # inside these branches, no load needs a bounds check or a mask
        for index in reversed(indices):
            guards.enter_context(builder.if_(index < data.memory.length / elements_per_vector))
        for word, loaded in zip(words, load_masked_vectors(data, width, indices), strict=True):
            word.set(loaded)
        is_in_bounds.set(True)
    return tuple(word.get() for word in words), is_in_bounds.get()


@builtin
def store_words(data: Out, vector_index: Any, words: Sequence[Any]) -> None:
    """Store one, two or four `words` as vector `vector_index` of the byte array `data`."""
    translator = get_translator()
    view = data.memory.view(VECTOR_OF.get(len(words), U32))
    vector = translator.b.vector(*words) if len(words) > 1 else words[0]
    view[translator.numbers.convert_index(vector_index)] = vector
