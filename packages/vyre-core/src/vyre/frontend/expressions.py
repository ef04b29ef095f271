"""Translates Python's expressions and assignment targets."""

import ast
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from vyre.annotations import KernelType
from vyre.frontend.arithmetic.operators import COMPARISONS
from vyre.frontend.arithmetic.values import PythonInt, get_constant, is_dynamic
from vyre.frontend.attributes import AttributeAccess
from vyre.frontend.call_stack import RETURNED, Closure, Frame
from vyre.frontend.constexpr_limits import check_tuple_size
from vyre.frontend.control_flow import ControlFlowBuilder
from vyre.frontend.device_function import CallTranslator
from vyre.frontend.ranges import RuntimeSequence
from vyre.frontend.sequences import SequenceAccess
from vyre.frontend.source import Definition, KernelError
from vyre.frontend.strings import format_field, join_strings
from vyre.frontend.targets import TargetAccess
from vyre_spec import BuildError, Value

_MAX_TRACEBACK_LENGTH = 8
_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.NamedExpr: (":=", "assign in a statement of its own"),
    ast.Dict: ("dicts", "use a tuple, or a captured table"),
    ast.DictComp: ("dicts", "use a tuple, or a captured table"),
    ast.Set: ("sets, except after `in`", "use a tuple"),
    ast.SetComp: ("sets", "use a tuple"),
    ast.Try: ("try", "check with an if, or use assert"),
    ast.Raise: ("raise", "use assert, or vyre.trap"),
    ast.With: ("with", "remove it"),
    ast.Match: ("match", "use if and elif"),
    ast.Import: ("import", "import outside the kernel"),
    ast.ImportFrom: ("import", "import outside the kernel"),
    ast.Global: ("global", "write results to a vyre.Out array"),
    ast.Nonlocal: ("nonlocal", "return the value"),
    ast.Yield: ("yield", "write results to a vyre.Out array"),
}


def create_unsupported_error(node: ast.AST) -> BuildError:
    """Return the error for `node`, whose syntax kernels do not support."""
    default = f"this syntax ({type(node).__name__})", "move it out of the kernel"
    construct, fix = _UNSUPPORTED.get(type(node), default)
    return BuildError(f"kernels cannot use {construct}", fix)


