"""Reduces a trial that has one invocation per row to a few rows, keeping the edge values."""

import math
from dataclasses import replace

import numpy as np

from vyre_conform import reference
from vyre_conform.reference.values import Values, get_type, to_bits
from vyre_conform.strategies.values import get_edge_values
from vyre_conform.trial import Trial, ceil_div
from vyre_spec import Program, Type
from vyre_spec.program import iter_nodes
from vyre_spec.types import BYTES
from vyre_spec.walk import collect_expressions

_MAX_EDGE_COMBINATIONS = 256
_OTHER_ROW_COUNT = 16


def sample_rows(trial: Trial) -> Trial:
    """Return `trial` with only the rows that `select_rows` picks, if its rows are independent.

    Otherwise return `trial` itself.
    """
    row_count = _get_row_count(trial)
    columns = {name: array for name, array in trial.inputs.items() if len(array) == row_count}
    if not row_count or not columns:
        return trial
    rows = select_rows(list(columns.values()))
    expected = trial.with_expected_output().expected
    if len(rows) == row_count or not isinstance(expected, dict):
        return trial
    sampled = replace(
        trial,
        workgroups=ceil_div(len(rows), trial.program.workgroup_size[0]),
        inputs={**trial.inputs, **{name: column[rows] for name, column in columns.items()}},
        sizes=dict.fromkeys(trial.sizes, len(rows)),
        expected={name: array[rows] for name, array in expected.items()},
        within={name: (low[rows], high[rows]) for name, (low, high) in trial.within.items()},
    )
    return trial if sampled.fault_on(reference) else sampled


def select_rows(columns: list[Values]) -> Values:
    """Return the sorted indices of the rows of `columns` to keep.

    They hold each edge value of each column, each combination of edge values if there are at most
    256, and 16 rows with other values.
    """
    order = np.random.default_rng(0).permutation(len(columns[0]))
    edge_indices = np.stack([_find_edge_indices(column)[order] for column in columns], axis=1)
    is_edge_row = (edge_indices >= 0).all(axis=1)
    edge_counts = edge_indices.max(axis=0) + 1
    selected = np.flatnonzero(~is_edge_row)[:_OTHER_ROW_COUNT].tolist()
    if math.prod(edge_counts.tolist()) <= _MAX_EDGE_COMBINATIONS:
        first_rows = np.unique(edge_indices[is_edge_row], axis=0, return_index=True)[1]
        selected += np.flatnonzero(is_edge_row)[first_rows].tolist()
    # The last entry of each row stands for index -1, which needs no cover.
    is_missing = np.ones((len(columns), edge_counts.max() + 1), np.bool_)
    is_missing[:, -1] = False
    column_indices = np.arange(len(columns))
    is_missing[column_indices, edge_indices[selected]] = False
    for column_index, edge_index in np.argwhere(is_missing):
        candidates = np.flatnonzero(edge_indices[:, column_index] == edge_index)
        if is_missing[column_index, edge_index] and len(candidates):
            gains = is_missing[column_indices, edge_indices[candidates]].sum(axis=1)
            selected.append(int(candidates[gains.argmax()]))
            is_missing[column_indices, edge_indices[selected[-1]]] = False
    return np.sort(order[selected])


def _find_edge_indices(column: Values) -> Values:
    """Return for each row of `column` the index of its value among the edge values, or -1."""

    def get_keys(values: Values) -> Values:
        bits = np.ascontiguousarray(to_bits(values))
        return bits if bits.ndim == 1 else bits.view(f"V{bits[0].nbytes}").ravel()

    edges = np.unique(get_keys(get_edge_values(get_type(column))))
    keys = get_keys(column)
    indices = np.searchsorted(edges, keys) % len(edges)
    return np.where(edges[indices] == keys, indices, -1)


def _get_row_count(trial: Trial) -> int | None:
    """Return the length of the outputs of `trial`, if it has one invocation for each element."""
    program = trial.program
    lengths = set(trial.sizes.values())
    row_count = lengths.pop() if len(lengths) == 1 else None
    if not isinstance(row_count, int) or not _has_only_row_accesses(program):
        return None
    outputs = {buffer.name for buffer in program.buffers if buffer.access == "read_write"}
    covers_rows = trial.workgroups == ceil_div(row_count, program.workgroup_size[0])
    return row_count if covers_rows and outputs == set(trial.sizes) else None


def _has_only_row_accesses(program: Program) -> bool:
    """Return whether `program` has flat buffers of values, and uses its id only to index them."""
    elements = [buffer.element for buffer in program.buffers]
    if BYTES in elements or not all(isinstance(element, Type) for element in elements):
        return False
    id_use_count = 0
    index_use_count = 0
    for node in iter_nodes(program):
        if node.kind in ("local_id", "workgroup_id", "barrier") or "workgroup_" in node.kind:
            return False
        id_use_count += node.kind == "invocation_id"
        if node.kind == "load" or node.kind == "store":
            index_use_count += sum(
                operand.kind == "invocation_id"
                for operand in (node.index, *collect_expressions(node.index))
            )
    return id_use_count == index_use_count
