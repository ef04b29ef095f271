"""A missing barrier may go unnoticed on a GPU. The reference reports both racing lines."""

import numpy as np

import vyre


@vyre.kernel(workgroup_size=64)
def reverse(data: vyre.InOut[vyre.u32], use_barrier: vyre.Const[bool]) -> None:
    tile = vyre.shared(vyre.u32, 64)
    i = vyre.local_id()
    tile[i] = data[i]
    if use_barrier:
        vyre.barrier()
    data[i] = tile[63 - i]


data = np.arange(64, dtype=np.uint32)
try:
    reverse[64](data, use_barrier=False, backend="reference")
except vyre.VyreError as error:
    print(error)
else:
    raise SystemExit("the reference did not report the race with use_barrier=False")

reverse[64](data, use_barrier=True, backend="reference")
assert data.tolist() == list(range(63, -1, -1))
print("with the barrier there is no race")
