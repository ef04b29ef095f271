"""A kernel of `exp`, `sin`, `log` and `cos`, beside those of CUDA C and of Numba.

Each has its own math library, so the results agree only within a tolerance.
"""

from functools import partial

import numpy as np

import vyre
from suite.baselines.cuda_library import BoundCudaCall, load_cuda_library
from suite.baselines.libraries import CUPY
from suite.common_kernels import evaluate_wave_packet
from suite.scenario import register_scenario
from suite.timing import measure_interleaved, measure_seconds, warm_up

_LABEL = "exp(-x*x) * sin(3*x) + log(1 + x*x) * cos(x), f32"
_TOLERANCE = 4e-6


def _create_values(context):
    """Return 64 Mi normally distributed values, or as many as `context` allows."""
    return context.rng.standard_normal(min(256 << 20, context.max_size) // 4, np.float32)


@register_scenario("cuda.math")
def measure_math_beside_cuda_c(context):
    launch_baseline = load_cuda_library("cuda_kernels")["launch_evaluate_wave_packet"]
    values = _create_values(context)
    arrays = values, np.zeros_like(values)
    resident = list(map(context.make_resident, arrays))
    uploaded = list(map(CUPY.upload, arrays))
    run_vyre = partial(evaluate_wave_packet[len(values)], *resident, backend=context.backend)
    run_cuda_c = BoundCudaCall(launch_baseline, *uploaded, len(values))
    run_vyre()
    run_cuda_c()
    assert abs(np.asarray(resident[1]) - CUPY.download(uploaded[1])).max() < _TOLERANCE
    seconds = measure_interleaved((run_vyre, vyre.synchronize), (run_cuda_c, CUPY.synchronize))
    context.add_row(_LABEL, seconds[0], {"CUDA C": seconds[1]})


@register_scenario("kernels.math")
def measure_math_beside_numba(context):
    from suite.baselines import numba_loops

    values = _create_values(context)
    actual, expected = np.zeros((2, len(values)), np.float32)
    seconds = []
    for call in (
        partial(evaluate_wave_packet[len(values)], values, actual, backend=context.backend),
        partial(numba_loops.evaluate_wave_packet, values, expected),
    ):
        call()
        warm_up(call, None)
        seconds.append(min(measure_seconds(call) for _ in range(3)))
    assert abs(actual - expected).max() < _TOLERANCE
    context.add_row(_LABEL, seconds[0], {"Numba": seconds[1]})
