"""The types that kernels are annotated with.

A type checker sees the scalar types as Python's `int` and `float`, so literals and arithmetic
type-check as they do in any other function.
"""

import builtins
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, TypeAliasType, TypeVar

import numpy as np

from vyre_spec import ArgumentError, Type
from vyre_spec.arguments import parse_argument
from vyre_spec.types import SCALARS


@dataclass(frozen=True)
class KernelType:
    """A type such as `vyre.f32`. Calling it casts in a kernel, and makes a NumPy scalar outside."""

    type: Type

    def __call__(self, value: Any) -> Any:
        if self.type.lanes > 1:
            cause = f"a {self.type} vector can be constructed only inside a kernel"
            raise ArgumentError(cause, "use a NumPy array")
        number = value.item() if isinstance(value, np.generic) else value
        return np.frombuffer(parse_argument("value", self.type, [number]).data, self.type.dtype)[0]

    def __repr__(self) -> str:
        return f"vyre.{self.type}"


@dataclass(frozen=True)
class ArrayAnnotation:
    """`In`, `Out` or `InOut`, optionally subscripted with an element type and a rank."""

    name: str
    writable: builtins.bool
    element: Any = None
    """The element type; `None` or a TypeVar if the argument determines it."""
    rank: Any = 1

    __iter__ = None  # or Python would iterate by subscripts forever

    def __getitem__(self, parameters: Any) -> "ArrayAnnotation":
        element, *rank = (
            parameters if isinstance(parameters, tuple) and parameters else (parameters, 1)
        )
        return replace(self, element=element, rank=rank[0] if len(rank) == 1 else rank)

    def __repr__(self) -> str:
        return f"vyre.{self.name}"


_T = TypeVar("_T")
COMPILE_TIME = "known at compile time"
Const = Annotated[_T, COMPILE_TIME]
"""Marks a compile-time constant parameter: a number, a type, a function, a range or a tuple."""

# `In[f32, 2]` is not a valid type expression. mypy accepts it on a name of type Any, and
# pyright on a class that defines `__class_getitem__`.
MYPY = False
if MYPY:
    In: Any
    Out: Any
    InOut: Any
elif TYPE_CHECKING:

    class In:
        shape: tuple[int, ...]
        size: int
        ndim: int
        dtype: Any

        def __class_getitem__(cls, parameters: object) -> Any: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...

    class InOut(In):
        def __setitem__(self, index: Any, value: Any) -> None: ...

    class Out(InOut): ...

else:
    In = ArrayAnnotation("In", writable=False)
    Out = ArrayAnnotation("Out", writable=True)
    InOut = ArrayAnnotation("InOut", writable=True)

if TYPE_CHECKING:
    u8 = int
    i8 = int
    u16 = int
    i16 = int
    u32 = int
    i32 = int
    u64 = int
    i64 = int
    f16 = float
    bf16 = float
    f32 = float
    f64 = float

    class vec2u32(Any):  # type: ignore[misc]  # noqa: N801
        def __init__(self, *lanes: Any) -> None: ...

    class vec4u32(vec2u32): ...  # noqa: N801

else:
    u8, i8, u16, i16 = map(KernelType, (Type.U8, Type.I8, Type.U16, Type.I16))
    u32, i32, u64, i64 = map(KernelType, (Type.U32, Type.I32, Type.U64, Type.I64))
    f16, bf16, f32, f64 = map(KernelType, (Type.F16, Type.BF16, Type.F32, Type.F64))
    vec2u32, vec4u32 = map(KernelType, (Type.VEC2U32, Type.VEC4U32))

_PYTHON_TYPES = {bool: Type.BOOL, int: Type.I32, float: Type.F32, bytes: Type.BYTES}
_BY_DTYPE = {np.dtype(type_.dtype): type_ for type_ in SCALARS}


def resolve_alias(annotation: Any) -> Any:
    """Return the value of `annotation` if a `type` statement defined it, or else itself."""
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    return annotation


def resolve_element_type(annotation: object) -> Type | None:
    """Return the IR type for `annotation`, a type of vyre, Python or NumPy; `None` if none."""
    annotation = resolve_alias(annotation)
    if isinstance(annotation, np.dtype):
        return _BY_DTYPE.get(annotation) or _BY_DTYPE.get(annotation.newbyteorder("="))
    if isinstance(annotation, KernelType | Type):
        return annotation.type if isinstance(annotation, KernelType) else annotation
    if not isinstance(annotation, type):
        return None
    if issubclass(annotation, np.generic):
        return next((type_ for dtype, type_ in _BY_DTYPE.items() if dtype.type is annotation), None)
    return _PYTHON_TYPES.get(annotation)
