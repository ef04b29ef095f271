"""A kernel for Numba's CUDA simulator. Import this before anything else imports Numba."""

import os

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

from numba import cuda


@cuda.jit
def xor(a, b, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a[i] ^ b[i]
