"""Compiles a program to LLVM IR, as text. Nothing here imports LLVM.

`legalize` lowers a program to operations that LLVM defines for every operand. `emitter` then runs a
*gang* of invocations in the lanes of explicit vectors, as ISPC does, under an execution mask. A
gang of one lane is plain scalar code, which is also the form that a GPU's threads need.
`cpu_kernel` adds what is particular to a CPU: the loops over the grid, and barrier splitting.
`cuda_kernel` does so for an NVIDIA GPU: warp collectives, and aligned wide accesses.
"""
