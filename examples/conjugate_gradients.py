"""Solves Poisson's equation on a square grid by conjugate gradients, with no stored matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import vyre
import vyre.array_api as xp
from vyre import DeviceArray

SIZE = 64
TOLERANCE = 1e-10


class State(NamedTuple):
    solution: DeviceArray
    residual: DeviceArray
    direction: DeviceArray
    squared_norm: DeviceArray


def apply_laplacian(u: DeviceArray) -> DeviceArray:
    """Return the negative five-point Laplacian of `u`, which is zero outside the grid."""
    result = 4 * u
    result[1:, :] -= u[:-1, :]
    result[:-1, :] -= u[1:, :]
    result[:, 1:] -= u[:, :-1]
    result[:, :-1] -= u[:, 1:]
    return result


def advance_state(state: State) -> State:
    product = apply_laplacian(state.direction)
    step = state.squared_norm / xp.sum(state.direction * product)
    residual = state.residual - step * product
    squared_norm = xp.sum(residual * residual)
    direction = residual + squared_norm / state.squared_norm * state.direction
    return State(state.solution + step * state.direction, residual, direction, squared_norm)


def solve_poisson(source: DeviceArray, advance: Callable[[State], State]) -> DeviceArray:
    """Repeat `advance` until the residual's norm is at most `TOLERANCE` times that of `source`."""
    state = State(xp.zeros_like(source), source, source, xp.sum(source * source))
    threshold = TOLERANCE**2 * float(state.squared_norm)
    while float(state.squared_norm) > threshold:  # it depends on values, so it is not traced
        state = advance(state)
    return state.solution


expected = xp.asarray(np.random.default_rng(1).random((SIZE, SIZE)))
source = apply_laplacian(expected)
solution = solve_poisson(source, vyre.jit(advance_state))
error = float(xp.max(xp.abs(solution - expected)))
assert error < 1e-7
assert solution.numpy().tobytes() == solve_poisson(source, advance_state).numpy().tobytes()
print(f"largest error {error:.3e}, with the same bits fused and unfused")
