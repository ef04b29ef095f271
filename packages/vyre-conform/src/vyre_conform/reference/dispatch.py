"""State that all invocations of one dispatch share: storage, traps and the step budget."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from vyre_conform.reference.accumulation import Accumulation
from vyre_conform.reference.errors import BoundsError, BudgetError, RaceError
from vyre_conform.reference.memory import Memory
from vyre_conform.reference.quoting import describe_statement
from vyre_conform.reference.races import AccessRecord, Race, RaceDetector
from vyre_conform.reference.values import Values
from vyre_spec import Program, TrapError
from vyre_spec.arguments import Grid
from vyre_spec.statements import Stmt, Trap


@dataclass(frozen=True, slots=True)
class Site:
    """A statement with its JSON path. Sites are numbered in program order."""

    number: int
    path: str
    statement: Stmt
    blocks: list[list["Site"]]

    def __str__(self) -> str:
        return describe_statement(self.statement, self.path)


def build_sites(body: Sequence[Stmt], path: str, numbers: Iterator[int]) -> list[Site]:
    """Return a `Site` for each statement of `body`, under `path` and numbered from `numbers`."""
    return [
        Site(
            next(numbers),
            statement_path := f"{path}/{index}",
            statement,
            [
                build_sites(
                    getattr(statement, field_name), f"{statement_path}/{field_name}", numbers
                )
                for field_name in statement.block_fields
            ],
        )
        for index, statement in enumerate(body)
    ]


def to_coordinates(linear_indices: Values, extent: Grid) -> list[Values]:
    """Convert `linear_indices` to x, y and z coordinates in `extent`. The x axis varies fastest."""
    return [
        linear_indices % extent[0],
        linear_indices // extent[0] % extent[1],
        linear_indices // extent[0] // extent[1],
    ]


class Dispatch:
    def __init__(
        self,
        program: Program,
        grid: Grid,
        arrays: Mapping[str, Values],
        budget: int,
        *,
        races: bool,
        bounds: bool,
    ) -> None:
        self.program = program
        self.grid = grid
        self.entry = build_sites(program.entry, "/entry", count())
        self.functions = {function.name: function for function in program.functions}
        self.function_sites: dict[int, list[Site]] = {}
        self.budget = self.remaining_steps = budget
        self.detect_races = races
        self.check_bounds = bounds
        self.trap: tuple[int, int] | None = None
        self.accumulations: dict[str, Accumulation] = {}
        self.storage = {
            buffer.name: Memory(buffer, arrays[buffer.name])
            for buffer in program.buffers
            if buffer.name in arrays
        }
        for memory in self.storage.values():
            if memory.buffer.access.writable:
                self.attach_race_detector(memory, across_workgroups=math.prod(grid) > 1)

    def attach_race_detector(self, memory: Memory, *, across_workgroups: bool) -> None:
        """Attach a `RaceDetector` to `memory`, if race detection is enabled.

        If `across_workgroups`, it also detects races between different workgroups.
        """
        if self.detect_races:
            element_count = len(memory.elements)
            workgroup_size = self.program.workgroup_invocations
            memory.race_detector = RaceDetector(
                element_count, workgroup_size, across_workgroups=across_workgroups
            )

    def check_budget(self, steps: int) -> None:
        """Raise `BudgetError` if fewer than `steps` steps remain."""
        if steps > self.remaining_steps:
            required = self.budget - self.remaining_steps + steps
            cause = (
                f"the run needs at least {required:,} steps, which exceeds budget={self.budget:,}"
            )
            raise BudgetError(cause, "use a smaller input, or pass a larger `budget`")

    def consume_steps(self, steps: int) -> None:
        self.check_budget(steps)
        self.remaining_steps -= steps

    def record_trap(self, site: int, value: int) -> None:
        """Record a trap, keeping the lowest `site` number and then the lowest `value`."""
        self.trap = min(self.trap or (site, value), (site, value))

    def raise_if_trapped(self) -> None:
        if self.trap:
            trap = self._find_site(self.trap[0]).statement
            assert isinstance(trap, Trap)
            raise TrapError(trap.message, self.trap[1], str(trap.at or ""))

    def create_race_error(self, memory: Memory, race: Race) -> RaceError:
        element = race.address % math.prod(memory.dims)
        index = ", ".join(map(str, np.unravel_index(element, memory.dims)))
        return RaceError(
            f"race on {memory.buffer.name!r}[{index}]: "
            f"{self._describe_access(race.earlier)}, and {self._describe_access(race.later)}",
            "use a separate element per invocation, use atomics, or within one workgroup "
            "put a barrier between the two accesses",
        )

    def create_bounds_error(
        self, memory: Memory, index: list[int], access: AccessRecord
    ) -> BoundsError:
        cause = f"{memory.buffer.name!r}{index} is outside the buffer's shape {list(memory.dims)}"
        return BoundsError(
            f"{cause}: {self._describe_access(access)}", "check the index before the access"
        )

    def _describe_access(self, access: AccessRecord) -> str:
        size = self.program.workgroup_size
        workgroup_index, local_index = np.divmod(np.array(access.invocation), math.prod(size))
        axes = zip(
            to_coordinates(workgroup_index, self.grid),
            size,
            to_coordinates(local_index, size),
            strict=True,
        )
        ids = tuple(int(workgroup * length + local) for workgroup, length, local in axes)
        return f"invocation {ids} {access.kind.value} it at {self._find_site(access.site)}"

    def _find_site(self, number: int) -> Site:
        block = self.entry
        while True:
            site = next(site for site in reversed(block) if site.number <= number)
            if site.number == number:
                return site
            block = [inner for nested_block in site.blocks for inner in nested_block]
