"""A matrix product in tiles, which each workgroup stages in shared memory."""

import numpy as np

import vyre

TILE = 16


@vyre.kernel(workgroup_size=(TILE, TILE), bounds="zero")
def multiply_matrices(
    a: vyre.In[vyre.f32, 2], b: vyre.In[vyre.f32, 2], out: vyre.Out[vyre.f32, 2]
) -> None:
    a_tile = vyre.shared(vyre.f32, (TILE, TILE))
    b_tile = vyre.shared(vyre.f32, (TILE, TILE))
    x = vyre.local_id(0)
    y = vyre.local_id(1)
    column = vyre.invocation_id(0)
    row = vyre.invocation_id(1)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        # An out-of-bounds load returns zero, so the last tiles need no special case.
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        vyre.barrier()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        vyre.barrier()
    out[row, column] = total


rng = np.random.default_rng(0)
a = rng.standard_normal((100, 70), np.float32)
b = rng.standard_normal((70, 90), np.float32)
out = np.empty((100, 90), np.float32)

multiply_matrices[96, 112](a, b, out)  # columns and rows, rounded up to whole workgroups

expected = sum(np.outer(a[:, k], b[k]) for k in range(70))
assert np.array_equal(out, expected)
print(f"a {out.shape} product, equal to summing in the same order on the CPU")
