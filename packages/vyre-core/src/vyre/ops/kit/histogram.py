"""Histograms, privatized in workgroup memory when the bins fit there."""

from typing import Any

import vyre
from vyre import Const, In, InOut, u32
from vyre.ops.kit.cpu_chunks import split_into_chunks, visit_chunk
from vyre.ops.kit.mapping import Function, Operands
from vyre.plans import Array, Size, get_schedule, pieces, unless, when, zeros
from vyre_spec import BYTES, U32

_WORKGROUP_SIZE = 256
_VECTORS_PER_INVOCATION = 16
_MAX_SHARED_BINS = 4096
_MAX_REPLICAS = 16
"""Adjacent invocations count in separate copies of the bins, which avoids most bank conflicts."""
_MAX_CPU_BINS = 1 << 16
_MIN_CHUNK_LENGTH = 1 << 18


def compute_histogram(
    get_bin: Function, a: Array, bin_count: Size | int, extra_args: Operands = ()
) -> Array:
    """Return the number of elements of `a` in each of `bin_count` bins, as u32.

    `get_bin(element, *extra_args)` returns a bin index, or `INVALID_INDEX` to skip the element.
    """
    out = zeros(U32, bin_count)
    if get_schedule() == "cpu":
        _count_in_chunks(get_bin, a, bin_count, extra_args, out)
        return out
    vector_length = 16 if a.element is BYTES else 4
    tile_size = _WORKGROUP_SIZE * _VECTORS_PER_INVOCATION * vector_length
    for chunk in pieces(a.length, [a], multiple=tile_size):
        launch = _count_bins[chunk.count.div_ceil(tile_size) * _WORKGROUP_SIZE]
        if isinstance(bin_count, int):
            launch(get_bin, vector_length, bin_count, chunk.of(a), extra_args, out)
            continue
        for _ in unless(bin_count - _MAX_SHARED_BINS):
            launch(get_bin, vector_length, _MAX_SHARED_BINS, chunk.of(a), extra_args, out)
        for _ in when(bin_count - _MAX_SHARED_BINS):
            launch(get_bin, vector_length, 0, chunk.of(a), extra_args, out)
    return out


def _count_in_chunks(
    get_bin: Function, a: Array, bin_count: Size | int, extra_args: Operands, out: Array
) -> None:
    """Add the histogram of `a` to `out` on a CPU, where each thread counts a chunk serially.

    `get_bin(element, *extra_args)` selects one of `bin_count` bins.
    """
    private_bin_count = (
        min(bin_count, _MAX_CPU_BINS) if isinstance(bin_count, int) else _MAX_CPU_BINS
    )
    chunks = split_into_chunks(a.length, _MIN_CHUNK_LENGTH)
    _count_chunk[chunks.count](
        get_bin, max(private_bin_count, 1), a, extra_args, out, chunks.length
    )


@vyre.kernel(workgroup_size=1, bounds="zero")
def _count_chunk(
    get_bin: Function,
    private_bin_count: Const[int],
    a: In,
    extra_args: tuple[In, ...],
    out: InOut[u32],
    chunk_length: u32,
) -> None:
    """Add the histogram of one chunk of `chunk_length` elements of `a` to `out`.

    `get_bin(element, *extra_args)` selects a bin. The first `private_bin_count` bins are counted in
    private memory, and added last.
    """
    bins = vyre.private(u32, private_bin_count)

    def count_rows(rows: Any) -> None:
        for element_bin in [get_bin(element, *extra_args) for (element,) in rows]:
            if element_bin < private_bin_count:
                bins[element_bin] += 1
            else:
                vyre.atomic_add(out, element_bin, 1)

    visit_chunk((a,), chunk_length, count_rows)
    for bin_index in range(min(len(out), private_bin_count)):
        if bins[bin_index]:
            vyre.atomic_add(out, bin_index, bins[bin_index])


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _count_bins(
    get_bin: Function,
    vector_length: Const[int],
    shared_bin_count: Const[int],
    a: In,
    extra_args: tuple[In, ...],
    out: InOut[u32],
) -> None:
    """Add the histogram of one tile of `a` to `out`, directly if `shared_bin_count` is 0.

    `get_bin` maps an element and `extra_args` to a bin. `a` is read in vectors of `vector_length`.
    """
    replica_count = min(_MAX_SHARED_BINS // (shared_bin_count or _MAX_SHARED_BINS), _MAX_REPLICAS)
    bins = vyre.shared(u32, shared_bin_count * replica_count) if shared_bin_count else out
    local_id = u32(vyre.local_id())

    def count_element(element: Any) -> None:
        bin_index = u32(get_bin(element, *extra_args))
        if replica_count > 1:
            bin_index = min(bin_index, shared_bin_count) * replica_count + local_id % replica_count
        vyre.atomic_add(bins, bin_index, 1)

    length = u32(len(a))
    first = u32(vyre.workgroup_id()) * (_VECTORS_PER_INVOCATION * _WORKGROUP_SIZE) + local_id
    for k in range(_VECTORS_PER_INVOCATION):
        vector_index = first + k * _WORKGROUP_SIZE
        if vector_index < length // vector_length:
            for element in vyre.load_run(a, vector_index, vector_length):
                count_element(element)
    tail_index = length - length % vector_length + vyre.invocation_id()
    if vyre.workgroup_id() == 0 and tail_index < length:
        count_element(a[tail_index])
    vyre.barrier(storage=False)
    for bin_index in range(vyre.local_id(), min(len(out), shared_bin_count), _WORKGROUP_SIZE):
        replicas = [(local_id // 2 + k) % replica_count for k in range(replica_count)]
        total = sum(bins[bin_index * replica_count + replica] for replica in replicas)
        if total:
            vyre.atomic_add(out, bin_index, total)
