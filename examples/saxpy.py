"""y = a * x + y, with the same bits as NumPy on any GPU."""

import numpy as np

import vyre


@vyre.kernel
def saxpy(a: vyre.f32, x: vyre.In[vyre.f32], y: vyre.InOut[vyre.f32]) -> None:
    i = vyre.invocation_id()
    y[i] = a * x[i] + y[i]


x, y = np.random.default_rng(0).standard_normal((2, 1_000_000), np.float32)
expected = np.float32(2.7) * x + y

saxpy[len(x)](2.7, x, y)

assert y.tobytes() == expected.tobytes()
print(f"{len(y):,} results, each equal to NumPy's bit for bit")
