"""Runs any `Hash` on one message or a batch, from a plan or from the host."""

import numpy as np

from vyre.ops.hash.blocks import Hash
from vyre.ops.hash.serial import hash_serially
from vyre.ops.hash.tree import TreeHash, hash_by_tree
from vyre.ops.kit.arguments import Batch, Data, Result, Where, to_python_scalar
from vyre.ops.kit.batch_arguments import parse_batch_arguments
from vyre.ops.kit.items import normalize_offsets
from vyre.ops.kit.mapping import Operands
from vyre.ops.kit.rows import get_row_chunk, iter_row_chunks
from vyre.plans import Array, empty, let, plan

type Messages = Data | Batch
type Number = int | Result
type Digest = bytes | Result


def hash_items(
    algorithm: Hash, data: Array, offsets: Array, parameters: Operands | None = None
) -> Array:
    """Return the concatenated hashes of the items of `data`. `offsets` must already be valid.

    `parameters` are the run-time scalars of `algorithm`, or None for its defaults.
    """
    count = let(offsets.length - 1)
    parameters = algorithm.default_parameters if parameters is None else parameters
    out = empty(algorithm.result_type, count * algorithm.result_size)
    for chunk in iter_row_chunks(count, algorithm.result_size * algorithm.result_type.stride):
        offset_chunks = chunk.of(offsets), chunk.next.of(offsets)
        chunk_out = get_row_chunk(chunk, out, algorithm.result_size)
        if isinstance(algorithm, TreeHash):
            hash_by_tree(algorithm, data, offset_chunks, chunk.count, chunk_out, parameters)
        else:
            hash_serially(algorithm, data, offset_chunks, chunk.count, chunk_out, parameters)
    return out


def compute_hash_value(
    algorithm: Hash, data: Messages, *parameters: np.generic, backend: Where
) -> Number:
    call = parse_batch_arguments(data=data)
    results = _hash_messages(algorithm, *call.arguments[0], parameters, backend=backend)
    return results if call.is_batch else to_python_scalar(results)


def compute_digest(algorithm: Hash, data: Messages, *, backend: Where) -> Digest:
    call = parse_batch_arguments(data=data)
    return call.format_digests(
        _hash_messages(algorithm, *call.arguments[0], None, backend=backend), algorithm.result_size
    )


@plan
def _hash_messages(
    algorithm: Hash, data: Array, offsets: Array | None, parameters: Operands | None
) -> Array:
    return hash_items(algorithm, data, normalize_offsets(data, offsets), parameters)
