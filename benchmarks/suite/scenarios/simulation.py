"""The Lennard-Jones example beside Numba, and `vyre.random` beside NumPy."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np

import vyre
from suite.scenario import register_scenario
from suite.timing import measure_seconds, warm_up

_EXAMPLE = Path(__file__).parents[3] / "examples" / "lennard_jones.py"
_MELTING_STEPS = 100


@register_scenario("simulation.lennard_jones")
def measure_lennard_jones(context):
    """Time one step on the default device, after checking that Numba reaches the same state."""
    example = runpy.run_path(_EXAMPLE)
    for side in (16, 40) if context.max_size >= 256 << 20 else (8,):
        simulation = example["Simulation"](side)
        state = [array.numpy() for array in simulation.particles]
        for _ in range(_MELTING_STEPS):
            simulation.advance_time()
        baselines = {}
        with context.skip_if_missing():
            from suite.baselines import numba_particles

            constants = [example[name] for name in ("TIME_STEP", "CUTOFF", "ENERGY_AT_CUTOFF")]
            box = np.float32(simulation.box.width), simulation.box.cells_per_side
            run_numba = partial(numba_particles.advance_time, *state, *box, *np.float32(constants))
            for _ in range(_MELTING_STEPS):
                run_numba()
            for actual, expected in zip(simulation.particles, state, strict=True):
                assert actual.numpy().tobytes() == expected.tobytes(), "Numba's state differs"
            warm_up(run_numba, None)
            baselines["Numba"] = measure_seconds(run_numba)
        seconds = context.measure_resident(simulation.advance_time)
        context.add_row(f"a step of {simulation.count:,} particles", seconds, baselines)


@register_scenario("simulation.random")
def measure_random_fills(context):
    """Time filling an existing array, beside NumPy's fastest bit generator on one core."""
    count = min(context.max_size // 8, 1 << 24)
    rng = vyre.random.default_rng(0)
    numpy_rng = np.random.Generator(np.random.SFC64(0))
    for name in ("random", "standard_normal"):
        for dtype in (np.float32, np.float64):
            fill = partial(getattr(rng, name), out=vyre.zeros(count, dtype=dtype))
            fill_numpy = partial(getattr(numpy_rng, name), dtype=dtype, out=np.zeros(count, dtype))
            label = f"{name}, {count:,} of {np.dtype(dtype)}"
            baselines = {"NumPy": measure_seconds(fill_numpy)}
            context.add_row(label, context.measure_resident(fill), baselines)
    fill = partial(rng.integers, 1000, out=vyre.zeros(count, dtype=np.int32))
    baselines = {"NumPy": measure_seconds(partial(numpy_rng.integers, 0, 1000, count, np.int32))}
    context.add_row(f"integers, {count:,} of int32", context.measure_resident(fill), baselines)
