"""Small vectors and matrices, whose algebra is written once for the host and for kernels."""

from typing import TYPE_CHECKING, Any

from vyre.vectors.algebra import cross, determinant, dot, inverse, length, normalize, transpose

if TYPE_CHECKING:  # `Vector[3, f32]` is not a valid type expression
    Vector: Any
    Matrix: Any

    class _Untyped(Any):  # type: ignore[misc]
        def __init__(self, *components: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    vec2 = _Untyped
    vec3 = _Untyped
    vec4 = _Untyped
    mat22 = _Untyped
    mat33 = _Untyped
    mat44 = _Untyped
else:
    from vyre.vectors.aggregates import Matrix, Vector

    vec2, vec3, vec4 = (Vector[size, float] for size in (2, 3, 4))
    mat22, mat33, mat44 = (Matrix[size, size, float] for size in (2, 3, 4))

__all__ = [
    "Matrix",
    "Vector",
    "cross",
    "determinant",
    "dot",
    "inverse",
    "length",
    "mat22",
    "mat33",
    "mat44",
    "normalize",
    "transpose",
    "vec2",
    "vec3",
    "vec4",
]
