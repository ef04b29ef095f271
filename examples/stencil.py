"""Two chemicals react and diffuse (the Gray-Scott model). Writes the pattern as a PGM image."""

import sys
from pathlib import Path

import numpy as np

import vyre

SIZE = 160
STEPS = 3000
FEED = 0.046
KILL = 0.063


@vyre.function
def compute_laplacian(field: vyre.In[vyre.f32, 2], y: int, x: int) -> vyre.f32:
    """Return the Laplacian of `field` at (`y`, `x`), with periodic boundaries."""
    offsets = (0, 1), (1, 0), (0, -1), (-1, 0)
    neighbor_sum = sum(field[(y + dy) % SIZE, (x + dx) % SIZE] for dy, dx in offsets)
    return vyre.f32(neighbor_sum - 4 * field[y, x])


@vyre.kernel
def advance_step(
    u: vyre.In[vyre.f32, 2],
    v: vyre.In[vyre.f32, 2],
    next_u: vyre.Out[vyre.f32, 2],
    next_v: vyre.Out[vyre.f32, 2],
) -> None:
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    reaction = u[y, x] * v[y, x] ** 2
    next_u[y, x] = u[y, x] + 0.2 * compute_laplacian(u, y, x) - reaction + FEED * (1 - u[y, x])
    next_v[y, x] = v[y, x] + 0.1 * compute_laplacian(v, y, x) + reaction - (FEED + KILL) * v[y, x]


@vyre.elementwise
def to_grayscale(v: vyre.f32) -> vyre.u8:
    return 255 - vyre.u8(v * 640)


seeds = np.kron(np.random.default_rng(1).random((SIZE // 8, SIZE // 8)) < 0.06, np.ones((8, 8)))
initial = (1 - seeds / 2).astype(np.float32), (seeds / 4).astype(np.float32)
current, following = ([vyre.to_device(field) for field in initial] for _ in range(2))
for _ in range(STEPS):
    advance_step[SIZE, SIZE](*current, *following)
    current, following = following, current

pixels = to_grayscale(current[1]).numpy()
assert pixels.std() > 30
path = Path(sys.argv[1] if len(sys.argv) > 1 else "stencil.pgm")
path.write_bytes(f"P5 {SIZE} {SIZE} 255\n".encode() + pixels.tobytes())
print(f"wrote {path}")
