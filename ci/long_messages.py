"""Checks every op of `hash` and `crypto` against its oracle on one long message.

The message is each op's data argument: the password of `pbkdf2` and `argon2id`, and the `info` of
`hkdf_expand`. `chacha20_block` takes no message, so it generates as many bytes. `pbkdf2` is also
checked with every digest, on a short password.
"""

import argparse
import re
import sys
import time

import numpy as np

from vyre.ops.hash.keyed import DIGESTS
from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec.ops import load_installed_ops

KEY = bytes(range(32))
NONCE = bytes(range(12))


def iter_calls(op_id, message):
    """Yield a label and the arguments for each call of `op_id` on `message`."""
    if op_id == "hash.pbkdf2":
        yield from ((f" over {name}", (name, KEY, NONCE, 600, 70)) for name in DIGESTS)
    if op_id == "crypto.chacha20_block":
        yield "", (KEY, 1, [k.to_bytes(12) for k in range(len(message) // 64)])
        return
    arguments = {
        "hash.hmac": (KEY, message),
        "hash.hkdf_extract": (KEY, message),
        "hash.hkdf_expand": (KEY, message),
        "hash.pbkdf2": ("sha256", message, NONCE, 1000),
        "hash.argon2id": (message, NONCE),
        "crypto.chacha20": (KEY, NONCE, message),
    }
    yield "", arguments.get(op_id, (message,))


def check_call(op, arguments):
    """Run `op` on `arguments`. Return the mismatch with its oracle or None, and the seconds."""
    expected = get_oracle(op.id).expected(*arguments)
    start = time.perf_counter()
    try:
        mismatch = disagreement(op.run(*arguments), expected)
    except Exception as error:
        mismatch = repr(error)
    return mismatch, time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex that selects ops by id")
    parser.add_argument("--size", type=int, default=(16 << 20) + 37, help="in bytes")
    options = parser.parse_args()
    message = np.random.default_rng(0).bytes(options.size)
    failures = []
    for op in load_installed_ops():
        if op.id.startswith(("hash.", "crypto.")) and re.search(options.pattern, op.id):
            for label, arguments in iter_calls(op.id, message):
                mismatch, seconds = check_call(op, arguments)
                print(
                    f"{op.id}{label}: {seconds:.2f} s",
                    f"FAILED: {mismatch}" * bool(mismatch),
                    flush=True,
                )
                failures.append(bool(mismatch))
    print(f"{len(failures)} calls, with compiling in their times; {sum(failures)} failed")
    sys.exit(any(failures) or not failures)
