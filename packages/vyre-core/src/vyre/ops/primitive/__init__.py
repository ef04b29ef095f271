"""Scalar ops: elementwise over arrays, and callable in kernels."""

from vyre.ops.primitive import bitwise, compare, float, math

__all__ = ["bitwise", "compare", "float", "math"]
