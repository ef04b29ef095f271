"""A Lennard-Jones fluid with cell lists, whose final state has the same hash on every device.

Usage: python lennard_jones.py [PARTICLES_PER_SIDE [STEPS]]

The dynamics are chaotic, so one differing bit in any step would change the hash.
"""

import hashlib
import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre import In, InOut, Out, f32, i32, u32, vec3

CUTOFF = 2.5
SPACING = 1.1
TIME_STEP = 0.004
ENERGY_AT_CUTOFF = 4 * (CUTOFF**-12 - CUTOFF**-6)
ivec3 = vyre.Vector[3, i32]
NEIGHBOR_OFFSETS = tuple(map(ivec3, itertools.product((-1, 0, 1), repeat=3)))


class Box(NamedTuple):
    """A periodic cube, divided into cells that are at least as wide as the cutoff."""

    width: f32
    cells_per_side: i32

    def find_cell(self, position: vec3) -> Any:
        cell = ivec3(position * (f32(self.cells_per_side) / self.width))
        return np.minimum(cell, self.cells_per_side - 1)

    def get_cell_index(self, cell: Any) -> u32:
        return u32((cell.x * self.cells_per_side + cell.y) * self.cells_per_side + cell.z)


class Particles(NamedTuple):
    position: InOut[vec3]
    velocity: InOut[vec3]
    force: InOut[vec3]
    potential: InOut[f32]


class CellList(NamedTuple):
    """The positions in order of their cells, and the index at which each cell starts."""

    position: InOut[vec3]
    start: InOut[u32]


@vyre.kernel
def initialize_lattice(particles: Particles, side: int, seed: int) -> None:
    i = vyre.invocation_id()
    rng = vyre.random.default_rng(seed, stream=i)
    particles.position[i] = (vec3(i // side**2, i // side % side, i % side) + 0.5) * SPACING
    particles.velocity[i] = (vec3(rng.random(f32), rng.random(f32), rng.random(f32)) - 0.5) * 4


@vyre.kernel
def move_particles(particles: Particles, box: Box, dt: f32, cells: Out[u32]) -> None:
    """Apply the first half of a velocity Verlet step, and find each particle's cell."""
    i = vyre.invocation_id()
    particles.velocity[i] += particles.force[i] * (dt / 2)
    position = particles.position[i] + particles.velocity[i] * dt
    position -= box.width * np.floor(position / box.width)
    particles.position[i] = position
    cells[i] = box.get_cell_index(box.find_cell(position))


@vyre.kernel
def build_cell_list(position: In[vec3], cells: In[u32], order: In[u32], out: CellList) -> None:
    """Fill `out` from `order`, the indices that sort `cells`. It runs one extra invocation."""
    k = vyre.invocation_id()
    previous_cell = int(cells[order[k - 1]]) if k > 0 else -1
    cell = len(out.start) - 1
    if k < len(order):
        cell = int(cells[order[k]])
        out.position[k] = position[order[k]]
    out.start[previous_cell + 1 : cell + 1] = k


@vyre.kernel
def gather_forces(
    particles: Particles, box: Box, dt: f32, order: In[u32], cell_list: CellList
) -> None:
    """Sum the forces on one particle in a fixed order, and finish its velocity Verlet step."""
    k = vyre.invocation_id()
    position = cell_list.position[k]
    home = box.find_cell(position)
    force = vec3()
    potential = f32(0)
    for n in range(len(NEIGHBOR_OFFSETS)):
        neighbor = home + NEIGHBOR_OFFSETS[n]
        image = ivec3([(c >= box.cells_per_side) - (c < 0) for c in neighbor])
        cell = box.get_cell_index(neighbor - image * box.cells_per_side)
        center = position - vec3(image) * box.width
        for other in cell_list.position[cell_list.start[cell] : cell_list.start[cell + 1]]:
            d = center - other
            square = vyre.dot(d, d)
            if square < CUTOFF**2 and square > 0:
                inverse_square = 1 / square
                attraction = inverse_square * inverse_square * inverse_square
                force += d * (48 * inverse_square * attraction * (attraction - 0.5))
                potential += 4 * attraction * (attraction - 1) - ENERGY_AT_CUTOFF
    i = order[k]
    particles.force[i] = force
    particles.potential[i] = potential / 2
    particles.velocity[i] += force * (dt / 2)


class Simulation:
    """`side` cubed particles, which start on a cubic lattice with random velocities."""

    def __init__(self, side: int, seed: int = 0) -> None:
        self.count = side**3
        self.box = Box(side * SPACING, int(side * SPACING / CUTOFF))
        if self.box.cells_per_side < 3:
            raise ValueError(f"side is {side}, but three cells need at least 7 particles a side")
        position, velocity, force, sorted_position = (
            vyre.zeros((self.count, 3), dtype=f32) for _ in range(4)
        )
        self.particles = Particles(position, velocity, force, vyre.zeros(self.count, dtype=f32))
        self.cells = vyre.zeros(self.count, dtype=u32)
        starts = vyre.zeros(self.box.cells_per_side**3 + 1, dtype=u32)
        self.cell_list = CellList(sorted_position, starts)
        initialize_lattice[self.count](self.particles, side, seed)
        self.advance_time(0.0)

    def advance_time(self, dt: float = TIME_STEP) -> None:
        move_particles[self.count](self.particles, self.box, dt, self.cells)
        order = vyre.ops.sort.argsort(self.cells)  # stable, so each cell has one order
        build_cell_list[self.count + 1](self.particles.position, self.cells, order, self.cell_list)
        gather_forces[self.count](self.particles, self.box, dt, order, self.cell_list)

    def compute_energy(self) -> float:
        """Return the total energy per particle."""
        kinetic = np.square(self.particles.velocity.numpy(), dtype=float).sum() / 2
        return float(kinetic + self.particles.potential.numpy().sum(dtype=float)) / self.count

    def hash_state(self) -> str:
        arrays = self.particles.position, self.particles.velocity
        return hashlib.sha256(b"".join(array.numpy().tobytes() for array in arrays)).hexdigest()


if __name__ == "__main__":
    simulation = Simulation(int(sys.argv[1]) if sys.argv[1:] else 16)
    step_count = int(sys.argv[2]) if sys.argv[2:] else 1000
    initial_energy = simulation.compute_energy()
    for _ in range(step_count):
        simulation.advance_time()
    final_energy = simulation.compute_energy()
    assert abs(final_energy - initial_energy) < 0.01
    print(f"{simulation.count:,} particles, {step_count:,} steps")
    print(f"energy per particle: {initial_energy:.4f} at the start, {final_energy:.4f} at the end")
    print(f"state hash: {simulation.hash_state()}")
