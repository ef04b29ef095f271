"""One translation pass: connects the frontend's components, and dispatches calls among them."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any, Self

from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.operators import Operators
from vyre.frontend.arithmetic.values import Number, PythonInt, describe_type, is_dynamic
from vyre.frontend.attributes import AttributeAccess
from vyre.frontend.call_stack import CallStack, Closure
from vyre.frontend.calls import BuiltinCalls
from vyre.frontend.captures import Captures
from vyre.frontend.constexpr_limits import BoundedBuilder, call_at_compile_time, check_tuple_size
from vyre.frontend.control_flow import ControlFlowBuilder
from vyre.frontend.device_function import DeviceFunction
from vyre.frontend.expressions import ExpressionTranslator
from vyre.frontend.geometry import LaunchGeometry
from vyre.frontend.guards import Guards
from vyre.frontend.inference import Inference
from vyre.frontend.inliner import Inliner
from vyre.frontend.named_tuples import (
    Method,
    find_method,
    is_named_tuple_class,
    require_generated_constructor,
)
from vyre.frontend.options import Options
from vyre.frontend.print_log import LogEmitter
from vyre.frontend.records import Record, iter_variable_fields
from vyre.frontend.sequences import SequenceAccess
from vyre.frontend.statements import StatementTranslator
from vyre.frontend.tables import Tables
from vyre.frontend.vector_lowering import VectorLowering
from vyre.vectors.aggregates import Aggregate, Shape
from vyre_spec import F64, I64, U64, Builder, BuildError, VyreError

BUILTIN_LOWERINGS: dict[Any, Callable[..., Any]] = {}
"""For each of vyre's builtins and scalar ops, the function that translates a call of it."""

_current_translator: ContextVar["Translator"] = ContextVar("translator")


def get_translator() -> "Translator":
    """Return the translator of the kernel that is being compiled."""
    translator = _current_translator.get(None)
    if translator is None:
        cause = "a kernel builtin of vyre was called outside a kernel"
        raise VyreError(cause, "call it in a @vyre.kernel, or a @vyre.elementwise function")
    return translator


def builtin[F: Callable[..., Any]](function: F) -> F:
    """Register `function` as a builtin, which runs at compile time and uses `get_translator`."""
    BUILTIN_LOWERINGS[function] = function
    return function


