"""Segmented reductions across block and chunk boundaries."""

from itertools import pairwise

import numpy as np
import pytest

from vyre.ops import reduce

LENGTHS = {
    "tiny": [0, 1, 2, 3],
    "about a block": [0, 1, 127, 128, 129],
    "full blocks": [0, 128, 256],
    "long": [1, 5000, 40_000],
}


@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_segmented_reduce_across_blocks_and_chunks(lengths, limit_bindings):
    limit_bindings(1 << 17)
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.choice(lengths, 30_000)])
    offsets = offsets[offsets < 100_000].astype(np.uint32)
    a = rng.integers(1 << 32, size=offsets[-1], dtype=np.uint32)
    ranges = list(pairwise(offsets.tolist()))
    assert reduce.sum(a, offsets).tolist() == [a[i:j].sum() for i, j in ranges]
    positions = [i + a[i:j].argmin() if i < j else -1 for i, j in ranges]
    assert reduce.argmin(a, offsets).tolist() == positions


def test_segmented_fold_combines_blocks_in_order():
    a = np.arange(1, 700, dtype=np.uint32)
    offsets = [0, 3, 128, 130, 130, 600, 699]
    for side, expected in ((0, [1, 4, 129, 0, 131, 601]), (1, [3, 128, 130, 0, 600, 699])):
        combine = (lambda x, y: x if x else y, lambda x, y: y if y else x)[side]
        assert reduce.fold(a, combine, 0, offsets).tolist() == expected
