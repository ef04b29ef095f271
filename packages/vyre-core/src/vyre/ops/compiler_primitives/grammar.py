"""An LL(1) parse table with its productions, validated on the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.ops.kit.arguments import ArrayLike, parse_indices
from vyre_spec import ArgumentError

_MAX_PRODUCTION_LENGTH = 4096


@dataclass(frozen=True)
class Grammar:
    table: NDArray[Any]
    productions: Sequence[Sequence[int]]

    @classmethod
    def from_table(cls, table: ArrayLike, productions: Sequence[Sequence[int]]) -> "Grammar":
        """Return the grammar of `table` and `productions`, or raise `ArgumentError` if invalid."""
        table = np.asarray(parse_indices("table", table))
        if not isinstance(productions, Sequence | np.ndarray):
            raise ArgumentError(
                f"productions must be a sequence, not {productions!r:.60}", "pass a list of lists"
            )
        if table.ndim != 2 or not table.size or table.min() < -1 or table.max() >= len(productions):
            cause = f"table of shape {table.shape} is invalid for {len(productions)} productions"
            fix = "pass one row per nonterminal, in which each entry is -1 or a production index"
            raise ArgumentError(cause, fix)
        valid_symbols = range(-len(table), table.shape[1] - 1)
        symbol_lists = [
            np.asarray(parse_indices("a production", body)).ravel().tolist() for body in productions
        ]
        for index, production in enumerate(symbol_lists):
            if len(production) > _MAX_PRODUCTION_LENGTH or not all(
                symbol in valid_symbols for symbol in production
            ):
                cause = f"production {index} is invalid: {production!r:.60}"
                fix = (
                    f"list up to {_MAX_PRODUCTION_LENGTH} symbols, "
                    f"from {valid_symbols[0]} to {valid_symbols[-1]}"
                )
                raise ArgumentError(cause, fix)
        grammar = cls(table, symbol_lists)
        for column in range(table.shape[1]):
            grammar._check_left_recursion(column)
        return grammar

    def pack_tables(self) -> NDArray[np.int32]:
        """Return the table, the productions' offsets (CSR) and their symbols, concatenated."""
        symbols_offset = self.table.size + len(self.productions) + 1
        production_offsets = np.cumsum([symbols_offset, *map(len, self.productions)])
        symbols = [symbol for production in self.productions for symbol in production]
        return np.array([*self.table.ravel().tolist(), *production_offsets, *symbols], np.int32)

    def _check_left_recursion(self, column: int) -> None:
        """Raise `ArgumentError` if a nonterminal is left-recursive with the lookahead `column`."""
        chosen_productions = self.table[:, column].tolist()
        is_nullable = dict[int, bool]()
        for root in range(len(chosen_productions)):
            stack = {} if root in is_nullable else {root: 0}
            while stack:
                row, position = next(reversed(stack.items()))
                next_symbol = (
                    self.productions[chosen_productions[row]][position : position + 1]
                    if chosen_productions[row] >= 0
                    else [0]
                )
                if (
                    not next_symbol
                    or next_symbol[0] >= 0
                    or is_nullable.get(~next_symbol[0]) is False
                ):
                    is_nullable[stack.popitem()[0]] = not next_symbol
                elif ~next_symbol[0] in is_nullable:
                    stack[row] += 1
                elif ~next_symbol[0] in stack:
                    cause = f"nonterminal {row} is left-recursive in column {column} of the table"
                    raise ArgumentError(
                        cause, "rewrite the grammar so that it consumes a token first"
                    )
                else:
                    stack[~next_symbol[0]] = 0
