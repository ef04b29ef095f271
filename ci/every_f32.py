"""Checks that `sqrt` and `f16`, a round-trip cast, equal NumPy's on all 2^32 f32 values.

They run on the default device, which `VYRE_DEVICE` selects.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import vyre
from vyre.backends.registry import get_default_backend
from vyre_spec import F16, F32, U32, Builder

CHUNK_SIZE = 1 << 22
CANONICAL_NAN = 0x7FC00000
EXACT_OPS = {"sqrt": np.sqrt, "f16": lambda x: x.astype(np.float16).astype(np.float32)}


def check_chunk(op, program, first):
    """Run `program`, which applies `op`, on the chunk of bit patterns that starts at `first`.

    Return the count of wrong results.
    """
    run = vyre.run(
        program, {"first": first}, sizes={"out": CHUNK_SIZE}, workgroups=CHUNK_SIZE // 256
    )
    actual = run["out"]
    x = (np.arange(CHUNK_SIZE, dtype=np.uint32) + first).view(np.float32)
    with np.errstate(all="ignore"):
        expected = EXACT_OPS[op](x)
    bits = np.where(np.isnan(expected), CANONICAL_NAN, expected.view(np.uint32))
    return int((actual.view(np.uint32) != bits).sum())


def check_operator(op):
    """Print how many results of `op` on all f32 inputs are wrong, and return whether none is."""
    b = Builder(workgroup_size=256)
    i = b.invocation_id()
    x = (b.uniform("first", U32, 1)[0] + i).bitcast(F32)
    b.read_write("out", F32)[i] = x.cast(F16).cast(F32) if op == "f16" else b.apply(op, x)
    program = b.build()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        chunks = list(
            pool.map(lambda first: check_chunk(op, program, first), range(0, 1 << 32, CHUNK_SIZE))
        )
    wrong_count = sum(chunks)
    print(f"{op}: {len(chunks) * CHUNK_SIZE:,} inputs, {wrong_count} wrong", flush=True)
    return not wrong_count


if __name__ == "__main__":
    print(*get_default_backend().describe().values(), sep="; ")
    results = [check_operator(op) for op in sys.argv[1:] or EXACT_OPS]
    sys.exit(not all(results))
