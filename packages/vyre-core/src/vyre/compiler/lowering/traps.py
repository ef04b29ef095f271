"""Traps, which a dispatch reports through status words that the host zeroes and later reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from vyre_spec import Memory, Value
from vyre_spec.node import replace_fields
from vyre_spec.statements import Location, Stmt
from vyre_spec.walk import get_blocks, replace_blocks

LOOP_CAP_WORD = 0
"""The index of the status word that is set if the driver cut a loop short.

Each trap site then has a flag word and a value word. A final word may count finished workgroups.
"""


@dataclass(frozen=True)
class TrapSite:
    """The message and source location of one `trap` statement."""

    message: str
    at: Location | None


def number_trap_sites(body: Sequence[Stmt], sites: list[TrapSite]) -> tuple[Stmt, ...]:
    """Append the traps of `body` to `sites`, and return `body` with their indices as messages."""
    statements = []
    for statement in body:
        if statement.kind == "trap":
            sites.append(TrapSite(statement.message, statement.at))
            statement = replace_fields(statement, {"message": str(len(sites) - 1)})
        elif statement.block_fields:
            blocks = [number_trap_sites(block, sites) for block in get_blocks(statement)]
            statement = replace_blocks(statement, blocks)
        statements.append(statement)
    return tuple(statements)


def get_flag_word(site_index: int) -> int:
    """Return the index of the flag word of trap `site_index`. Its value word follows."""
    return LOOP_CAP_WORD + 1 + 2 * site_index


def emit_trap(status: Memory, status_offset: Value, site_index: int, value: Value) -> None:
    """Record `value` for trap site `site_index`, in the `status` words from `status_offset`.

    The lowest value of all invocations is reported. The words start at zero, so it is stored as the
    maximum of the complements.
    """
    flag_index = status_offset + get_flag_word(site_index)
    status[flag_index] = 1
    status.atomic("max", flag_index + 1, ~value)
