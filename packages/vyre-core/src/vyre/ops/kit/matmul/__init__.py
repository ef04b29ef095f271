"""The batched matrix product. `summation` defines its order, which every schedule follows."""

from vyre.ops.kit.matmul.dispatch import StridedMatrices, launch_matmul

__all__ = ["StridedMatrices", "launch_matmul"]
