"""A function's source code, and errors that quote it."""

import ast
import builtins
import inspect
import operator
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from types import CellType, FunctionType
from typing import Any

from vyre.annotations import resolve_alias
from vyre.frontend import source_files
from vyre.frontend.captures import Captures
from vyre_spec import VyreError
from vyre_spec.statements import Location

Definition = ast.FunctionDef | ast.Lambda
SyntaxNode = ast.expr | ast.stmt | ast.arg


class KernelError(VyreError):
    """A kernel's source cannot be compiled. `excerpts` quotes its lines, innermost last."""

    def __init__(self, cause: str, fix: str, excerpts: Sequence[str] = ()) -> None:
        super().__init__(cause, fix)
        self.excerpts = list(excerpts)

    def __str__(self) -> str:
        return "\n".join([self.cause, *self.excerpts, f"Fix: {self.fix}."])


def quote_line(file: str, lines: Sequence[str], line: int, start: int, stop: int | None) -> str:
    """Format `line` of `file`, with carets from the UTF-8 offset `start` to `stop`.

    `lines` is the text of the file, and `line` counts from 1.
    """
    raw = lines[line - 1].rstrip().encode() if line <= len(lines) else b""
    before = raw[:start].decode(errors="ignore").lstrip()
    span = raw[start:stop].decode(errors="ignore")
    carets = " " * len(before) + "^" * max(len(span), 1)
    return f'  File "{file}", line {line}\n    {raw.decode().lstrip()}\n    {carets}'


def get_defaults(function: FunctionType) -> tuple[Any, ...]:
    """Return the current default values of the parameters of `function`."""
    return *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()