class Translator:
    """The components of one pass over the kernel `name`. A `with` block makes it current.

    Each component depends only on those that are created before it, and on the callbacks `call`
    and `call_special`, through which translation recurses. `python_lowerings` translates calls
    of the functions of Python, `math` and NumPy.
    """

    def __init__(
        self,
        name: str,
        options: Options,
        inference: Inference,
        captures: Captures,
        guards: Guards,
        python_lowerings: dict[Any, Callable[..., Any]],
    ) -> None:
        self.captures = captures
        self.guards = guards
        self.component_shapes: dict[str, Shape] = {}
        self.geometry = LaunchGeometry(options.workgroup_size)
        self.b: Builder = BoundedBuilder(name, workgroup_size=1, floats=options.floats)
        self.tables = Tables(self.b, captures)
        self.print_log = LogEmitter(self.b)
        self.numbers = Conversions(self.b, guards)
        self.operators = Operators(self.numbers, captures, self.call_special)
        self.stack = CallStack(self.numbers, captures)
        self.control_flow = ControlFlowBuilder(self.stack, inference)
        self.sequences = SequenceAccess(self.stack, self.operators, self.tables)
        self.rows = self.sequences.rows
        self.vectors = VectorLowering(self.sequences, self.call)
        attributes = AttributeAccess(self.numbers, captures, self.call)
        expressions = ExpressionTranslator(self.control_flow, self.sequences, attributes, self.call)
        statements = StatementTranslator(expressions, options.max_trips)
        self.inliner = Inliner(statements, self.tables, options.bounds)
        lowerings = ChainMap(BUILTIN_LOWERINGS, python_lowerings)
        self._builtin_calls = BuiltinCalls(self.operators, lowerings)

    def __enter__(self) -> Self:
        self._token = _current_translator.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current_translator.reset(self._token)

    def call(self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Translate `callee(*arguments, **keywords)`, and return its result."""
        is_method = isinstance(callee, Method)
        if is_method:
            arguments = (*callee.arguments, *arguments)
            callee = callee.function
        result = self.vectors.translate_call(callee, arguments, keywords)
        if result is not NotImplemented:
            return result
        is_undecorated = isinstance(callee, FunctionType) and callee not in BUILTIN_LOWERINGS
        if is_undecorated and (is_method or callee.__code__.co_name == "<lambda>"):
            callee = _wrap_undecorated(
                callee, self.captures.call_and_log(getattr, callee, "__code__")
            )
        if isinstance(callee, MethodType) and (
            isinstance(callee.__func__, DeviceFunction) or callee.__func__ in BUILTIN_LOWERINGS
        ):
            arguments = (callee.__self__, *arguments)
            callee = callee.__func__
        if isinstance(callee, DeviceFunction):
            return self.inliner.inline_function(callee, arguments, keywords)
        if isinstance(callee, Closure):
            return self.inliner.inline_closure(callee, arguments, keywords)
        if is_named_tuple_class(callee):
            if is_dynamic((*arguments, *keywords.values())):
                require_generated_constructor(callee)
            return check_tuple_size(call_at_compile_time(callee, *arguments, **keywords))
        if isinstance(callee, type) and issubclass(callee, Record):
            return self._declare_fields(call_at_compile_time(callee, *arguments, **keywords))
        if function := self._find_special_method("call", callee):
            return self.call(Method(function, (callee,)), arguments, keywords)
        if not callable(callee):
            raise BuildError(f"{describe_type(callee)} cannot be called", "remove the parentheses")
        return self._builtin_calls.translate_call(callee, arguments, keywords)

    def call_special(self, name: str, instance: Any, *arguments: Any) -> Any:
        """Translate `instance.__<name>__(*arguments)`, or return NotImplemented.

        An undecorated method whose operands are all constants is left for constant folding.
        """
        if isinstance(instance, Aggregate):
            return self.vectors.call_special(name, instance, *arguments)
        function = self._find_special_method(name, instance)
        if function and (
            isinstance(function, DeviceFunction) or is_dynamic((instance, *arguments))
        ):
            return self.call(Method(function, (instance,)), arguments, {})
        return NotImplemented

    def create_buffer_name(self, prefix: str) -> str:
        """Return a name that starts with `prefix` and is unique for the next buffer."""
        return f"{prefix} {len(self.b.buffers)}"

    def load_python_scalar(self, name: str, python_type: type, index: int) -> Number:
        """Declare the scalar argument `name` at `index`, and return it as a `python_type`.

        `python_type` is `int` or `float`.
        """
        if python_type is float:
            memory = self.b.uniform(name, F64, 1)
            return self.numbers.floats.load_argument(memory, f"float(s[{index}])")
        term = f"index(s[{index}])"
        type_ = U64 if self.guards.try_assume(f"{term} >= {1 << 63}") else I64
        return PythonInt(self.b.uniform(name, type_, 1)[0], Interval.from_term(term, type_))

    def _find_special_method(self, name: str, instance: Any) -> Any:
        if type(instance) is tuple or not isinstance(instance, tuple):
            return None
        return find_method(self.captures, type(instance), f"__{name}__")

    def _declare_fields(self, record: Record) -> Record:
        """Replace each assignable field of `record` by an IR variable that holds its value."""
        for name, type_ in iter_variable_fields(record):
            initial = self.numbers.coerce(getattr(record, name), type_, f"field {name}")
            setattr(record, name, self.b.var(initial, name=name))
        return record


@lru_cache(maxsize=256)
def _wrap_undecorated(function: FunctionType, _code: CodeType) -> DeviceFunction:
    """Return `function` as a device function. Autoreload replaces `_code`, so it is in the key."""
    return DeviceFunction(function)
