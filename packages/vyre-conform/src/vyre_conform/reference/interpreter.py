"""Interprets a batch of workgroups in lockstep, with `active` as the execution mask.

The coverage recorder and the mutants override the methods of `Interpreter`.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np

from vyre_conform.reference import casts, collectives, floats, integers
from vyre_conform.reference.accumulation import Accumulation
from vyre_conform.reference.dispatch import Dispatch, Site, build_sites, to_coordinates
from vyre_conform.reference.memory import Memory
from vyre_conform.reference.races import AccessKind, AccessRecord
from vyre_conform.reference.values import DTYPES, Values, from_bits, get_type, select_rows
from vyre_spec import Access, Function
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.operators import COLLECTIVE_IDENTITIES, MATH_OPERATORS
from vyre_spec.transcendentals import definition
from vyre_spec.types import FLOATS, Type, get_host_shape, get_stored_type
from vyre_spec.walk import evaluate_expression, get_operands, iter_statements

_INVOCATIONS_PER_STEP = 2048
_ATOMICS_PER_STEP = 16


class Interpreter:
    accumulation_class = Accumulation

    def __init__(self, dispatch: Dispatch, workgroups: range, *, reverse_atomics: bool) -> None:
        program = dispatch.program
        self.dispatch = dispatch
        self.reverse_atomics = reverse_atomics
        self.workgroup_size = program.workgroup_invocations
        self.invocation_indices = np.arange(
            workgroups.start * self.workgroup_size, workgroups.stop * self.workgroup_size
        )
        self.invocation_count = len(self.invocation_indices)
        self.steps_per_statement = 1 + self.invocation_count // _INVOCATIONS_PER_STEP
        self.active = np.ones(self.invocation_count, np.bool_)
        self.break_mask = self.continue_mask = ~self.active
        self.epochs = self.storage_epochs = np.ones(self.invocation_count, np.int64)
        self.variables: dict[str, Values] = {}
        self.ids: dict[tuple[str, int], Values] = {}
        self.site = 0
        self.memories = dict(dispatch.storage)
        for buffer in program.buffers:
            if buffer.count and not buffer.access.from_host:
                shared = buffer.access is Access.WORKGROUP
                owners = np.arange(self.invocation_count) // (self.workgroup_size if shared else 1)
                shape = (int(owners[-1]) + 1, *get_host_shape(buffer.element, buffer.count))
                zeros = np.zeros(shape, DTYPES[get_stored_type(buffer.element)])
                self.memories[buffer.name] = Memory(buffer, zeros, owners)
                if shared:
                    dispatch.attach_race_detector(
                        self.memories[buffer.name], across_workgroups=False
                    )

    def execute_block(self, body: Sequence[Site]) -> None:
        for site in body:
            if not self.active.any():
                return
            self.dispatch.consume_steps(self.steps_per_statement)
            self.site = site.number
            self.execute_statement(
                site,
                [
                    evaluate_expression(operand, self.evaluate_node)
                    for operand in get_operands(site.statement)
                ],
            )

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        """Execute the statement at `site`, whose operands evaluated to `values`."""
        node = site.statement
        empty_mask = np.zeros(self.invocation_count, np.bool_)
        match node.kind:
            case "let":
                self.variables[node.name] = values[0]
            case "assign":
                old = self.variables[node.name]
                self.variables[node.name] = select_rows(self.active, values[0], old)
            case "store":
                memory, in_bounds, addresses = self.access_memory(
                    node, values[:-1], node.view, AccessKind.WRITE
                )
                memory.store(in_bounds, addresses, node.view, values[-1])
            case "accumulate":
                self.execute_accumulate(node, values[:-1], values[-1])
            case "if":
                else_mask = self.active & ~values[0]
                self.active = self.active & values[0]
                self.execute_block(site.blocks[0])
                active_after_then = self.active
                self.active = else_mask
                self.execute_block(site.blocks[1])
                self.active = self.active | active_after_then
            case "loop":
                self.execute_loop(node, site.blocks[0], *values)
            case "block":
                self.execute_block(site.blocks[0])
            case "break":
                self.break_mask = self.break_mask | self.active
                self.active = empty_mask
            case "continue":
                self.continue_mask = self.continue_mask | self.active
                self.active = empty_mask
            case "return":
                self.active = empty_mask
            case "barrier":
                self.epochs = self.epochs + self.active
                self.storage_epochs = self.storage_epochs + (self.active & node.storage)
            case "trap":
                self.dispatch.record_trap(site.number, int(values[0][self.active].min()))

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        """Run the `body` of `loop` while `counter` is below `stop` in any active invocation."""
        trip_count = np.max(stop.astype(np.int64) - counter, where=self.active, initial=0)
        if not any(
            statement.kind in ("break", "return") for statement in iter_statements(loop.body)
        ):
            self.dispatch.check_budget(int(trip_count) * self.steps_per_statement)
        outer_masks = self.break_mask, self.continue_mask
        self.break_mask = empty_mask = np.zeros(self.invocation_count, np.bool_)
        while True:
            self.break_mask = self.break_mask | (self.active & (counter >= stop))
            self.active = self.active & (counter < stop)
            if not self.active.any():
                break
            self.dispatch.consume_steps(self.steps_per_statement)
            self.variables[loop.var] = counter
            self.continue_mask = empty_mask
            self.execute_block(body)
            self.active = self.active | self.continue_mask
            counter = counter + 1
        self.active = self.break_mask
        self.break_mask, self.continue_mask = outer_masks

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        """Return the value of the expression `node`, whose operands evaluated to `values`."""
        match node.kind:
            case "var":
                return self.variables[node.name]
            case "lit":
                return from_bits(node.type, node.bits).repeat(self.invocation_count)
            case "binary" | "unary" | "fma":
                return self.apply_operator(node.op, *values)
            case "select":
                return select_rows(*values)
            case "cast":
                return casts.cast(values[0], node.target)
            case "bitcast":
                return casts.bitcast(values[0], node.target)
            case "vector":
                return np.stack(values, axis=1)
            case "lane":
                return values[0][:, node.lane].copy()
            case "buf_len" | "dim":
                dim = self.memories[node.buffer].dims[node.axis if node.kind == "dim" else 0]
                return np.full(self.invocation_count, dim, np.uint32)
            case "load":
                memory, in_bounds, addresses = self.access_memory(
                    node, values, node.view, AccessKind.READ
                )
                return memory.load(in_bounds, addresses, node.view)
            case "atomic":
                return self.execute_atomic(node, values)
            case "call":
                return self.call_function(self.dispatch.functions[node.op_id], values)
        if isinstance(node, e.Id):
            return self._get_builtin_id(node.kind, node.axis)
        assert isinstance(node, e.Collective)
        return self.evaluate_collective(
            node, *(operand.reshape(-1, self.workgroup_size) for operand in values)
        ).ravel()

    def apply_operator(self, op: str, *values: Values) -> Values:
        type_ = get_type(values[0])
        if op in MATH_OPERATORS:
            return self.call_function(definition(op, type_), values)
        return (floats if type_ in FLOATS else integers).OPERATIONS[op](*values)  # type: ignore[no-any-return]

    def call_function(self, function: Function, arguments: Sequence[Values]) -> Values:
        bodies = self.dispatch.function_sites
        key = id(function)
        if key not in bodies:
            bodies[key] = build_sites(function.body, "", count())
        caller = self.variables, self.site
        self.variables = {
            param.name: value for param, value in zip(function.params, arguments, strict=True)
        }
        self.dispatch.consume_steps(self.steps_per_statement)
        self.execute_block(bodies[key])
        result = evaluate_expression(function.result, self.evaluate_node)
        self.variables, self.site = caller
        return result

    def _get_builtin_id(self, kind: str, axis: int) -> Values:
        if (kind, axis) not in self.ids:
            size = self.dispatch.program.workgroup_size
            grid = self.dispatch.grid
            workgroup = to_coordinates(self.invocation_indices // self.workgroup_size, grid)[axis]
            local = to_coordinates(self.invocation_indices % self.workgroup_size, size)[axis]
            self.ids[kind, axis] = {
                "invocation_id": workgroup * size[axis] + local,
                "workgroup_id": workgroup,
                "local_id": local,
                "num_workgroups": np.full(self.invocation_count, grid[axis]),
            }[kind].astype(np.uint32)
        return self.ids[kind, axis]

    def evaluate_collective(self, node: e.Collective, rows: Values, *sources: Values) -> Values:
        if isinstance(node, e.Broadcast):
            return collectives.broadcast_rows(rows, sources[0])
        if isinstance(node, e.Rank):
            return collectives.rank_keys(rows, node.bits)
        combine = partial(self.apply_operator, node.op)
        type_ = get_type(rows[0])
        if node.kind == "workgroup_reduce":
            return collectives.reduce_rows(rows, combine)
        identity = from_bits(type_, COLLECTIVE_IDENTITIES[node.op].bits(type_))
        return collectives.exclusive_scan(rows, combine, identity)

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        """Apply the atomic `node` to `values` (indices, then arguments); return the old values."""
        indices = values[: 1 + len(node.inner)]
        arguments = values[1 + len(node.inner) :]
        access_kind = AccessKind.ATOMIC_WRITE if arguments else AccessKind.ATOMIC_READ
        memory, in_bounds, addresses = self.access_memory(node, indices, None, access_kind)
        old_values = memory.load(in_bounds, addresses, None)
        if arguments:
            self.dispatch.consume_steps(len(addresses) // _ATOMICS_PER_STEP)
            order = slice(None, None, -1 if self.reverse_atomics else 1)
            participants = np.flatnonzero(in_bounds)[order]
            expected = arguments[1][participants] if node.expected else None
            old_values[participants] = memory.apply_atomics(
                node.op, addresses[order], arguments[0][participants], expected
            )
        return old_values

    def execute_accumulate(self, node: s.Accumulate, indices: list[Values], terms: Values) -> None:
        """Record the `terms` that `node` contributes at `indices`."""
        memory, in_bounds, addresses = self.access_memory(
            node, indices, None, AccessKind.ATOMIC_WRITE
        )
        self.dispatch.consume_steps(len(addresses) // _ATOMICS_PER_STEP)
        accumulation = self.dispatch.accumulations.setdefault(
            node.buffer, self.accumulation_class(node.op, memory.elements)
        )
        accumulation.add_terms(addresses, terms[in_bounds[:, 0]])

    def access_memory(
        self,
        node: e.Load | e.Atomic | s.Store | s.Accumulate,
        indices: Sequence[Values],
        view: Type | None,
        access_kind: AccessKind,
    ) -> tuple[Memory, Values, Values]:
        """Resolve `indices` in the buffer of `node`, and check the access for bounds and races.

        The access is of `access_kind`, through the type `view` if that is not None. Return the
        memory, the in-bounds mask and the addresses, as `Memory.resolve_addresses` does.
        """
        memory = self.memories[node.buffer]
        in_bounds, addresses = memory.resolve_addresses(indices, view, self.active)
        if (
            self.dispatch.check_bounds
            and (out_of_bounds := self.active & ~in_bounds.any(axis=1)).any()
        ):
            first = int(out_of_bounds.argmax())
            access = AccessRecord(int(self.invocation_indices[first]), access_kind, self.site)
            raise self.dispatch.create_bounds_error(
                memory, [int(index[first]) for index in indices], access
            )
        if memory.race_detector:
            accessors = np.nonzero(in_bounds)[0]
            epochs = self.storage_epochs if memory.buffer.access.from_host else self.epochs
            invocations = self.invocation_indices[accessors]
            if race := memory.race_detector.record_access(
                access_kind, addresses, invocations, epochs[accessors], self.site
            ):
                raise self.dispatch.create_race_error(memory, race)
        return memory, in_bounds, addresses