class Source:
    """A function with its syntax tree, signature and annotations."""

    def __init__(self, function: Any) -> None:
        if not isinstance(function, FunctionType):
            raise KernelError(f"{function!r:.60} is not a Python function", "decorate a `def`")
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        source_files.load_text(function)  # now, because the file may be edited later
        self.annotation_scope = self._find_annotation_scope()
        self._cached_signature: tuple[tuple[Any, ...], inspect.Signature | None] = (), None
        self._locations: dict[SyntaxNode, Location] = {}

    def __getstate__(self) -> tuple[FunctionType, Sequence[str], Mapping[str, Any]]:
        """Return the function, its text (the receiver may lack it) and its annotations' names."""
        scope = {**self.function.__globals__, **self.annotation_scope}
        annotations = [
            getattr(node, field, None)
            for node in ast.walk(self.tree)
            for field in ("annotation", "returns")
        ]
        names = {
            node.id
            for annotation in filter(None, annotations)
            for node in ast.walk(_parse_if_quoted(annotation))
            if isinstance(node, ast.Name) and node.id in scope
        }
        return self.function, self.lines, {name: eval(name, scope) for name in names}

    def __setstate__(self, state: tuple[FunctionType, Sequence[str], Mapping[str, Any]]) -> None:
        function, lines, annotation_scope = state
        source_files.register_text(function.__code__.co_filename, lines)
        Source.__init__(self, function)
        self.annotation_scope = annotation_scope

    @property
    def lines(self) -> Sequence[str]:
        return self._definition[0].lines

    @cached_property
    def tree(self) -> Definition:
        node = self._definition[1]
        if isinstance(node, ast.AsyncFunctionDef):
            raise KernelError(
                "a kernel cannot be async", "use a plain def", [self.quote_node(node)]
            )
        return node

    @cached_property
    def _definition(self) -> tuple[source_files.SourceFile, source_files.FunctionNode]:
        try:
            definition = source_files.find_definition(self.function)
        except (RecursionError, MemoryError):
            cause = f"{self.name} is nested too deep for Python's parser"
            raise KernelError(cause, "split the longest expression into statements") from None
        if definition:
            return definition
        if source_files.get_versions(self.function) and not self.file.startswith("<"):
            cause = f"{self.file} has changed since {self.name} was imported from it"
            raise KernelError(cause, "reload that module, or restart Python")
        cause = f"the source of {self.name} cannot be found in {self.file}"
        fix = "define it in a file, a notebook, `python -c`, or the REPL of Python 3.13 or newer"
        raise KernelError(cause, fix)

    @property
    def signature(self) -> inspect.Signature:
        """The parameters of the code itself, with its current defaults and no annotations.

        `inspect.signature(function)` would give those of the function that `functools.wraps` names.
        """
        function = self.function
        defaults = get_defaults(function)
        cached_defaults, signature = self._cached_signature
        is_current = len(defaults) == len(cached_defaults) and all(
            map(operator.is_, defaults, cached_defaults)
        )
        if signature is None or not is_current:
            bare = FunctionType(
                function.__code__, {}, None, function.__defaults__, function.__closure__
            )
            bare.__kwdefaults__ = function.__kwdefaults__
            signature = inspect.signature(bare)
            self._cached_signature = defaults, signature
        return signature

    @cached_property
    def annotations(self) -> dict[str, Any]:
        """The evaluated annotations, by parameter name and under `return`."""
        name = ""
        try:
            annotations = dict(self.function.__annotations__)
            for name, annotation in annotations.items():
                # Under `from __future__ import annotations` they are the text of the user's code.
                if isinstance(annotation, str):
                    annotation = eval(annotation, self.function.__globals__, self.annotation_scope)
                annotations[name] = resolve_alias(annotation)
        except Exception as error:
            raise self.create_error(f"an annotation fails: {error}", "correct it", name) from None
        return annotations

    @cached_property
    def local_names(self) -> frozenset[str]:
        code = self.function.__code__
        return frozenset((*code.co_varnames, *code.co_cellvars))

    def read_name(self, name: str, captures: Captures) -> Any:
        """Return the closure variable, global or builtin `name`, and log the read in `captures`.

        Raises KeyError if it is undefined.
        """
        function = self.function
        if name in function.__code__.co_freevars:
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
            if cell == CellType():  # its function has not assigned it yet
                raise KeyError(name)
            return captures.read_and_log(id(cell), partial(getattr, cell, "cell_contents"))
        scope = function.__globals__
        key = id(scope), name
        if name not in scope:
            captures.read_and_log(key, partial(scope.__contains__, name))
            return vars(builtins)[name]
        eval(name, scope)  # replaces a `lazy import` in `scope` by its value
        return captures.read_and_log(key, partial(scope.__getitem__, name))

    def is_read_after(self, loop: ast.For) -> bool:
        """Return whether a line after `loop` mentions its loop variable."""
        return self._last_reads.get(getattr(loop.target, "id", ""), 0) > (loop.end_lineno or 0)

    @cached_property
    def _last_reads(self) -> dict[str, int]:
        names = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name)]
        return {node.id: node.lineno for node in sorted(names, key=lambda node: node.lineno)}

    def get_location(self, node: SyntaxNode) -> Location:
        if node not in self._locations:
            column = node.col_offset + 1
            self._locations[node] = Location(file=self.file, line=node.lineno, column=column)
        return self._locations[node]

    def quote_node(self, node: SyntaxNode) -> str:
        stop = node.end_col_offset if node.end_lineno == node.lineno else None
        return quote_line(self.file, self.lines, node.lineno, node.col_offset, stop)

    def create_error(self, cause: str, fix: str, parameter: str = "") -> KernelError:
        """Return a KernelError with `cause` and `fix`.

        It quotes `parameter`, or else the function's definition.
        """
        nodes = ast.walk(self.tree.args)
        matches = (node for node in nodes if isinstance(node, ast.arg) and node.arg == parameter)
        return KernelError(cause, fix, [self.quote_node(next(matches, self.tree))])

    def _find_annotation_scope(self) -> Mapping[str, Any]:
        """Return the enclosing locals that string annotations may name, as no closure has them."""
        function = self.function
        scope = {parameter.__name__: parameter for parameter in function.__type_params__}
        # A deferred annotation that names something not yet defined is evaluated at the launch.
        with suppress(NameError):
            if any(isinstance(annotation, str) for annotation in function.__annotations__.values()):
                frame: Any = sys._getframe()
                while frame and not any(c is function.__code__ for c in frame.f_code.co_consts):
                    frame = frame.f_back
                if frame and frame.f_locals is not frame.f_globals:
                    return {**frame.f_locals, **scope}
        return scope


def _parse_if_quoted(annotation: ast.expr) -> ast.expr:
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return ast.parse(annotation.value, mode="eval").body
    return annotation
