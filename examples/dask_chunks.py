"""Spreads chunks of rows over Dask workers, with the same bits for one worker and for two.

It needs the `cluster` extra. The cluster listens on the loopback interface only.
"""

import numpy as np
from distributed import Client

import vyre
import vyre.array_api as xp
from vyre import DeviceArray

CHUNKS_PER_WORKER = 4


@vyre.jit
def compute_entropies(logits: DeviceArray) -> DeviceArray:
    """Return the entropy of the softmax of each row of `logits`."""
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    log_probabilities = shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
    return -xp.sum(xp.exp(log_probabilities) * log_probabilities, axis=1)


def compute_on_workers(client: Client, logits: DeviceArray, workers: list[str]) -> DeviceArray:
    """Return the entropies of `logits`, from chunks that `client` assigns to `workers` in turn."""
    chunk_length = len(logits) // (CHUNKS_PER_WORKER * len(workers))
    chunks = [logits[start : start + chunk_length] for start in range(0, len(logits), chunk_length)]
    futures = [
        client.submit(compute_entropies, chunk, workers=workers[index % len(workers)], pure=False)
        for index, chunk in enumerate(chunks)
    ]
    return xp.concat(client.gather(futures))


if __name__ == "__main__":  # each worker process imports this file
    logits = xp.asarray(np.random.default_rng(1).standard_normal((512, 300), np.float32))
    expected = compute_entropies(logits)
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        workers = list(client.nthreads())
        for worker_count in (1, 2):
            entropies = compute_on_workers(client, logits, workers[:worker_count])
            assert entropies.numpy().tobytes() == expected.numpy().tobytes()
    print(f"mean entropy {float(xp.mean(expected))}, with the same bits for one worker and for two")
