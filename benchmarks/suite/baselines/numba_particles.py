"""The step of `examples/lennard_jones.py` in Numba, with the same arithmetic in the same order."""

import numpy as np
from numba import prange
from numpy import float32 as f32

from suite.baselines.numba_loops import compile_parallel


@compile_parallel
def advance_time(position, velocity, force, potential, width, side, dt, cutoff, energy_at_cutoff):
    """Advance the particles by `dt`, in a box of `width` that has `side` cells on each axis."""
    count = len(position)
    half_step = dt / f32(2)
    scale = f32(side) / width
    cells = np.empty(count, np.int32)
    for i in prange(count):
        cell = 0
        for axis in range(3):
            velocity[i, axis] += force[i, axis] * half_step
            x = position[i, axis] + velocity[i, axis] * dt
            x -= width * np.floor(x / width)
            position[i, axis] = x
            cell = cell * side + min(int(x * scale), side - 1)
        cells[i] = cell

    start = np.zeros(side**3 + 2, np.uint32)  # a counting sort
    for i in range(count):
        start[cells[i] + 2] += 1
    for index in range(1, len(start)):
        start[index] += start[index - 1]
    order = np.empty(count, np.uint32)
    xs = np.empty(count, f32)
    ys = np.empty(count, f32)
    zs = np.empty(count, f32)
    for i in range(count):
        slot = start[cells[i] + 1]
        start[cells[i] + 1] += 1
        order[slot] = i
        xs[slot], ys[slot], zs[slot] = position[i, 0], position[i, 1], position[i, 2]

    for k in prange(count):
        particle = order[k]
        home = cells[particle]
        home_x, home_y, home_z = home // (side * side), home // side % side, home % side
        fx = fy = fz = energy = f32(0)
        for a in range(home_x - 1, home_x + 2):
            image_x = int(a >= side) - int(a < 0)
            center_x = xs[k] - f32(image_x) * width
            for b in range(home_y - 1, home_y + 2):
                image_y = int(b >= side) - int(b < 0)
                center_y = ys[k] - f32(image_y) * width
                row = ((a - image_x * side) * side + b - image_y * side) * side
                for c in range(home_z - 1, home_z + 2):
                    image_z = int(c >= side) - int(c < 0)
                    center_z = zs[k] - f32(image_z) * width
                    neighbor = row + c - image_z * side
                    for j in range(start[neighbor], start[neighbor + 1]):
                        dx, dy, dz = center_x - xs[j], center_y - ys[j], center_z - zs[j]
                        square = dx * dx + dy * dy + dz * dz
                        if square < cutoff * cutoff and square > 0:
                            inverse = f32(1) / square
                            attraction = inverse * inverse * inverse
                            factor = f32(48) * inverse * attraction * (attraction - f32(0.5))
                            fx += dx * factor
                            fy += dy * factor
                            fz += dz * factor
                            energy += f32(4) * attraction * (attraction - f32(1)) - energy_at_cutoff
        force[particle, 0], force[particle, 1], force[particle, 2] = fx, fy, fz
        potential[particle] = energy / f32(2)
        for axis in range(3):
            velocity[particle, axis] += force[particle, axis] * half_step
