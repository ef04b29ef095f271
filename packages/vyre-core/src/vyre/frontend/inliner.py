"""Inlines calls of device functions and closures."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre.annotations import ArrayAnnotation, resolve_element_type
from vyre.frontend.arithmetic.values import describe_type
from vyre.frontend.arrays import Array
from vyre.frontend.call_stack import RETURNED, Closure, Frame
from vyre.frontend.constexpr_limits import call_at_compile_time, check_tuple_size
from vyre.frontend.control_flow import Flow
from vyre.frontend.device_function import DeviceFunction
from vyre.frontend.options import Bounds
from vyre.frontend.phi import UndefinedValue
from vyre.frontend.source import Definition, Source, get_defaults
from vyre.frontend.statements import StatementTranslator, coerce_to_annotation
from vyre.frontend.tables import Tables
from vyre.vectors.aggregates import split_element_type
from vyre_spec import BuildError
from vyre_spec.limits import MAX_CALL_DEPTH
from vyre_spec.types import get_stored_type


class Inliner:
    """Binds a call's arguments in a new frame, and translates the callee's body in it."""

    def __init__(
        self, statements: StatementTranslator, tables: Tables, default_bounds: Bounds
    ) -> None:
        self.statements = statements
        self.tables = tables
        self.default_bounds = default_bounds
        self.expressions = statements.expressions
        self.stack = statements.stack
        self.numbers = statements.numbers
        self.sources: dict[str, Source] = {}
        """An inlined function from each file, through which error messages quote that file."""

    def inline_body(
        self,
        source: Source,
        tree: Definition,
        variables: dict[str, Any],
        return_annotation: Any,
        bounds: Bounds,
        enclosing: Frame | None = None,
    ) -> Any:
        """Translate the body of `tree` in a new frame that holds `variables`; return its result.

        `source` is the code that contains `tree`. The result is converted to `return_annotation`,
        `bounds` applies to array accesses, and `enclosing` is the frame that a closure reads from.
        """
        if len(self.stack.frames) > MAX_CALL_DEPTH:
            cause = f"calls are nested more than {MAX_CALL_DEPTH} deep"
            raise BuildError(cause, "use a loop for recursion")
        b = self.numbers.b
        location = b.at
        facts = self.numbers.ranges.facts
        names = ChainMap(variables | {RETURNED: False})
        frame = Frame(source, names, b.scope, bounds, return_annotation, enclosing)
        self.sources[source.file] = source
        self.stack.frames.append(frame)
        try:
            if isinstance(tree, ast.Lambda):
                value = self.expressions.evaluate_node(tree.body)
                return coerce_to_annotation(self.numbers, value, return_annotation, "the result")
            flow = self.statements.translate_block(tree.body)
            if flow is Flow.FALLS_THROUGH and frame.result_phi:
                frame.result_phi.write_value(None)
        finally:
            self.stack.frames.pop()
            b.at = location
            self.numbers.ranges.facts = facts  # later facts hold only if it has not returned
        result = frame.result_phi.read_value() if frame.result_phi else frame.result
        if isinstance(result, UndefinedValue):
            cause = f"the result of {source.name} {result.cause}"
            raise BuildError(cause, "return one type on every path")
        return result

    def inline_function(
        self, function: DeviceFunction, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        """Inline `function(*arguments, **keywords)`, and return its result."""
        source = function.source
        bound = function.bind_inlined_arguments(arguments, keywords)
        if len(bound) > len(arguments) + len(keywords):
            self.stack.captures.call_and_log(get_defaults, source.function)
        annotations = source.annotations

        def convert_value(name: str, value: Any) -> Any:
            loaded = self.numbers.load_constant(value)
            return self._convert_argument(name, loaded, annotations.get(name))

        names = {
            name: check_tuple_size(tuple(convert_value(name, item) for item in value))
            if function.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            else convert_value(name, value)
            for name, value in bound.items()
        }
        frames = self.stack.frames
        bounds = function.bounds or (frames[-1].bounds if frames else self.default_bounds)
        return self.inline_body(source, source.tree, names, annotations.get("return"), bounds)

    def inline_closure(
        self, closure: Closure, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        """Inline `closure(*arguments, **keywords)`, and return its result."""
        syntax = closure.tree.args
        parameters = [*syntax.posonlyargs, *syntax.args]
        if syntax.vararg or syntax.kwarg or syntax.kwonlyargs:
            cause = f"a nested function takes plain parameters only, not ({ast.unparse(syntax)})"
            raise BuildError(cause, "use @vyre.function")
        required_count = len(parameters) - len(closure.defaults)
        defaults = (inspect.Parameter.empty,) * required_count + closure.defaults
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature(
            [
                inspect.Parameter(parameter.arg, kind, default=default)
                for parameter, default in zip(parameters, defaults, strict=True)
            ]
        )
        bound = call_at_compile_time(signature.bind, *arguments, **keywords)
        bound.apply_defaults()
        evaluate_annotation = self.expressions.evaluate_annotation
        frame = closure.frame
        self.stack.frames.append(frame)
        try:
            names = {
                node.arg: self._convert_argument(
                    node.arg, bound.arguments[node.arg], evaluate_annotation(node.annotation)
                )
                for node in parameters
            }
            return_annotation = evaluate_annotation(getattr(closure.tree, "returns", None))
        finally:
            self.stack.frames.pop()
        return self.inline_body(
            frame.source, closure.tree, names, return_annotation, frame.bounds, enclosing=frame
        )

    def _convert_argument(self, name: str, value: Any, annotation: Any) -> Any:
        """Convert `value` to the `annotation` of the parameter `name`."""
        if not isinstance(annotation, ArrayAnnotation):
            return coerce_to_annotation(self.numbers, value, annotation, f"argument {name}")
        is_table = isinstance(value, np.ndarray | bytes)
        array = self.tables.get_array(value, name) if is_table else value
        if not isinstance(array, Array):
            cause = f"argument {name} must be an array, not {describe_type(value)}"
            raise BuildError(cause, "pass an array")
        element, component_shape = split_element_type(annotation.element)
        if component_shape not in ((), array.component_shape):
            cause = (
                f"argument {name} must be an array whose elements have the shape {component_shape}"
            )
            raise BuildError(cause, "make the array and the annotation agree")
        expected = resolve_element_type(element)
        actual = get_stored_type(array.memory.buffer.element)
        if expected not in (None, actual):
            cause = f"argument {name} must hold {expected}, not {actual}"
            raise BuildError(cause, "make the array and the annotation agree")
        return array
