"""Lowers `print`: run-time numbers go to the log as words, and all text stays on the host."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.annotations import KernelType
from vyre.frontend.arithmetic.values import PythonFloat, PythonInt, describe_type, is_dynamic
from vyre.frontend.arrays import Array
from vyre.frontend.call_stack import Closure
from vyre.frontend.constexpr_limits import call_at_compile_time
from vyre.frontend.named_tuples import Method
from vyre.frontend.print_log import Words
from vyre.frontend.ranges import RuntimeSequence
from vyre.frontend.records import Record
from vyre.frontend.strings import DeferredString
from vyre.frontend.translator import Translator, get_translator
from vyre_spec import BOOL, F32, I32, U32, VEC2U32, BuildError, Value
from vyre_spec.types import FLOATS

type Decoder = Callable[[Words], Any]
"""Rebuilds a host value from the payload of a record."""

_MAX_PAYLOAD_WORDS = 1024
_PRINT_ELEMENTS_FIX = "print its elements in a loop"


def lower_print(
    *arguments: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: Any = False
) -> None:
    """Record a call of `print` with `arguments`, `sep`, `end`, `file` and `flush`."""
    if file is not None and not hasattr(file, "write"):
        cause = f"file must have a write method, which {describe_type(file)} lacks"
        raise BuildError(cause, "pass a text stream, such as sys.stderr")
    translator = get_translator()
    encoder = _PayloadEncoder(translator)
    decode = encoder.encode_operand((arguments, sep, end, flush))

    def write_text(payload: Words, stream: Any = file) -> None:
        values, separator, terminator, should_flush = decode(payload)
        print(*values, sep=separator, end=terminator, file=stream, flush=should_flush)

    # A trial on zeros reports a wrong format spec now, with the source line.
    call_at_compile_time(write_text, np.zeros(len(encoder.words), np.uint32), io.StringIO())
    translator.print_log.emit_record(encoder.words, write_text)


class _PayloadEncoder:
    """Collects the `words` of the run-time numbers in one call, emitting into `translator`."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self.words: list[Value] = []

    def encode_operand(self, operand: Any) -> Decoder:
        """Append the words of `operand`, and return the decoder of what CPython would hold."""
        match operand:
            case Value():
                return self._encode_value(operand)
            case PythonInt() | PythonFloat():
                decode_number = self.encode_operand(operand.value)
                python_type = int if isinstance(operand, PythonInt) else float
                return lambda payload: python_type(decode_number(payload))
            case DeferredString():
                decode_operands = self.encode_operand(operand.operands)
                render = operand.render
                return lambda payload: render(*decode_operands(payload))
            case tuple() if type(operand) is tuple or is_dynamic(operand):
                decoders = list(map(self.encode_operand, tuple.__iter__(operand)))
                class_ = type(operand)
                return lambda payload: tuple.__new__(class_, [item(payload) for item in decoders])
            case Array():
                return self._encode_array(operand)
            case KernelType():
                return lambda _: np.dtype(operand.type.dtype)
            case RuntimeSequence() | Closure() | Method() | Record():
                fix = "print numbers, strings and tuples of them"
                raise BuildError(f"{describe_type(operand)} cannot be printed", fix)
        return lambda _: operand

    def _encode_array(self, array: Array) -> Decoder:
        shape = [length for length in array.shape if isinstance(length, int)]
        if len(shape) < array.ndim:
            cause = f"{array.name} cannot be printed, because its shape is not a constant"
            raise BuildError(cause, _PRINT_ELEMENTS_FIX)
        self._check_capacity(math.prod(shape))
        load_item = self._translator.sequences.load_item
        decode_items = self.encode_operand(tuple(load_item(array, k) for k in range(shape[0])))
        return lambda payload: np.array(decode_items(payload))

    def _encode_value(self, value: Value) -> Decoder:
        type_ = value.type
        dtype = np.dtype(type_.dtype)
        if type_ is BOOL or dtype.itemsize < 4:  # widening is exact
            value = value.cast(F32 if type_ in FLOATS else I32)
        stored_dtype = value.type.dtype
        if type_.lanes == 1 and value.type is not U32:
            value = value.bitcast(VEC2U32 if dtype.itemsize == 8 else U32)
        words = [value] if value.type is U32 else value.lanes
        self._check_capacity(len(words))
        columns = slice(len(self.words), len(self.words) + len(words))
        self.words += words

        def decode_value(payload: Words) -> Any:
            lanes = payload[columns].view(stored_dtype).astype(dtype)
            return lanes if type_.lanes > 1 else bool(lanes[0]) if type_ is BOOL else lanes[0]

        return decode_value

    def _check_capacity(self, word_count: int) -> None:
        if len(self.words) + word_count > _MAX_PAYLOAD_WORDS:
            cause = f"one call of print takes at most {4 * _MAX_PAYLOAD_WORDS:,} bytes of numbers"
            raise BuildError(cause, _PRINT_ELEMENTS_FIX)
