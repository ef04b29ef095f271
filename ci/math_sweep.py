"""Runs a unary math operator on a range of f32 bit patterns, and finds its worst results.

The oracle is an f64 function of another library: CUDA's through CuPy on the `cuda` backend, and
else NumPy's or SciPy's. Its own error is about 2^-29 ULP of f32. A kernel makes the comparison.
"""

import math
import zlib

import numpy as np
from math_oracles import Result

import vyre
from vyre import Const, In, InOut, Out, f32, f64, u32, u64
from vyre_spec import F32, F64
from vyre_spec.types import FORMATS

INVOCATION_COUNT = 1 << 18
CUDA_CHUNK_SIZE = 1 << 26
HOST_CHUNK_SIZE = 1 << 19
RESULT_COUNT = 256
FORMAT = FORMATS[F32]
EXPONENT_MASK = FORMATS[F64].infinity
OVERFLOW_LIMIT = 2.0 ** (FORMAT.bias + 1)


@vyre.function
def get_operand(index: u32, stride: u32) -> f32:
    return vyre.bitcast(index * stride, f32)


@vyre.function
def measure_error(actual: f32, expected: f64) -> f32:
    """Return the error of `actual` from `expected`, as `math_oracles.measure_errors` has it."""
    difference = vyre.bitcast(actual, u32) ^ vyre.bitcast(f32(expected), u32)
    is_ordinary = 0 < abs(expected) < OVERFLOW_LIMIT and actual == actual
    if not is_ordinary or difference >= FORMAT.sign:
        return f32(0) if difference == 0 else f32(math.inf)
    distance = abs(min(max(f64(actual), -OVERFLOW_LIMIT), OVERFLOW_LIMIT) - expected)
    magnitude = max(abs(expected), 2.0 ** (1 - FORMAT.bias))
    binade = vyre.bitcast(vyre.bitcast(magnitude, u64) & EXPONENT_MASK, f64)
    return f32(distance / binade * 2.0**FORMAT.fraction_bits)


@vyre.kernel
def generate_operands(start: u32, stride: u32, operands: Out[f64]) -> None:
    i = u32(vyre.invocation_id())
    operands[i] = f64(get_operand(start + i, stride))


@vyre.kernel
def update_worst_results(
    function: Const, start: u32, stride: u32, expected: In[f64], worst: InOut[f32, 2]
) -> None:
    """Keep in each row of `worst` the highest error of `function`, its operand and its result."""
    row = vyre.invocation_id()
    for i in range(row, len(expected), INVOCATION_COUNT):
        operand = get_operand(start + u32(i), stride)
        actual = function(operand)
        error = measure_error(actual, expected[i])
        if error > worst[row, 0]:
            worst[row] = error, operand, actual


@vyre.kernel
def compute_digests(function: Const, stride: u32, round_count: u32, digests: Out[u32]) -> None:
    """Hash `round_count` results of `function` into each of `digests`."""
    row = u32(vyre.invocation_id())
    digest = u32(0)
    for k in range(round_count):
        actual = function(get_operand(u32(k) * INVOCATION_COUNT + row, stride))
        digest = ((digest << 5) | (digest >> 27)) * 0x9E3779B1 + vyre.bitcast(actual, u32)
    digests[row] = digest


def sweep_f32(op, stride, backend, use_oracle=True):
    """Run the unary `op` on every `stride`th f32 bit pattern.

    Return the worst results, if `use_oracle`, and a digest of all results.
    """
    function = getattr(vyre, op)
    round_count = math.ceil((1 << 32) / stride / INVOCATION_COUNT)
    digests = np.empty(INVOCATION_COUNT, np.uint32)
    compute_digests[INVOCATION_COUNT](function, stride, round_count, digests, backend=backend)
    if not use_oracle:
        return [], zlib.crc32(digests)
    array_module, oracle, chunk_size = (
        create_cuda_oracle(op) if backend == "cuda" else create_host_oracle(op)
    )
    pattern_count = math.ceil((1 << 32) / stride)
    values = array_module.empty(min(chunk_size, pattern_count), np.float64)
    worst = array_module.zeros((INVOCATION_COUNT, 3), np.float32)
    for start in range(0, pattern_count, chunk_size):
        generate_operands[len(values)](start, stride, values, backend=backend)
        with np.errstate(all="ignore"):
            oracle(values, values)
        update_worst_results[INVOCATION_COUNT](
            function, start, stride, values, worst, backend=backend
        )
    rows = worst[worst[:, 0].argsort()[-RESULT_COUNT:]].tolist()
    return [Result(error, (x,), actual) for error, x, actual in rows], zlib.crc32(digests)


def create_cuda_oracle(op):
    """Return an array module, a function of it that stores `op` of an array, and a chunk size."""
    import cupy

    oracle = cupy.ElementwiseKernel("float64 x", "float64 y", f"y = {op}(x)", f"oracle_{op}")
    return cupy, oracle, CUDA_CHUNK_SIZE


def create_host_oracle(op):
    """Return what `create_cuda_oracle` does, for the host."""
    from scipy import special

    return np, getattr(np, op, None) or getattr(special, op), HOST_CHUNK_SIZE
