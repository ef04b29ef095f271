"""Generates trials that are well typed, race-free and independent of the schedule."""

import math
from collections.abc import Sequence

from vyre_conform.strategies.arithmetic import generate_arithmetic
from vyre_conform.strategies.budget import Budget
from vyre_conform.strategies.buffers import (
    GLOBAL_INDEX,
    LOCAL_INDEX,
    WORKGROUP_BASE,
    UnrestrictedAccess,
)
from vyre_conform.strategies.choices import ChoiceSource
from vyre_conform.strategies.declarations import BufferDeclarations
from vyre_conform.strategies.digest import (
    DECLARE_DIGEST,
    SAVE_DIGEST,
    Observer,
    get_trace_buffer_name,
)
from vyre_conform.strategies.expressions import (
    GOLDEN_RATIO,
    NOISE,
    ExpressionGenerator,
    Variable,
    apply_op,
)
from vyre_conform.strategies.outline import GUARANTEED_WORKGROUP_SIZE, Outline
from vyre_conform.strategies.statements import StatementGenerator
from vyre_conform.trial import Trial
from vyre_spec import Access, Function, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.program import Parameter
from vyre_spec.types import ACCUMULABLE, BOOL, BYTES, NUMBERS, U32

_MAX_STORAGE_BUFFERS = 7
"""WebGPU's default limit, minus what a backend may reserve."""


def generate_trial(outline: Outline) -> Trial:
    """Generate the program that `outline` describes, and its inputs."""
    generator = _TrialGenerator(outline)
    entry = (
        generator.generate_elementwise_entry()
        if outline.is_elementwise
        else generator.generate_general_entry()
    )
    declarations = generator.declarations
    program = Program(
        workgroup_size=outline.workgroup_size,
        buffers=tuple(declarations.buffers),
        functions=tuple(generator.functions),
        entry=tuple(entry),
    )
    return Trial(
        "A generated program.",
        program,
        outline.grid,
        declarations.inputs,
        declarations.sizes,
        may_refuse=program.workgroup_invocations > GUARANTEED_WORKGROUP_SIZE,
    )