class ExpressionTranslator:
    """Evaluates expression nodes to constants or run-time values. `call` translates calls."""

    def __init__(
        self,
        control_flow: ControlFlowBuilder,
        sequences: SequenceAccess,
        attributes: AttributeAccess,
        call: CallTranslator,
    ) -> None:
        self.control_flow = control_flow
        self.sequences = sequences
        self.attributes = attributes
        self.call = call
        self.stack = control_flow.stack
        self.operators = sequences.operators
        self.targets = TargetAccess(sequences, attributes, self.evaluate_node)

    def evaluate_node(self, node: ast.expr) -> Any:
        """Emit the code of the expression `node`, and return its value."""
        if type(node) is ast.Constant:
            return node.value
        return self.stack.visit_node(node, self._dispatch_expression)

    def evaluate_condition(self, node: ast.expr) -> bool | Value:
        """Return the truth value of `node`. The operands of `and` and `or` may differ in type."""
        operators = self.operators
        if isinstance(node, ast.BoolOp):
            return operators.test_truth(self._evaluate_bool_op(node, self.evaluate_condition))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return operators.negate_truth(self.evaluate_condition(node.operand))
        truth: bool | Value = self.stack.visit_node(
            node, lambda _: operators.test_truth(self.evaluate_node(node))
        )
        return truth

    def evaluate_annotation(self, node: ast.expr | None) -> Any:
        """Return the value of the annotation `node`; `None` if there is none.

        Python does not evaluate annotations of local variables, so a closure may lack their names.
        """
        scope = self.stack.frame.source.annotation_scope
        if isinstance(node, ast.Name) and node.id in scope:
            return scope[node.id]
        return node and self.evaluate_node(node)

    def assign_target(self, target: ast.expr, value: Any) -> None:
        """Assign `value` to `target`: a name, a subscript, an attribute, or a tuple of them."""
        self.stack.visit_node(target, partial(self._dispatch_target, value))

    def create_closure(self, node: Definition) -> Closure:
        """Return the function that `node` defines, with its default arguments evaluated."""
        defaults = tuple(map(self.evaluate_node, node.args.defaults))
        return Closure(node, self.stack.frame, defaults)

    def _dispatch_expression(self, node: ast.expr) -> Any:
        evaluate = self.evaluate_node
        match node:
            case ast.Name():
                return self.stack.resolve_name(node.id)
            case ast.BinOp():
                return self._evaluate_binary_chain(node)
            case ast.Subscript():
                name = node.value.id if isinstance(node.value, ast.Name) else ""
                return self.sequences.load_item(evaluate(node.value), evaluate(node.slice), name)
            case ast.Attribute():
                return self.attributes.load_attribute(evaluate(node.value), node.attr)
            case ast.Call():
                return self._evaluate_call(node)
            case ast.UnaryOp(op=ast.Not()):
                return self.evaluate_condition(node)
            case ast.UnaryOp():
                return self.operators.apply_unary(type(node.op), evaluate(node.operand))
            case ast.Compare():
                return self._evaluate_comparisons(node, evaluate(node.left), 0)
            case ast.BoolOp():
                return self._evaluate_bool_op(node, evaluate)
            case ast.IfExp():
                return self._evaluate_conditional(node)
            case ast.Tuple() | ast.List():
                return check_tuple_size(tuple(self._evaluate_elements(node.elts)))
            case ast.Slice():
                parts = node.lower, node.upper, node.step
                return slice(*[part and get_constant(evaluate(part)) for part in parts])
            case ast.GeneratorExp() | ast.ListComp():
                return self._evaluate_comprehension(node)
            case ast.JoinedStr():
                return join_strings(self.stack.captures, map(evaluate, node.values))
            case ast.FormattedValue():
                value = evaluate(node.value)
                format_spec = evaluate(node.format_spec) if node.format_spec else ""
                return format_field(self.stack.captures, value, node.conversion, format_spec)
            case ast.Lambda():
                return self.create_closure(node)
        raise create_unsupported_error(node)

    def _evaluate_binary_chain(self, node: ast.BinOp) -> Any:
        """Evaluate `node` without recursing into left operands, which can nest thousands deep."""
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self.evaluate_node(chain[-1].left)
        for operation in reversed(chain):
            apply = partial(self._apply_binary, result, self.evaluate_node(operation.right))
            result = self.stack.visit_node(operation, apply)
        return result

    def _apply_binary(self, left: Any, right: Any, node: ast.BinOp) -> Any:
        return self.operators.apply_binary(type(node.op), left, right)

    def _evaluate_call(self, node: ast.Call) -> Any:
        callee = self.evaluate_node(node.func)
        arguments = list(self._evaluate_elements(node.args))
        if any(keyword.arg is None for keyword in node.keywords):
            raise BuildError("kernels cannot use ** in a call", "name each argument")
        keywords = {
            keyword.arg or "": self.evaluate_node(keyword.value) for keyword in node.keywords
        }
        source = self.stack.frame.source
        try:
            return self.call(callee, arguments, keywords)
        except KernelError as error:
            error.excerpts = [source.quote_node(node), *error.excerpts][-_MAX_TRACEBACK_LENGTH:]
            raise

    def _evaluate_elements(self, nodes: Sequence[ast.expr]) -> Iterator[Any]:
        """Yield the value of each of `nodes`, or for a starred node each of its items."""
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from self.sequences.unpack_items(self.evaluate_node(node.value))
            else:
                yield self.evaluate_node(node)

    def _evaluate_comparisons(self, node: ast.Compare, left: Any, index: int) -> Any:
        """Evaluate the chain `node` from its operator at `index`, whose left operand is `left`."""
        op = node.ops[index]
        operand = node.comparators[index]
        if isinstance(op, ast.In | ast.NotIn) and isinstance(operand, ast.Set):
            right: Any = tuple(self._evaluate_elements(operand.elts))
        else:
            right = self.evaluate_node(operand)
        if type(op) in COMPARISONS:
            result = self.operators.apply_comparison(COMPARISONS[type(op)], left, right)
        elif isinstance(op, ast.In | ast.NotIn):
            result = self.sequences.test_membership(right, left)
            result = self.operators.negate_truth(result) if isinstance(op, ast.NotIn) else result
        elif is_dynamic(left) and is_dynamic(right):
            raise BuildError("`is` cannot compare numbers", "use ==")
        else:
            is_identical = left is right or (isinstance(left, KernelType) and left == right)
            result = is_identical == isinstance(op, ast.Is)
        if index + 1 == len(node.ops):
            return result
        evaluate_rest = partial(self._evaluate_comparisons, node, right, index + 1)
        return self._emit_short_circuit(node, result, evaluate_rest, is_and=True)

    def _evaluate_bool_op(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any]) -> Any:
        result = evaluate(node.values[0])
        is_and = isinstance(node.op, ast.And)
        for operand in node.values[1:]:
            evaluate_right = partial(evaluate, operand)
            result = self._emit_short_circuit(operand, result, evaluate_right, is_and=is_and)
        return result

    def _emit_short_circuit(
        self, node: object, left: Any, evaluate_right: Callable[[], Any], *, is_and: bool
    ) -> Any:
        """Return `left and evaluate_right()` if `is_and`, and otherwise the same with `or`.

        `node` identifies the expression across the passes of type inference.
        """
        operators = self.operators
        operands = [left]

        def append_right_operand() -> Any:
            operands.append(evaluate_right())
            return operands[-1]

        needs_right = operators.test_truth(left) if is_and else operators.negate_truth(left)
        arm = (lambda: needs_right), append_right_operand
        result = self.control_flow.emit_conditional_value(node, [arm], lambda: left)
        if isinstance(needs_right, Value):
            operators.ranges.record_connective(result, operands, is_and=is_and)
        return result

    def _evaluate_conditional(self, node: ast.IfExp) -> Any:
        chain = [node]
        while isinstance(chain[-1].orelse, ast.IfExp):
            chain.append(chain[-1].orelse)
        arms = [
            (partial(self.evaluate_condition, arm.test), partial(self.evaluate_node, arm.body))
            for arm in chain
        ]
        evaluate_else = partial(self.evaluate_node, chain[-1].orelse)
        return self.control_flow.emit_conditional_value(node, arms, evaluate_else)

    def _evaluate_comprehension(self, node: ast.GeneratorExp | ast.ListComp) -> Any:
        """Evaluate `node` in a new frame, so that outer closures do not see its variables."""
        first, *others = node.generators
        outer = self.stack.frame
        iterable = self.evaluate_node(first.iter)
        names = ChainMap[str, Any]({RETURNED: False})
        frame = Frame(outer.source, names, self.operators.b.scope, outer.bounds, enclosing=outer)

        def run_in_frame(function: Callable[..., Any], *arguments: Any) -> Any:
            self.stack.frames.append(frame)
            try:
                return function(*arguments)
            finally:
                self.stack.frames.pop()

        def evaluate_item(sequence: RuntimeSequence, index: PythonInt) -> Any:
            self.assign_target(first.target, sequence.get_item(index))
            return self.evaluate_node(node.elt)

        is_range = isinstance(iterable, range)
        sequence = None if is_range else self.sequences.to_runtime_sequence(iterable)
        if sequence and isinstance(node, ast.GeneratorExp) and not others and not first.ifs:
            return RuntimeSequence(sequence.count, partial(run_in_frame, evaluate_item, sequence))
        items = self._unroll_clauses(node.elt, node.generators, iterable)
        return check_tuple_size(run_in_frame(tuple, items))

    def _unroll_clauses(
        self, element: ast.expr, clauses: Sequence[ast.comprehension], iterable: Any
    ) -> Iterator[Any]:
        """Yield `element` for each iteration of `clauses`, the first being over `iterable`."""
        for item in self.sequences.unpack_items(iterable):
            self.assign_target(clauses[0].target, item)
            conditions = [self.evaluate_condition(test) for test in clauses[0].ifs]
            if is_dynamic(tuple(conditions)):
                raise BuildError("a comprehension cannot filter at run time", "use x if c else y")
            if all(conditions) and clauses[1:]:
                inner_iterable = self.evaluate_node(clauses[1].iter)
                yield from self._unroll_clauses(element, clauses[1:], inner_iterable)
            elif all(conditions):
                yield self.evaluate_node(element)

    def _dispatch_target(self, value: Any, target: ast.expr) -> None:
        match target:
            case ast.Name():
                self.stack.frame.names[target.id] = value
            case ast.Subscript() | ast.Attribute():
                self.targets.store_target(self.targets.resolve_target(target), value)
            case ast.Tuple() | ast.List():
                has_star = any(isinstance(element, ast.Starred) for element in target.elts)
                items = self.sequences.unpack_items(value, None if has_star else len(target.elts))
                for element, item in _pair_targets(target.elts, items):
                    self.assign_target(element, item)
            case _:
                cause = f"kernels cannot assign to {ast.unparse(target)}"
                raise BuildError(cause, "use a name or an array element")


def _pair_targets(
    elements: Sequence[ast.expr], values: Sequence[Any]
) -> Iterator[tuple[ast.expr, Any]]:
    """Pair the targets `elements` with `values`. A starred target gets a tuple of the surplus."""
    targets = list(elements)
    items = list(values)
    starred_count = len(items) - len(targets) + 1
    for index, target in enumerate(elements):
        if isinstance(target, ast.Starred) and starred_count >= 0:
            starred = slice(index, index + starred_count)
            items[starred] = [tuple(items[starred])]
            targets[index] = target.value
    if len(items) != len(targets):
        cause = f"{len(items)} values cannot be unpacked into {len(targets)} targets"
        raise BuildError(cause, "give as many names as values")
    return zip(targets, items, strict=True)
