"""Finds the syntax tree that a function's code object was compiled from.

A file may be edited after it is imported. Its text is therefore compiled again, and used only if
that gives the function's code object.
"""

import __future__

import ast
import inspect
import linecache
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType

type FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_COMMAND_PATH = "<string>"
_FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag
_IMPORT_TIME = time.time()


class SourceFile:
    """One version of the text of a file, a notebook cell or an interactive statement."""

    def __init__(self, path: str, lines: Sequence[str]) -> None:
        self.path = path
        self.lines = lines

    def find_node(self, code: CodeType) -> FunctionNode | None:
        """Return the definition at the position of `code`, whatever its body is."""
        nodes = list(self._find_definitions(code.co_firstlineno, code.co_name))
        if len(nodes) < 2:
            return next(iter(nodes), None)
        # Of the lambdas on one line, take the innermost whose body starts before all of the code.
        starts = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
        enclosing = [
            node
            for node in nodes
            if isinstance(node, ast.Lambda)
            and all((node.body.lineno, node.body.col_offset) <= start for start in starts)
        ]
        return max(enclosing, key=lambda node: node.col_offset, default=None)

    def compiles_to(self, code: CodeType) -> bool:
        """Return whether compiling this text gives `code`."""
        if code in self._code_objects:
            return True
        # Notebooks compile one statement at a time, which can change the bytecode of calls.
        statements = [
            node for node in self._tree.body if _may_contain_line(node, code.co_firstlineno)
        ]
        flags = code.co_flags & _FUTURE_ANNOTATIONS
        return any(
            code in self._compile_code_objects(ast.Module(body, []), flags)
            for body in (statements, self._tree.body)
        )

    @cached_property
    def _tree(self) -> ast.Module:
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return ast.parse("".join(self.lines))
        return ast.Module([], [])

    def _find_definitions(self, line: int, name: str) -> Iterator[FunctionNode]:
        """Yield the functions called `name` that start on `line`."""
        pending: list[ast.AST] = [self._tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                position = _get_first_line(node), getattr(node, "name", "<lambda>")
                if position == (line, name):
                    yield node
            pending += [
                child for child in ast.iter_child_nodes(node) if _may_contain_line(child, line)
            ]

    @cached_property
    def _code_objects(self) -> list[CodeType]:
        return self._compile_code_objects("".join(self.lines), 0)

    def _compile_code_objects(self, source: str | ast.Module, flags: int) -> list[CodeType]:
        """Compile `source` with the compiler `flags`, and return its code object and nested ones.

        The list is empty if it does not compile.
        """
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return list(_walk_code(compile(source, self.path, "exec", flags, dont_inherit=True)))
        return []


_versions: defaultdict[str, list[SourceFile]] = defaultdict(list)
"""Each text seen for a path, newest first. Functions of an earlier import need an older one."""


def register_text(path: str, lines: Sequence[str]) -> None:
    """Remember `lines` as a version of `path`."""
    if lines and not any(version.lines == lines for version in _versions[path]):
        _versions[path].insert(0, SourceFile(path, lines))


def load_text(function: FunctionType) -> None:
    """Register the current text of the file that defines `function`, if there is any."""
    path = function.__code__.co_filename
    linecache.checkcache(path)
    lines = linecache.getlines(path, function.__globals__)
    if not lines:
        with suppress(OSError):  # the REPL and `python -c` keep their text elsewhere
            lines = inspect.findsource(function)[0]
    if not lines and path == _COMMAND_PATH:  # `python -c` on Python 3.12
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    register_text(path, lines)


def get_versions(function: FunctionType) -> Sequence[SourceFile]:
    """Return the known texts of the file that defines `function`, newest first."""
    path = function.__code__.co_filename
    return _versions.get(path, ())


def find_definition(function: FunctionType) -> tuple[SourceFile, FunctionNode] | None:
    """Return the text and the node that `function` was compiled from, if they are known."""
    code = function.__code__
    candidates = [
        (version, node) for version in get_versions(function) if (node := version.find_node(code))
    ]
    for version, node in candidates:
        if version.compiles_to(code):
            return version, node
    return candidates[0] if candidates and _is_instrumented(function) else None


def _is_instrumented(function: FunctionType) -> bool:
    """Return whether a tool may have rewritten the unedited source of `function` as it compiled.

    pytest does that to `assert`, through an import hook, and some notebooks do it to their cells.
    """
    path = function.__code__.co_filename
    loader = function.__globals__.get("__loader__")
    if type(loader) is SourceFileLoader or path == _COMMAND_PATH:
        return False
    try:
        return loader is not None and Path(path).stat().st_ctime < _IMPORT_TIME
    except OSError:
        return True


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _get_first_line(node: ast.stmt | ast.expr) -> int:
    """Return the line of the first decorator of `node`, or else its own."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _may_contain_line(node: ast.AST, line: int) -> bool:
    if not isinstance(node, ast.stmt | ast.expr):
        return True
    return _get_first_line(node) <= line <= (node.end_lineno or node.lineno)
