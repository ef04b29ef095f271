"""Translates Python's statements."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, get_args, get_origin

import numpy as np

from vyre.annotations import resolve_alias, resolve_element_type
from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arithmetic.operators import BINARY_OPERATORS
from vyre.frontend.arithmetic.values import Number, PythonInt, describe_type
from vyre.frontend.call_stack import RETURNED
from vyre.frontend.control_flow import Body, Condition, Flow
from vyre.frontend.expressions import ExpressionTranslator, create_unsupported_error
from vyre.frontend.phi import PhiContext, PhiVariable, enter_scope
from vyre.frontend.ranges import RuntimeSequence
from vyre.vectors.aggregates import Aggregate, Shape, flatten_items, is_aggregate_type
from vyre_spec import BYTES, BuildError, Value


def coerce_to_annotation(numbers: Conversions, value: Any, annotation: Any, role: str) -> Any:
    """Convert `value` to `annotation`, if that is a scalar or aggregate type, or a tuple of them.

    `numbers` emits the conversions, and `role` names the value in error messages.
    """
    if annotation is None or annotation is Any or annotation is int or annotation is float:
        return value  # as in Python, `int` and `float` convert nothing
    if (
        isinstance(value, tuple)
        and get_origin(annotation) is tuple
        and ... not in get_args(annotation)
    ):
        item_annotations = get_args(annotation)
        if len(item_annotations) != len(value):
            cause = f"{role} must have {len(item_annotations)} items, not {len(value)}"
            raise BuildError(cause, "make the value and its annotation agree")
        coerce_item = partial(coerce_to_annotation, numbers, role=role)
        return tuple(map(coerce_item, value, item_annotations))
    if is_aggregate_type(annotation := resolve_alias(annotation)):
        if not _has_tuple_shape(value, annotation.shape):
            cause = f"{role} must be {annotation.description}, not {describe_type(value)}"
            raise BuildError(cause, f"construct one, as in vyre.{annotation.description}(x)")
        components = map(numbers.load_constant, flatten_items(value))
        return annotation.from_components(
            [numbers.coerce(component, annotation.dtype.type, role) for component in components]
        )
    type_ = resolve_element_type(annotation)
    if type_ is None or type_ is BYTES:
        return value
    return numbers.coerce(value, type_, role)


def _has_tuple_shape(value: Any, shape: Shape) -> bool:
    """Return whether `value` is tuples nested as `shape`. A list could change between launches."""
    if not shape:
        return not isinstance(value, tuple | list | np.ndarray)
    if not isinstance(value, tuple) or len(value) != shape[0]:
        return False
    return all(_has_tuple_shape(item, shape[1:]) for item in value)


class StatementTranslator:
    """Emits the code of statement nodes. A `while` loop traps after `max_trips` iterations."""

    def __init__(self, expressions: ExpressionTranslator, max_trips: int) -> None:
        self.expressions = expressions
        self.max_trips = max_trips
        self.control_flow = expressions.control_flow
        self.sequences = expressions.sequences
        self.operators = expressions.operators
        self.stack = expressions.stack
        self.numbers = self.operators.numbers
        self.b = self.operators.b

    def translate_block(self, body: Sequence[ast.stmt]) -> Flow:
        """Emit the statements of `body`, and return how control leaves them."""
        return self.control_flow.emit_sequence(
            partial(self.stack.visit_node, node, self._dispatch_statement) for node in body
        )

    def _dispatch_statement(self, node: ast.stmt) -> Flow:
        expressions = self.expressions
        self.b.at = self.stack.frame.source.get_location(node)
        match node:
            case ast.Assign():
                value = expressions.evaluate_node(node.value)
                for target in node.targets:
                    expressions.assign_target(target, value)
            case ast.AugAssign():
                self._translate_augmented_assignment(node)
            case ast.AnnAssign() if node.value:
                value = expressions.evaluate_node(node.value)
                annotation = expressions.evaluate_annotation(node.annotation)
                value = coerce_to_annotation(self.numbers, value, annotation, "the value")
                expressions.assign_target(node.target, value)
            case ast.Expr():
                expressions.evaluate_node(node.value)
            case ast.If():
                return self._translate_if(node)
            case ast.For(orelse=[]):
                return self._translate_for(node)
            case ast.While(orelse=[]):
                return self._translate_while(node)
            case ast.For() | ast.While():
                raise BuildError("kernels cannot use else on a loop", "set a flag before the break")
            case ast.Break() | ast.Continue():
                return self.control_flow.emit_jump(is_break=isinstance(node, ast.Break))
            case ast.Return():
                return self._translate_return(node.value and expressions.evaluate_node(node.value))
            case ast.Assert():
                self._translate_assert(node)
            case ast.FunctionDef(decorator_list=[]):
                self.stack.frame.names[node.name] = expressions.create_closure(node)
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                raise create_unsupported_error(node)
        return Flow.FALLS_THROUGH

    def _translate_return(self, value: Any) -> Flow:
        frame = self.stack.frame
        value = coerce_to_annotation(self.numbers, value, frame.return_annotation, "the result")
        if frame.result_phi is None and not frame.branch_depth and not frame.run_time_loop:
            frame.result = value
            return self.control_flow.emit_return()
        if frame.result_phi is None:
            context = PhiContext(self.numbers, self.control_flow.inference)
            site = self.control_flow.create_site(frame.source)
            with enter_scope(self.b, frame.scope):
                frame.result_phi = PhiVariable(context, site, "result", [value])
        frame.result_phi.write_value(value)
        return self.control_flow.emit_return()

    def _translate_augmented_assignment(self, node: ast.AugAssign) -> None:
        evaluate = self.expressions.evaluate_node
        target = node.target
        op = type(node.op)
        if isinstance(target, ast.Subscript | ast.Attribute):
            targets = self.expressions.targets
            resolved = targets.resolve_target(target)
            previous = targets.load_target(resolved)
            result = self.operators.apply_binary(op, previous, evaluate(node.value))
            targets.store_target(resolved, result)
            return
        previous = evaluate(target)
        operand = evaluate(node.value)
        result = self.operators.call_special(f"i{BINARY_OPERATORS[op].method}", previous, operand)
        if result is NotImplemented:
            result = self.operators.apply_binary(op, previous, operand)
        self.expressions.assign_target(target, result)

    def _translate_if(self, node: ast.If) -> Flow:
        chain = [node]
        while len(chain[-1].orelse) == 1 and isinstance(chain[-1].orelse[0], ast.If):
            chain.append(chain[-1].orelse[0])
        arms = [
            (partial(self._evaluate_if_condition, arm), partial(self.translate_block, arm.body))
            for arm in chain
        ]
        else_body = partial(self.translate_block, chain[-1].orelse)
        return self.control_flow.emit_branch(node, arms, else_body)

    def _evaluate_if_condition(self, node: ast.If) -> bool | Value:
        self.b.at = self.stack.frame.source.get_location(node)
        return self.expressions.evaluate_condition(node.test)

    def _translate_for(self, node: ast.For) -> Flow:
        def emit_iteration(item: Any) -> Flow:
            self.expressions.assign_target(node.target, item)
            return self.translate_block(node.body)

        control_flow = self.control_flow
        visit_node = self.stack.visit_node
        iterable = self.expressions.evaluate_node(node.iter)
        site = control_flow.create_site(node.iter)
        sequence = visit_node(node.iter, lambda _: self.sequences.to_runtime_sequence(iterable))
        if sequence is None:
            items = visit_node(node.iter, lambda _: self.sequences.unpack_items(iterable))
            if site not in control_flow.inference.rolled_loops or not _are_numeric(items):
                iterations = (partial(emit_iteration, item) for item in items)
                return control_flow.unroll_loop(site, iterations)
            count = self.numbers.integers.to_python_int(len(items))
            sequence = RuntimeSequence(count, partial(self._load_rolled_item, tuple(items)))
        elif (
            isinstance(iterable, range) and iterable and self.stack.frame.source.is_read_after(node)
        ):
            # The range is not empty, so the variable is defined after the loop.
            self.expressions.assign_target(node.target, iterable[0])
        control_flow.emit_loop(
            node,
            sequence.count,
            _iter_assigned_names(node, self.stack.frame.names),
            lambda index: emit_iteration(sequence.get_item(index)),
        )
        return Flow.FALLS_THROUGH

    def _load_rolled_item(self, items: tuple[Any, ...], index: PythonInt) -> Any:
        """Return `items[index]` in a loop that is not unrolled. Tuples are loaded by column."""
        if isinstance(items[0], tuple):
            columns = zip(*map(tuple.__iter__, items), strict=True)
            fields = [self._load_rolled_item(column, index) for column in columns]
            return tuple.__new__(type(items[0]), fields)
        return self.sequences.load_item(items, index)

    def _translate_while(self, node: ast.While) -> Flow:
        control_flow = self.control_flow
        integers = self.numbers.integers

        def evaluate_exit_condition() -> bool | Value:
            return self.operators.negate_truth(self.expressions.evaluate_condition(node.test))

        def emit_limit_trap() -> Flow:
            message = "this while loop exceeded its iteration limit; increase max_trips"
            self.b.trap(message, self.max_trips)
            return control_flow.emit_jump(is_break=True)

        def emit_iteration(counter: PythonInt) -> Flow:
            exits: list[tuple[Condition, Body]] = [
                (evaluate_exit_condition, partial(control_flow.emit_jump, is_break=True)),
                (partial(integers.compare_numbers, "eq", counter, self.max_trips), emit_limit_trap),
            ]
            flow = control_flow.emit_branch(node, exits, lambda: Flow.FALLS_THROUGH)
            return self.translate_block(node.body) if flow is Flow.FALLS_THROUGH else flow

        trip_count = integers.to_python_int(self.max_trips + 1)
        assigned_names = _iter_assigned_names(node, self.stack.frame.names)
        control_flow.emit_loop(node, trip_count, assigned_names, emit_iteration)
        is_infinite = isinstance(node.test, ast.Constant) and node.test.value
        if is_infinite and not any(isinstance(inner, ast.Break) for inner in ast.walk(node)):
            return control_flow.emit_return()
        return Flow.FALLS_THROUGH

    def _translate_assert(self, node: ast.Assert) -> None:
        condition = self.expressions.evaluate_condition(node.test)
        if condition is True:
            return
        message = (
            self.expressions.evaluate_node(node.msg)
            if node.msg
            else f"assert {ast.unparse(node.test)}"
        )
        if not isinstance(message, str):
            cause = f"the message of an assert must be a string, not {describe_type(message)}"
            raise BuildError(cause, "use vyre.trap for a value")
        if condition is False and not self.stack.is_conditional:
            cause = f"this assertion fails at compile time: {message}"
            raise BuildError(cause, "change the arguments")
        with self.b.if_(self.operators.negate_truth(condition)):
            self.b.trap(message or "assert", self.b.invocation_id())


def _iter_assigned_names(loop: ast.For | ast.While, names: Mapping[str, Any]) -> Iterator[str]:
    """Yield the names that `loop` assigns, and RETURNED if it contains a `return`.

    Assigning a component assigns its vector or matrix. `names` has the values before the loop.
    """
    pending: list[ast.AST] = [loop]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            while isinstance(node, ast.Subscript | ast.Attribute):
                node = node.value
            if isinstance(node, ast.Name) and isinstance(names.get(node.id), Aggregate):
                yield node.id
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Return):
            yield RETURNED
        elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.Starred):
            pending += ast.iter_child_nodes(node)


def _are_numeric(items: Sequence[Any]) -> bool:
    """Return whether `items` are numbers, or tuples of one length whose columns are numeric."""
    if all(
        type(item) is type(items[0]) and isinstance(item, tuple) and len(item) == len(items[0])
        for item in items
    ):
        return all(map(_are_numeric, zip(*items, strict=True)))
    return all(isinstance(item, Number) for item in items)