class _TrialGenerator:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.types = outline.types
        self.choices = outline.declarations()
        self.declarations = BufferDeclarations(outline, self.choices)
        self.budget = Budget(outline.max_operations)
        self.functions: list[Function] = []
        for _ in range(self.choices.choose_weighted({0: 3, 1: 2, 2: 1})):
            self.functions.append(self._generate_function())
        self.expressions = ExpressionGenerator(
            self.choices,
            self.types,
            self.functions,
            self.budget,
            has_math="math" in outline.features,
        )
        if outline.focus == "reuse":
            self.expressions.reuse_odds = 2

    def generate_general_entry(self) -> list[s.Stmt]:
        """Generate an entry with control flow, mixed buffer access patterns and a digest."""
        outline = self.outline
        choices = self.choices
        declarations = self.declarations
        expressions = self.expressions
        observer = Observer(self.types, declarations.invocation_count)
        declarations.declare_buffer(
            SAVE_DIGEST.buffer, Access.READ_WRITE, U32, (declarations.invocation_count,)
        )
        free_bindings = _MAX_STORAGE_BUFFERS - 1 - len(observer.traced_types)
        min_writable = int(outline.focus in ("memory", "workgroup"))
        writable = [
            declarations.generate_writable_buffer()
            for _ in range(choices.randint(min_writable, free_bindings // 2))
        ]
        readable = [
            declarations.generate_readable_buffer()
            for _ in range(choices.randint(1, free_bindings // 2))
        ]
        declarations.declare_sample_buffers()
        expressions.buffers = [*readable, *writable]
        expressions.variables = [
            Variable(variable.name, U32, uniform=False, mutable=False)
            for variable in (GLOBAL_INDEX, NOISE)
        ]
        expressions.workgroup_size = math.prod(outline.workgroup_size)
        expressions.collectives = "collectives" in outline.features
        expressions.convergent = True
        statements = StatementGenerator(
            expressions, observer, writable, outline.focus, traps=choices.draw_one_in(10)
        )
        indices = self._declare_indices()
        entry = list[s.Stmt]()
        indexable = [pattern for pattern in writable if isinstance(pattern, UnrestrictedAccess)]
        for pattern in indexable:
            if pattern.buffer.name not in declarations.inputs and choices.draw_one_in(2):
                # Zeros would hide a load from the wrong element.
                type_, location = pattern.generate_location_at(expressions, NOISE)
                entry.append(s.Store(**location, value=expressions.generate_varying(type_)))

        def append_statements(sources: Sequence[ChoiceSource]) -> None:
            for source in sources:
                expressions.choices = source()
                entry.extend(statements.generate_sequence(1))

        append_statements(outline.body)
        statements.start_divergent_tail()
        append_statements(outline.tail)
        for pattern in indexable:
            # Stores to workgroup and private memory are dead unless something reads them.
            if not pattern.buffer.access.from_host:
                type_, location = pattern.generate_location_at(expressions, NOISE)
                entry.append(observer.observe_value(e.Load(**location), type_))
        for type_, length in observer.trace_lengths.items():
            declarations.declare_output(get_trace_buffer_name(type_), type_, length)
        if "accumulate" in outline.features:
            entry += self._generate_accumulation()
        varying = expressions.varying_declarations.values()
        return [*indices, *varying, DECLARE_DIGEST, *entry, SAVE_DIGEST]

    def _generate_accumulation(self) -> list[s.Stmt]:
        """Sometimes declare a buffer, and return statements that accumulate in it."""
        choices = self.choices
        expressions = self.expressions
        types = [type_ for type_ in self.types if type_ in ACCUMULABLE]
        storage_count = sum(not x.access.has_static_count for x in self.declarations.buffers)
        if not types or storage_count >= _MAX_STORAGE_BUFFERS or not choices.draw_one_in(4):
            return []
        type_ = choices.choose(types)
        # With 32-bit atomics, a backend may refuse a 64-bit extremum next to other atomics.
        op: s.AccumulateOp = choices.choose(("add", "min", "max")) if type_.bits == 32 else "add"
        length = choices.choose((1, 5, 200))
        buffer = self.declarations.declare_buffer("totals", Access.READ_WRITE, type_, (length,))
        expressions.choices = choices
        statements = list[s.Stmt]()
        for _ in range(choices.randint(1, 2)):
            index = apply_op("mod", expressions.generate_varying(U32), length + 1)
            value = expressions.generate_expression(type_, 2)
            accumulate = s.Accumulate(op=op, buffer=buffer.name, index=index, value=value)
            branch = s.If(cond=expressions.generate_varying(BOOL), then=(accumulate,))
            statements.append(branch if choices.draw_one_in(2) else accumulate)
        return statements

    def generate_elementwise_entry(self) -> list[s.Stmt]:
        """Generate an elementwise kernel, the most common kind, which compilers special-case."""
        choices = self.choices
        expressions = self.expressions
        invocation_id = e.Id(kind="invocation_id", axis=0)
        row_count = min(self.outline.grid[0], 9) * self.outline.workgroup_size[0]
        entry = list[s.Stmt]()
        outputs = []
        for column in range(choices.randint(2, 5)):
            element = choices.choose((*self.types, BYTES))
            access = Access.READ_WRITE if column % 2 else Access.READ_ONLY
            length = max(row_count + choices.randint(-5, 3), 0)
            buffer = self.declarations.declare_buffer(f"column{column}", access, element, (length,))
            type_ = U32 if element is BYTES else element
            if access is Access.READ_WRITE:
                outputs.append((buffer.name, type_))
            if access is Access.READ_ONLY or choices.draw_one_in(2):
                entry.append(
                    s.Let(name=f"x{column}", value=e.Load(buffer=buffer.name, index=invocation_id))
                )
                expressions.variables.append(
                    Variable(f"x{column}", type_, uniform=False, mutable=False)
                )
        for index, source in enumerate(self.outline.body):
            name, type_ = outputs[index % len(outputs)]
            expressions.choices = choices = source()
            if type_ in NUMBERS and choices.draw_one_in(3):
                value = generate_arithmetic(expressions, type_)
            else:
                value = expressions.generate_expression(type_)
            store = s.Store(buffer=name, index=invocation_id, value=value)
            condition = apply_op("ne", apply_op("mod", invocation_id, choices.randint(2, 9)), 1)
            entry.append(s.If(cond=condition, then=(store,)) if choices.draw_one_in(3) else store)
        return entry

    def _declare_indices(self) -> list[s.Stmt]:
        """Return the statements that compute the linear invocation indices, and their hash."""

        def linearize_id(kind: e.IdKind, extents: Sequence[int]) -> e.Expr:
            axes = [axis for axis in (2, 1) if extents[axis] > 1] + [0]
            linear_index: e.Expr = e.Id(kind=kind, axis=axes[0])
            for axis in axes[1:]:
                linear_index = apply_op(
                    "add", apply_op("mul", linear_index, extents[axis]), e.Id(kind=kind, axis=axis)
                )
            return linear_index

        workgroup_index = linearize_id("workgroup_id", self.outline.grid)
        salt = self.choices.randrange(1 << 16)
        product = apply_op("mul", apply_op("add", GLOBAL_INDEX, 1 + salt), GOLDEN_RATIO)
        return [
            s.Let(
                name=LOCAL_INDEX.name, value=linearize_id("local_id", self.outline.workgroup_size)
            ),
            s.Let(
                name=WORKGROUP_BASE.name,
                value=apply_op("mul", workgroup_index, math.prod(self.outline.workgroup_size)),
            ),
            s.Let(name=GLOBAL_INDEX.name, value=apply_op("add", WORKGROUP_BASE, LOCAL_INDEX)),
            s.Let(
                name=NOISE.name, value=apply_op("bit_xor", product, apply_op("shr", product, 15))
            ),
        ]

    def _generate_function(self) -> Function:
        choices = self.choices
        types = [choices.choose(self.types) for _ in range(choices.randint(1, 3))]
        params = [
            Variable(f"p{index}", type_, uniform=False, mutable=False)
            for index, type_ in enumerate(types)
        ]
        expressions = ExpressionGenerator(
            choices,
            self.types,
            list(self.functions),
            self.budget,
            variables=list(params),
            has_math="math" in self.outline.features,
        )
        name = f"f{len(self.functions)} ("
        initial_budget = self.budget.remaining_operations
        body = StatementGenerator(expressions).generate_sequence(choices.randrange(3))
        returns = choices.choose(types)
        result = expressions.generate_expression(returns, 2)
        # The cost of the function is charged at each call site.
        self.budget.function_costs[name] = initial_budget - self.budget.remaining_operations
        self.budget.remaining_operations = initial_budget
        return Function(
            name=name,
            params=tuple(Parameter(name=param.name, type=param.type) for param in params),
            returns=returns,
            body=tuple(body),
            result=result,
        )
