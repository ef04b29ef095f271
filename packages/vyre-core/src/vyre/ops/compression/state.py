"""Saves a decoder's variables between dispatches, and restores them.

The state of a decoder is its variables, followed by those of its components: the fields that are
records themselves. Row k of the decoder in slot s is `states[s + item_count * k]`, and holds four
variables.
"""

from collections.abc import Iterator
from dataclasses import fields
from itertools import count
from typing import Any, get_type_hints

from vyre.frontend.records import Record, iter_variable_fields
from vyre.frontend.translator import builtin, get_translator
from vyre.ops.compression.stream import StreamDecoder

_WORDS_PER_ROW = 4


def _iter_components(decoder_type: type[StreamDecoder]) -> Iterator[tuple[str, type[Record]]]:
    annotations = get_type_hints(decoder_type)
    for field in fields(decoder_type):
        annotation = annotations[field.name]
        if isinstance(annotation, type) and issubclass(annotation, Record):
            yield field.name, annotation


def count_state_rows(decoder_type: type[StreamDecoder]) -> int:
    record_types = [decoder_type, *dict(_iter_components(decoder_type)).values()]
    word_count = sum(len(list(iter_variable_fields(record_type))) for record_type in record_types)
    return -(-word_count // _WORDS_PER_ROW)


@builtin
def load_decoder(
    decoder_type: type[StreamDecoder], states: Any, item_count: Any, **arrays: Any
) -> Any:
    """Construct this invocation's `decoder_type` from `states`, which holds `item_count` decoders.

    `arrays` are its array fields.
    """
    t = get_translator()
    slot = t.b.invocation_id()
    row_count = count_state_rows(decoder_type)
    rows = [t.b.let(states.memory[slot + item_count * k]) for k in range(row_count)]
    words = (rows[k // _WORDS_PER_ROW].lane(k % _WORDS_PER_ROW) for k in count())

    def construct_record(record_type: type[Record], **constants: Any) -> Any:
        variables = {name: next(words) for name, _ in iter_variable_fields(record_type)}
        return t.call(record_type, [], constants | variables)

    decoder = construct_record(decoder_type, **arrays)
    for name, component_type in _iter_components(decoder_type):
        setattr(decoder, name, construct_record(component_type))
    return decoder


@builtin
def store_decoder(decoder: StreamDecoder, states: Any, item_count: Any) -> None:
    """Store the variables of `decoder` and its components in this invocation's rows of `states`.

    `item_count` is the number of decoders, which is the stride between those rows.
    """
    b = get_translator().b
    records = [decoder, *(getattr(decoder, name) for name, _ in _iter_components(type(decoder)))]
    words = [
        getattr(record, name) for record in records for name, _ in iter_variable_fields(record)
    ]
    words += [b.lit(0)] * _WORDS_PER_ROW
    for k in range(count_state_rows(type(decoder))):
        row = words[k * _WORDS_PER_ROW :][:_WORDS_PER_ROW]
        states.memory[b.invocation_id() + item_count * k] = b.vector(*row)
