"""Exact floats: beside PyTorch in memory-bound kernels, and beside fast floats in compute-bound."""

from functools import partial

import numpy as np

import vyre
from suite.baselines.libraries import TORCH
from suite.benchmark import check_equal
from suite.scenario import register_scenario
from suite.timing import measure_seconds
from vyre_conform import reference
from vyre_spec import BF16, F16, F32, F64, Builder

_WORKGROUP_SIZE = 256


def _build_program(emit_body, floats, type_=F32):
    """Return a program that stores `emit_body(builder, x[i], y[i])` in `out[i]`.

    Its buffers have elements of `type_`, and `floats` is "exact" or "fast".
    """
    b = Builder(workgroup_size=_WORKGROUP_SIZE, floats=floats)
    i = b.invocation_id()
    x = b.read_only("x", type_)[i]
    y = b.read_only("y", type_)[i]
    b.read_write("out", type_)[i] = emit_body(b, x, y)
    return b.build()


def _bind_program(context, program, x, y):
    """Return a function that runs `program` on `context.backend`, on resident `x` and `y`."""
    inputs = {"x": context.make_resident(x), "y": context.make_resident(y)}
    launch = {"sizes": {"out": len(x)}, "workgroups": len(x) // _WORKGROUP_SIZE}
    return lambda: vyre.run(program, inputs, backend=context.backend, **launch)["out"]


def _get_element_count(context, max_count):
    """Return at most `max_count` elements, in whole workgroups, within `context.max_size` bytes.

    The minimum is one workgroup. `--sizes` sets `context.max_size`.
    """
    return max(min(context.max_size // 4, max_count) // _WORKGROUP_SIZE, 1) * _WORKGROUP_SIZE


@register_scenario("floats.saxpy")
def measure_saxpy(context):
    count = _get_element_count(context, 64 << 20)
    for type_ in (F32, F64, F16, BF16):
        x, y = context.rng.standard_normal((2, count), np.float32).astype(type_.dtype)
        program = _build_program(lambda _, x, y: 2.7 * x + y, "exact", type_)
        run = _bind_program(context, program, x, y)
        expected = x.dtype.type(2.7) * x + y
        check_equal(run(), expected)
        baselines = {}
        with context.skip_if_missing():
            torch = TORCH.import_module()
            tensor_x = TORCH.upload(x)
            out = torch.empty_like(tensor_x)
            run_baseline = partial(torch.add, TORCH.upload(y), tensor_x, alpha=2.7, out=out)
            # PyTorch rounds once, so it can differ by a few ULP of bf16.
            actual = TORCH.download(run_baseline()[:4096])
            np.testing.assert_allclose(actual, expected[:4096].astype(float), rtol=0.05, atol=0.1)
            baselines["torch"] = measure_seconds(run_baseline, TORCH.synchronize)
        context.add_row(f"{count:,} {type_}", context.measure_resident(run), baselines)


def emit_multiply_add(b, x, y):
    total = b.var(y)
    with b.loop(4096):
        total.set(total * x + y)
    return total


def emit_polynomial(b, x, y):
    total = b.var(0.0)
    with b.loop(128):
        point = x + total * 2.0**-12
        value = y
        for power in range(16):
            value = value * point + 1 / (power + 2)
        total += value
    return total


def emit_mandelbrot(b, x, y):
    real = b.var(0.0)
    imaginary = b.var(0.0)
    with b.loop(1024):
        square = real * real - imaginary * imaginary + x * 0.25
        imaginary.set(2.0 * real * imaginary + y * 0.25)
        real.set(square)
    return real + imaginary


def emit_gravity(b, x, y):
    force = b.var(0.0)
    position = b.var(0.0)
    with b.loop(256):
        position += 0.01
        squared = (x - position) * (x - position) + y * y + 0.1
        force += (x - position) / (squared * b.apply("sqrt", squared))
    return force


def emit_waves(b, x, y):
    total = b.var(y)
    with b.loop(64):
        total.set(b.apply("sin", total) + b.apply("exp", x * total * 0.1))
    return total


@register_scenario("floats.exact_cost")
def measure_exact_cost(context):
    """Add rows to `context` that time compute-bound kernels with exact and with fast floats."""
    count = _get_element_count(context, 4 << 20)
    for emit_body in (
        emit_multiply_add,
        emit_polynomial,
        emit_mandelbrot,
        emit_gravity,
        emit_waves,
    ):
        x, y = context.rng.uniform(-0.9, 0.9, (2, count)).astype(np.float32)
        program = _build_program(emit_body, "exact")
        run_exact = _bind_program(context, program, x, y)
        run_fast = _bind_program(context, _build_program(emit_body, "fast"), x, y)
        first = slice(_WORKGROUP_SIZE)
        inputs = {"x": x[first], "y": y[first]}
        expected = reference.run(program, inputs, sizes={"out": first.stop}, workgroups=1)["out"]
        check_equal(np.asarray(run_exact())[first], expected)
        np.testing.assert_allclose(np.asarray(run_fast())[first], expected, rtol=1e-2, atol=1e-2)
        label = emit_body.__name__.removeprefix("emit_")
        baselines = {"fast floats": context.measure_resident(run_fast)}
        context.add_row(label, context.measure_resident(run_exact), baselines)
