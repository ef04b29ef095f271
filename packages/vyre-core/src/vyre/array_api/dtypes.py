"""The data types, and the functions that describe and promote them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from vyre.array import DeviceArray
from vyre.array.dtypes import parse_dtype
from vyre.array.errors import ArrayValueError
from vyre.fusion.graph import DType, Parameter

BOOL = np.dtype(np.bool_)
int8, int16, int32, int64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
bfloat16 = np.dtype(ml_dtypes.bfloat16)

SIGNED_DTYPES = int8, int16, int32, int64
UNSIGNED_DTYPES = uint8, uint16, uint32, uint64
FLOAT_DTYPES = float16, bfloat16, float32, float64
KINDS: dict[str, tuple[DType, ...]] = {
    "bool": (BOOL,),
    "signed integer": SIGNED_DTYPES,
    "unsigned integer": UNSIGNED_DTYPES,
    "integral": SIGNED_DTYPES + UNSIGNED_DTYPES,
    "real floating": FLOAT_DTYPES,
    "complex floating": (),
    "numeric": SIGNED_DTYPES + UNSIGNED_DTYPES + FLOAT_DTYPES,
}
_WEAK_DEFAULTS = {bool: BOOL, int: int64, float: float64}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def get_accumulator_dtype(dtype: DType) -> DType:
    """Return the dtype in which sums and products of `dtype` are computed."""
    return float32 if dtype in (float16, bfloat16) else dtype


def get_operand_type(operand: Any) -> Any:
    """Return the dtype of `operand`, or its class if it is a Python number, which is weak."""
    type_ = operand.python_type if type(operand) is Parameter else type(operand)
    if type_ in _WEAK_DEFAULTS:
        return type_
    if isinstance(operand, DeviceArray):
        return operand.dtype
    return parse_dtype(type_ if issubclass(type_, np.generic | complex) else operand)


def promote_types(types: Iterable[Any]) -> DType:
    """Return the dtype to which NumPy promotes the dtypes and weak classes `types`."""
    types = list(types)
    dtypes = {type_ for type_ in types if isinstance(type_, np.dtype)}
    if bfloat16 in dtypes:  # NumPy has no rule for most of its pairs
        is_exact = all(dtype == bfloat16 or dtype.itemsize == 1 for dtype in dtypes)
        return bfloat16 if is_exact else np.result_type(float32, *dtypes - {bfloat16})
    return parse_dtype(np.result_type(*dtypes, *[x() for x in types if isinstance(x, type)]))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype to which `arrays_and_dtypes`, which may be Python numbers, are promoted."""
    types = list(map(get_operand_type, arrays_and_dtypes))
    if not any(isinstance(type_, np.dtype) for type_ in types):
        raise ArrayValueError("result_type got no array or dtype", "pass at least one")
    return promote_types(types)


def can_cast(from_: Any, to: Any, /) -> bool:
    """Return whether `result_type` of the array or dtype `from_` and the dtype `to` is `to`."""
    target = parse_dtype(to)
    return promote_types([_get_dtype(from_), target]) == target


def finfo(type: Any, /) -> FloatInfo:
    """Return the limits of the float dtype `type`, or of an array's."""
    dtype = _require_kind(type, "real floating", "finfo")
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    values = limits.eps, limits.max, limits.min, limits.smallest_normal
    eps, highest, lowest, smallest_normal = map(float, values)
    return FloatInfo(limits.bits, eps, highest, lowest, smallest_normal, dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """Return the limits of the integer dtype `type`, or of an array's."""
    dtype = _require_kind(type, "integral", "iinfo")
    limits = np.iinfo(dtype)
    return IntegerInfo(limits.bits, limits.max, limits.min, dtype)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Return whether `dtype` is `kind`: a dtype, a name such as "integral", or a tuple of them."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, item) for item in kind)
    if not isinstance(kind, str):
        return parse_dtype(dtype) == parse_dtype(kind)
    if kind not in KINDS:
        raise ArrayValueError(f"kind is {kind!r:.40}", f"use one of {', '.join(map(repr, KINDS))}")
    return parse_dtype(dtype) in KINDS[kind]


def _get_dtype(value: Any) -> DType:
    return value.dtype if isinstance(value, DeviceArray) else parse_dtype(value)


def _require_kind(value: Any, kind: str, function_name: str) -> DType:
    dtype = _get_dtype(value)
    if dtype not in KINDS[kind]:
        raise ArrayValueError(f"{function_name} cannot describe {dtype}", f"pass a {kind} dtype")
    return dtype
