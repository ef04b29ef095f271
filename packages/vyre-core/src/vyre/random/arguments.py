"""The checks of a draw's arguments that the host and kernels share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vyre.annotations import resolve_element_type
from vyre.random.distributions import Distribution
from vyre_spec import F64, I64, ArgumentError, Type
from vyre_spec.types import INTEGERS

EMPTY_RANGE = "integers needs low < high", "pass a range that is not empty; high is excluded"


def parse_dtype(dtype: Any, default: Type) -> Type | None:
    """Return the type for `dtype`, or None. As in NumPy, `float` is f64 and `int` is i64."""
    if dtype is None:
        return default
    if dtype is float or dtype is int:
        return F64 if dtype is float else I64
    if isinstance(dtype, str) and dtype in np.sctypeDict:
        dtype = np.dtype(dtype)
    return resolve_element_type(dtype)


def select_distribution(choices: Mapping[Type, Distribution], dtype: Any) -> Distribution:
    """Return the one of `choices` whose values have `dtype`, by default f64."""
    type_ = parse_dtype(dtype, F64)
    if type_ is None or type_ not in choices:
        actual = type_ or type(dtype).__name__
        raise ArgumentError(f"dtype is {actual}", "pass vyre.f32 or vyre.f64")
    return choices[type_]


def parse_integer_type(dtype: Any) -> Type:
    """Return the integer type for `dtype`, by default i64."""
    type_ = parse_dtype(dtype, I64)
    if type_ not in INTEGERS:
        actual = type_ or type(dtype).__name__
        raise ArgumentError(f"dtype is {actual}", "pass an integer type, such as vyre.i32")
    return type_
