"""`@vyre.function`: a device function, which kernels inline and which also takes builder values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MethodType
from typing import Any, cast, overload

from vyre.compiler.passes.rewriter import IRRewriter
from vyre.frontend.device_function import DeviceFunction
from vyre.frontend.options import Bounds, Options, check_bounds
from vyre.frontend.translation import translate_source
from vyre.frontend.translator import Translator
from vyre.vectors.aggregates import Aggregate
from vyre_spec import Builder, BuildError, Program, Value, VyreError, expressions
from vyre_spec.statements import Store
from vyre_spec.walk import iter_statements

_DEFAULT_OPTIONS = Options()


class _DecoratedFunction(DeviceFunction):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return inline_into_builder(self, arguments, keywords)

    def __get__(self, instance: object, _: type) -> Any:
        """Bind to `instance`, so that the function can be a method of a NamedTuple."""
        return self if instance is None else MethodType(self, instance)


@overload
def function[F: Callable[..., Any]](device_function: F, /) -> F: ...
@overload
def function[F: Callable[..., Any]](*, bounds: Bounds) -> Callable[[F], F]: ...
def function(
    device_function: Callable[..., Any] | None = None, /, *, bounds: Bounds | None = None
) -> Any:
    """Make `device_function` callable from kernels, which inline it.

    It can take numbers, tuples, arrays, types and functions. Without `bounds`, it inherits its
    caller's behavior for an index out of range.
    """
    decorate = partial(_DecoratedFunction, bounds=None if bounds is None else check_bounds(bounds))
    return decorate if device_function is None else decorate(device_function)


def inline_into_builder(
    device_function: DeviceFunction,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    options: Options = _DEFAULT_OPTIONS,
) -> Any:
    """Emit a call of `device_function` into the builder that owns the values among its arguments.

    `arguments` and `keywords` may hold tuples of values. Translation, with `options`, takes several
    passes, so it builds a separate program, which is then copied into that builder.
    """
    leaves: list[Any] = []
    _map_leaves((*arguments, *keywords.values()), leaves.append)
    values = [leaf for leaf in leaves if isinstance(leaf, Value)]
    if not values:
        cause = (
            f"{device_function.source.name} is a @vyre.function, and was called outside a kernel"
        )
        raise VyreError(cause, "call it in one, or make it @vyre.elementwise")
    layout: list[Any] = []

    def build(translator: Translator) -> None:
        def load_argument(item: Any) -> Any:
            if isinstance(item, Value):
                return translator.b.read_only(translator.create_buffer_name("argument"), item.type)[
                    0
                ]
            return translator.numbers.load_constant(item)

        def store_result(item: Any) -> str:
            value = translator.numbers.get_fixed_width(item)
            name = translator.create_buffer_name("result")
            translator.b.read_write(name, value.type)[0] = value
            return name

        positional = _map_leaves(tuple(arguments), load_argument)
        result = translator.call(
            device_function,
            positional,
            {k: _map_leaves(v, load_argument) for k, v in keywords.items()},
        )
        layout[:] = [_map_leaves(result, store_result)]
        if translator.print_log.sites:
            cause = "print cannot be used in a function that is called on a builder's values"
            raise BuildError(cause, "remove it, or call the function in a kernel")
        if translator.tables.contents:
            raise BuildError("a captured table cannot be indexed here", "compute its values")

    rewriter = _InliningRewriter(
        translate_source(device_function.source, options, build).program, values
    )
    return _map_leaves(layout[0], rewriter.emit_body().__getitem__)


def _map_leaves(item: Any, transform: Callable[[Any], Any]) -> Any:
    if isinstance(item, tuple | list):
        cls = type(item) if isinstance(item, Aggregate) else tuple
        return tuple.__new__(cls, [_map_leaves(leaf, transform) for leaf in item])
    return transform(item)


class _InliningRewriter(IRRewriter):
    """Copies `program` into a builder. Its first buffers are `arguments`, and the rest results."""

    def __init__(self, program: Program, arguments: Sequence[Value]) -> None:
        # A function's builder suffices, unless the body needs a feature of an entry point.
        builder = cast("Builder", arguments[0].code)
        super().__init__(program, builder)
        self.values = {
            b.name: builder.let(v) for b, v in zip(program.buffers, arguments, strict=False)
        }

    def emit_body(self) -> dict[str, Value]:
        location = self.builder.at
        for buffer in self.program.buffers:
            if not buffer.access.from_host:
                cause = f"{self.program.name} declares an array, which only a kernel can"
                raise BuildError(cause, "use a tuple")
        traps = [node for node in iter_statements(self.program.entry) if node.kind == "trap"]
        if traps and not isinstance(self.builder, Builder):
            cause = (
                f"{self.program.name} can raise, which a function of the IR cannot: {traps[0].at}"
            )
            raise BuildError(cause, 'cast Python integers to a type, and use bounds="zero"')
        self.visit_block(self.program.entry)
        self.builder.at = location
        return self.values

    def visit_expression(self, node: expressions.Expr, values: list[Value]) -> Value:
        return (
            self.values[node.buffer]
            if node.kind == "load"
            else super().visit_expression(node, values)
        )

    def visit_store(self, node: Store, indices: list[Value], value: Value) -> None:
        self.values[node.buffer] = value
