"""Builds run-time branches and loops from callbacks that translate their conditions and bodies."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import batched
from typing import Any

from vyre.frontend.arithmetic.range_analysis import Facts, refine_interval
from vyre.frontend.arithmetic.values import PythonInt
from vyre.frontend.call_stack import RETURNED, CallStack, Loop
from vyre.frontend.inference import Inference
from vyre.frontend.phi import UNASSIGNED, PhiContext, PhiVariable, UndefinedValue, enter_scope
from vyre_spec import U32, BuildError, Value
from vyre_spec.builder.value import Scope


class Flow(Enum):
    """How control leaves a block."""

    FALLS_THROUGH = auto()
    RETURNS = auto()
    JUMPS = auto()
    """By a `break` or `continue` of a run-time loop."""
    BREAKS = auto()
    """By a `break` of an unrolled loop, which is resolved at compile time."""
    CONTINUES = auto()


type Body = Callable[[], Flow]
type Condition = Callable[[], bool | Value]

_SELECTED_VALUE = "<value>"
_MAX_NESTED_ARMS = 4


@dataclass
class _Arm:
    """A translated arm of a branch."""

    scope: Scope
    assignments: dict[str, Any]
    flow: Flow
    facts: Facts
    """The facts of range analysis that hold at the end of the arm."""


class ControlFlowBuilder:
    """Emits branches, loops and jumps, and merges the Python variables that they assign."""

    def __init__(self, stack: CallStack, inference: Inference) -> None:
        self.stack = stack
        self.inference = inference
        self.numbers = stack.numbers
        self.b = stack.numbers.b
        self._visit_counts: Counter[int] = Counter()

    def create_site(self, node: object) -> Hashable:
        """Return a key for this visit to `node` that is the same in every translation pass."""
        self._visit_counts[id(node)] += 1
        return id(node), self._visit_counts[id(node)]

    def emit_branch(
        self, node: object, arms: Iterable[tuple[Condition, Body]], else_body: Body
    ) -> Flow:
        """Emit `arms` as an `if` and its `elif`s, followed by `else_body`.

        A condition that is known at compile time emits no branch. `node` identifies the site.
        """
        b = self.b
        outer_scope = b.scope
        ranges = self.numbers.ranges
        conditional_arms: list[tuple[Scope, Value, _Arm]] = []
        for evaluate_condition, body in arms:
            scope = b.scope
            condition = evaluate_condition()
            if condition is True:
                else_body = body
                break
            if isinstance(condition, Value):
                facts = ranges.facts
                ranges.assume_condition(condition, is_true=True)
                arm = self._translate_arm(body, Scope(scope.depth + 1))
                conditional_arms.append((scope, condition, arm))
                ranges.facts = facts
                ranges.assume_condition(condition, is_true=False)
                b.scope = Scope(outer_scope.depth + 1)
        if not conditional_arms:
            return else_body()
        else_arm = self._translate_arm(else_body, b.scope)
        all_arms = [*[arm for _, _, arm in conditional_arms], else_arm]
        b.scope = outer_scope
        phis = self._create_phis(self.create_site(node), all_arms)
        self._emit_if_chain(conditional_arms, else_arm.scope)
        paths = [arm.facts for arm in all_arms if arm.flow is Flow.FALLS_THROUGH]
        ranges.merge_paths(paths or [{}])
        self.stack.frame.names.update({name: phi.read_value() for name, phi in phis.items()})
        flows = {arm.flow for arm in all_arms}
        return next(flow for flow in Flow if flow in flows)

    def emit_conditional_value(
        self,
        node: object,
        arms: Iterable[tuple[Condition, Callable[[], Any]]],
        evaluate_else: Callable[[], Any],
    ) -> Any:
        """Emit a branch whose `arms` are expressions, and return the value of the arm taken.

        Each arm is a condition and a function that evaluates its value. `evaluate_else` gives the
        value if no condition holds. `node` identifies the branch across passes.
        """

        def assign_value(evaluate: Callable[[], Any]) -> Flow:
            value = evaluate()
            self.stack.frame.names[_SELECTED_VALUE] = value
            return Flow.FALLS_THROUGH

        bodies = ((condition, partial(assign_value, evaluate)) for condition, evaluate in arms)
        self.emit_branch(node, bodies, partial(assign_value, evaluate_else))
        value = self.stack.frame.names.pop(_SELECTED_VALUE)
        if isinstance(value, UndefinedValue):
            raise BuildError(f"this expression {value.cause}", "cast so that it has one type")
        return value

    def emit_sequence(self, bodies: Iterable[Body]) -> Flow:
        """Emit `bodies` in order. Those after a conditional `return` are predicated on RETURNED."""
        frame = self.stack.frame
        remaining = iter(bodies)

        def emit_until_return(first: Body) -> Flow:
            frame.names[RETURNED] = False
            flow = first()
            while flow is Flow.FALLS_THROUGH and frame.names[RETURNED] is False:
                if (body := next(remaining, None)) is None:
                    break
                flow = body()
            return flow

        for body in remaining:
            has_returned = frame.names[RETURNED]
            if has_returned is False:
                flow = body()
            else:
                arm = (lambda flag=has_returned: ~flag), partial(emit_until_return, body)
                flow = self.emit_branch(frame, [arm], self.emit_return)
            if flow is not Flow.FALLS_THROUGH:
                return flow
        return Flow.FALLS_THROUGH

    def emit_loop(
        self,
        node: object,
        trip_count: PythonInt,
        assigned_names: Iterable[str],
        emit_iteration: Callable[[PythonInt], Flow],
    ) -> None:
        """Emit a run-time loop of `trip_count` iterations whose body is `emit_iteration(index)`.

        `node` identifies the loop across the passes of type inference. `assigned_names` are the
        variables that the body may assign, and RETURNED if it may return.
        """
        frame = self.stack.frame
        site = self.create_site(node)
        initial_values = {name: frame.names.get(name, UNASSIGNED) for name in assigned_names}
        count = self.numbers.integers.to_python_int(trip_count).interval
        depth = 1 + sum(len(caller.loops) for caller in self.stack.frames)
        context = PhiContext(self.numbers, self.inference, trip_count=count, loop_depth=depth)
        phis = {
            name: PhiVariable(context, (site, name), name.strip("<>"), [value])
            for name, value in initial_values.items()
        }
        for name, phi in phis.items():
            phi.write_value(initial_values[name])
        location = self.b.at
        facts = self.numbers.ranges.facts
        with self.b.loop(self.numbers.integers.truncate_to_type(trip_count, U32)) as counter:
            head_values = {name: phi.read_value(at_head=True) for name, phi in phis.items()}
            head_values[RETURNED] = False
            frame.names = frame.names.new_child(dict(head_values))
            frame.loops.append(Loop(phis, head_values))
            if emit_iteration(PythonInt(counter, count.get_indices())) is Flow.FALLS_THROUGH:
                self._write_loop_phis()
            frame.loops.pop()
            frame.names = frame.names.parents
            self.b.at = location
        self.numbers.ranges.facts = facts
        frame.names.update({name: phi.read_value() for name, phi in phis.items()})
        if RETURNED in phis and frame.run_time_loop:
            has_returned = frame.names[RETURNED]
            arm = (lambda: has_returned), self.emit_return
            self.emit_branch(node, [arm], lambda: Flow.FALLS_THROUGH)
            frame.names[RETURNED] = False

    def unroll_loop(self, site: Hashable, iterations: Iterable[Body]) -> Flow:
        """Emit `iterations` in sequence, and resolve `break` and `continue` at compile time.

        `site` identifies the loop across translation passes.
        """

        def emit_iteration(body: Body) -> Flow:
            flow = body()
            return Flow.FALLS_THROUGH if flow is Flow.CONTINUES else flow

        frame = self.stack.frame
        frame.loops.append(Loop(None, branch_depth=frame.branch_depth, site=site))
        flow = self.emit_sequence(partial(emit_iteration, body) for body in iterations)
        frame.loops.pop()
        return Flow.FALLS_THROUGH if flow is Flow.BREAKS else flow

    def emit_jump(self, *, is_break: bool) -> Flow:
        """Emit a `break` of the innermost loop if `is_break`, and otherwise a `continue`."""
        frame = self.stack.frame
        loop = frame.loops[-1]
        if loop.phis is not None:
            return self._emit_run_time_jump(is_break=is_break)
        if loop.branch_depth != frame.branch_depth:
            # The next pass tries to emit it as a run-time loop.
            self.inference.roll_loop(loop.site)
            cause = "an unrolled loop cannot be left under a run-time condition"
            raise BuildError(cause, "loop over a plain range, or put the rest in an if")
        return Flow.BREAKS if is_break else Flow.CONTINUES

    def emit_return(self) -> Flow:
        """Set the RETURNED flag, and break out of the innermost run-time loop if there is one."""
        frame = self.stack.frame
        frame.names[RETURNED] = True
        return self._emit_run_time_jump(is_break=True) if frame.run_time_loop else Flow.RETURNS

    def _emit_run_time_jump(self, *, is_break: bool) -> Flow:
        self._write_loop_phis()
        (self.b.break_ if is_break else self.b.continue_)()
        return Flow.JUMPS

    def _write_loop_phis(self) -> None:
        """Write each loop-carried variable that this iteration has assigned."""
        loop = self.stack.frame.run_time_loop
        names = self.stack.frame.names
        assert loop
        for name, phi in (loop.phis or {}).items():
            # Once the function has returned, every other variable is dead.
            is_live = name == RETURNED or not names[RETURNED]
            if is_live and names[name] is not loop.head_values[name]:
                phi.write_value(names[name])

    def _translate_arm(self, body: Body, scope: Scope) -> _Arm:
        frame = self.stack.frame
        location = self.b.at
        frame.names = frame.names.new_child()
        frame.branch_depth += 1
        with enter_scope(self.b, scope):
            flow = body()
        assignments = dict(frame.names.maps[0])
        frame.names = frame.names.parents
        frame.branch_depth -= 1
        self.b.at = location
        return _Arm(scope, assignments, flow, self.numbers.ranges.facts)

    def _create_phis(self, site: Hashable, arms: Sequence[_Arm]) -> dict[str, PhiVariable]:
        """Create a phi variable for each name that `arms` assign, and write it in every arm.

        `site` identifies the branch across the passes of type inference.
        """
        names = self.stack.frame.names
        phis = {}
        context = PhiContext(self.numbers, self.inference, is_complete=True)
        self.numbers.ranges.facts = {}  # the facts of the last arm do not hold in the others
        fallthrough_arms = [arm for arm in arms if arm.flow is Flow.FALLS_THROUGH]
        joining_arms = [arm for arm in arms if arm.flow in (Flow.FALLS_THROUGH, Flow.RETURNS)]
        assigned_names = [name for arm in fallthrough_arms for name in arm.assignments]
        if joining_arms:
            assigned_names.append(RETURNED)
        for name in dict.fromkeys(assigned_names):
            live_arms = joining_arms if name == RETURNED else fallthrough_arms
            values = [arm.assignments.get(name, names.get(name, UNASSIGNED)) for arm in live_arms]
            are_identical = all(value is values[0] for value in values)
            is_in_scope = values[0] is names.get(name) or isinstance(values[0], int | float)
            if are_identical and is_in_scope:
                names[name] = values[0]
                continue
            values = list(map(_refine_value, values, [arm.facts for arm in live_arms]))
            phis[name] = PhiVariable(context, (site, name), name.strip("<>"), values)
            for arm, value in zip(live_arms, values, strict=True):
                with enter_scope(self.b, arm.scope):
                    phis[name].write_value(value)
        return phis

    def _emit_if_chain(self, arms: Sequence[tuple[Scope, Value, _Arm]], else_scope: Scope) -> None:
        """Nest each of `arms` in the `else` of its predecessor, and `else_scope` in the last.

        A long chain is split into chunks that flags connect, which limits the nesting depth.
        """
        b = self.b
        outer_scope = b.scope
        chunks = list(batched(arms, _MAX_NESTED_ARMS))
        undecided_flags = [b.var(False, name="undecided") for _ in chunks[1:]]
        for index, chunk in enumerate(chunks):
            rest = else_scope
            if index < len(undecided_flags):
                rest = Scope()
                with enter_scope(b, rest):
                    undecided_flags[index].set(True)
            for scope, condition, arm in reversed(chunk):
                with enter_scope(b, scope):
                    b.emit_if(condition, arm.scope.statements, rest.statements)
                rest = scope
            if rest is not outer_scope:
                b.emit_if(undecided_flags[index - 1], rest.statements)


def _refine_value(value: Any, facts: Facts) -> Any:
    """Return `value` with the interval that `facts` give it, if it is a Python integer."""
    if not isinstance(value, PythonInt):
        return value
    return replace(value, interval=refine_interval(value, facts))
