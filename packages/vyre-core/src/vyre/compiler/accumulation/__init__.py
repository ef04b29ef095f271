"""Lowers `accumulate` to integer atomics on scratch memory, and builds the kernels that finish it.

This module imports nothing, so that the runtime can import `layout` without the compiler.
"""
