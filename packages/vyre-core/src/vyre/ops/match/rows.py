"""Ops that filter and count rows of matches."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import vyre
from vyre import In, u32
from vyre.ops import data_movement
from vyre.ops.kit.arguments import (
    ArrayLike,
    Data,
    Result,
    Where,
    parse_bytes,
    parse_index_vector,
    parse_indices,
    parse_int,
)
from vyre.ops.kit.histogram import compute_histogram
from vyre.ops.kit.mapping import mapped, picked, to_index
from vyre.ops.match.family import family
from vyre.plans import Array, Size, let, plan
from vyre_spec import U32, ArgumentError


def _parse_rows(rows: ArrayLike, column_counts: tuple[int, ...], expected_layout: str) -> Result:
    parsed = parse_indices("rows", rows)
    if parsed.ndim != 2 or parsed.shape[1] not in column_counts:
        raise ArgumentError(f"rows has shape {parsed.shape}", f"pass {expected_layout}")
    return parsed


def _gather_column(rows: Array, column_count: Size, column: Size | int) -> Array:
    return picked(
        _get_element_index, rows, let(rows.length // column_count), given=(column_count, column)
    )


@vyre.function
def _get_element_index(row: u32, column_count: u32, column: u32) -> Any:
    return row * column_count + column, 0


@family.op()
def filter(rows: ArrayLike, classes: Data, keep: Iterable[int], *, backend: Where = None) -> Result:
    """Return the `rows` whose match starts on a byte whose class is in `keep`.

    `classes` is the result of `string.tokenize` for the text, which cannot be a batch.
    """
    rows = _parse_rows(rows, (2, 3), "rows of matches or of spans, of one text")
    is_kept = np.zeros(256, np.uint8)
    column_count = rows.shape[1]
    flat = rows.reshape((rows.size,))
    class_ids = keep if isinstance(keep, Iterable) else [keep]
    is_kept[[parse_int("a class to keep", class_id, maximum=255) for class_id in class_ids]] = 1
    mask = _build_keep_mask(
        flat, column_count, parse_bytes("classes", classes), is_kept, backend=backend
    )
    compacted = data_movement.compact(flat, mask, backend=backend)
    return compacted.reshape((len(compacted) // column_count, column_count))


@plan
def _build_keep_mask(rows: Array, column_count: Size, classes: Array, is_kept: Array) -> Array:
    starts = _gather_column(rows, column_count, column_count - 2)
    start_classes = picked(_get_start_index, classes, starts.length, (starts,), (classes.length,))
    row_mask = picked(
        lambda _, class_: (class_, 0), is_kept, start_classes.length, (start_classes,)
    )
    return picked(
        lambda index, column_count: (index // column_count, 0),
        row_mask,
        rows.length,
        given=(column_count,),
    )


@vyre.function
def _get_start_index(row: u32, start: Any, length: u32) -> Any:
    if to_index(start) >= length:
        vyre.trap("the start offset in this row is out of range for classes", row)
    return to_index(start), 0


@family.op()
def scatter(
    rows: ArrayLike, rule_of: ArrayLike, items: int | None = None, *, backend: Where = None
) -> Result:
    """Count the `rows` of each rule, as u32. `rule_of[pattern]` is the index of a pattern's rule.

    For the rows of a batch, `items` is the item count, and the result has one row per item.
    """
    expected_layout = "rows of pattern, start and end; or with `items`, the rows of a batch"
    rows = _parse_rows(rows, (3 if items is None else 4,), expected_layout)
    rule_indices = np.asarray(parse_index_vector("rule_of", rule_of))
    parse_int("the minimum of rule_of", int(rule_indices.min(initial=0)))
    rule_count = int(rule_indices.max()) + 1 if len(rule_indices) else 0
    shape = (rule_count,) if items is None else (parse_int("items", items), rule_count)
    parse_int("the number of counts", int(np.prod(shape, dtype=object)))
    sizes = rows.shape[1], 1 if items is None else items, rule_count
    flat = rows.reshape((rows.size,))
    table = rule_indices.astype(np.uint32)
    return _count_rows_by_rule(flat, table, *sizes, backend=backend).reshape(shape)


@plan
def _count_rows_by_rule(
    rows: Array, rule_of: Array, column_count: Size, item_count: Size, rule_count: Size
) -> Array:
    columns = (
        _gather_column(rows, column_count, 0),
        _gather_column(rows, column_count, column_count - 3),
    )
    bins = mapped(
        _get_bin_index,
        U32,
        columns[0].length,
        columns,
        (rule_of, column_count, item_count, rule_count),
    )
    return compute_histogram(lambda bin_: bin_, bins, let(item_count * rule_count))


@vyre.function
def _get_bin_index(
    row: u32,
    first_column: Any,
    pattern: Any,
    rule_of: In[u32],
    column_count: u32,
    item_count: u32,
    rule_count: u32,
) -> u32:
    item = vyre.select(column_count == 4, to_index(first_column), 0)
    if item >= item_count or to_index(pattern) >= len(rule_of):
        vyre.trap("the item index or pattern index in this row is out of range", row)
    return u32(item * rule_count + rule_of[to_index(pattern)])
