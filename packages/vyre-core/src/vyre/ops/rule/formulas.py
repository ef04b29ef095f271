"""Compiles formulas to one branching program, in which each branch compares two values."""

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vyre_spec import VyreError

FALSE = 0
TRUE = 1
"""`FALSE` and `TRUE` are the terminal labels. A branch's label exceeds those of its targets."""
LESS = 1
EQUAL = 2
GREATER = 4
CONSTANT = 0
FILE_SIZE = 1
COUNT = 2

_MAX_FORMULA_LENGTH = 100_000
_OUTCOMES = {
    ast.Lt: LESS,
    ast.LtE: LESS | EQUAL,
    ast.Eq: EQUAL,
    ast.NotEq: LESS | GREATER,
    ast.GtE: GREATER | EQUAL,
    ast.Gt: GREATER,
}


class RuleError(VyreError):
    """A rule set is malformed."""


class Operand(NamedTuple):
    kind: int
    value: int
    pattern: str | None = None
    """The name of the pattern to count. Its index is known only after all formulas are parsed."""


class Branch(NamedTuple):
    """Jumps to `if_true` if the comparison's result is in `outcomes`, and else to `if_false`."""

    left: Operand
    right: Operand
    outcomes: int
    if_true: int
    if_false: int

    def encode_words(self, pattern_indices: Mapping[str, int]) -> Iterator[int]:
        """Yield the words that the kernel reads. `pattern_indices` maps names to indices."""
        for kind, value, pattern in (self.left, self.right):
            yield from (kind, value if pattern is None else pattern_indices[pattern])
        yield from (self.outcomes, self.if_true, self.if_false)


class BranchProgram(list[Branch]):
    def add_formula(self, formula: str) -> int:
        """Append the branches of `formula`, and return its entry label."""
        if len(formula) > _MAX_FORMULA_LENGTH:
            raise RuleError(
                f"has {len(formula):,} characters, over the limit of {_MAX_FORMULA_LENGTH:,}",
                "split it into several rules",
            )
        if not formula.strip():
            raise RuleError("is empty", 'give it a formula, such as "pattern_exists(url)"')
        try:
            return self._compile_condition(
                ast.parse(f"(\n{formula}\n)", mode="eval").body, TRUE, FALSE
            )
        except (SyntaxError, ValueError) as error:
            fix = "write and, or, not and comparisons as Python does"
            raise RuleError(f"is not a formula: {getattr(error, 'msg', error)}", fix) from None
        except (RecursionError, MemoryError):
            raise RuleError("is nested too deeply to parse", "use fewer parentheses") from None

    def _compile_condition(self, node: ast.expr, if_true: int, if_false: int) -> int:
        match node:
            case ast.Constant(bool(is_true)):
                return if_true if is_true else if_false
            case ast.Name("true" | "false" as name):
                return if_true if name == "true" else if_false
            case ast.UnaryOp(ast.Not(), operand):
                return self._compile_condition(operand, if_false, if_true)
            case ast.BoolOp(ast.And(), values):
                for value in reversed(values):
                    if_true = self._compile_condition(value, if_true, if_false)
                return if_true
            case ast.BoolOp(ast.Or(), values):
                for value in reversed(values):
                    if_false = self._compile_condition(value, if_true, if_false)
                return if_false
            case ast.Call(ast.Name("pattern_exists"), [pattern], []):
                comparison = self._compile_pattern_count(pattern), Operand(CONSTANT, 0), GREATER
                return self._append_branch(Branch(*comparison, if_true, if_false))
            case ast.Compare(left, ops, rights) if all(type(op) in _OUTCOMES for op in ops):
                operands = list(map(self._compile_operand, [left, *rights]))
                for k, op in reversed(list(enumerate(ops))):
                    comparison = operands[k], operands[k + 1], _OUTCOMES[type(op)]
                    if_true = self._append_branch(Branch(*comparison, if_true, if_false))
                return if_true
        fix = "use pattern_exists(name), a comparison, true or false, with and, or and not"
        raise RuleError(f"has {ast.unparse(node):.60} where a condition is expected", fix)

    def _append_branch(self, branch: Branch) -> int:
        self.append(branch)
        return TRUE + len(self)

    def _compile_operand(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(int(number)) if number < (1 << 64) and not isinstance(number, bool):
                return Operand(CONSTANT, number)
            case ast.Name("file_size") | ast.Call(ast.Name("file_size"), [], []):
                return Operand(FILE_SIZE, 0)
            case ast.Call(ast.Name("pattern_count"), [pattern], []):
                return self._compile_pattern_count(pattern)
        fix = "compare pattern_count(name), file_size, and integers that fit in a u64"
        raise RuleError(f"has {ast.unparse(node):.60} where a number is expected", fix)

    def _compile_pattern_count(self, node: ast.expr) -> Operand:
        match node:
            case ast.Name(name) | ast.Constant(str(name)):
                return Operand(COUNT, 0, name)
        raise RuleError(
            f"has {ast.unparse(node):.60} where a pattern name is expected", "quote the name"
        )
