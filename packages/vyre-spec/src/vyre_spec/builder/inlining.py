"""Inlines each single-use temporary into its user, where that preserves the order of effects."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from vyre_spec import limits
from vyre_spec.expressions import Operation, Var
from vyre_spec.node import construct_unvalidated
from vyre_spec.program import Function
from vyre_spec.statements import Assign, Eval, Let, Stmt
from vyre_spec.walk import (
    collect_expressions,
    get_blocks,
    get_operands,
    iter_statements,
    replace_blocks,
    replace_operands,
)

_MAX_INLINE_DEPTH = limits.MAX_EXPRESSION_DEPTH // 4


def inline_single_use_temporaries(body: Sequence[Stmt]) -> tuple[Stmt, ...]:
    """Return `body` with its single-use temporaries inlined.

    `body` must be flat, as the builder emits it: the operands of operations are leaves.
    """
    names = []
    for statement in iter_statements(body):
        names += [node.name for node in collect_expressions(statement) if type(node) is Var]
        if type(statement) is Assign:
            names.append(statement.name)
    return _Inliner(Counter(names)).inline_block(body)


def inline_function_temporaries(function: Function) -> Function:
    *body, result = inline_single_use_temporaries(
        [*function.body, construct_unvalidated(Eval, at=None, kind="eval", value=function.result)]
    )
    assert isinstance(result, Eval)
    return function.model_copy(update={"body": tuple(body), "result": result.value})


class _Inliner:
    def __init__(self, uses: Counter[str]) -> None:
        self.uses = uses
        self.output: list[Stmt] = []
        self.candidates: list[tuple[str, int]] = []
        """The name and depth of each temporary at the end of `output` that may be inlined."""
        self.depth = 0

    def inline_block(self, body: Sequence[Stmt]) -> tuple[Stmt, ...]:
        output = self.output
        candidates = self.candidates
        for statement in body:
            self.depth = 0
            if candidates and (at := output[-1].at) is not statement.at and at != statement.at:
                candidates.clear()
            if candidates:
                statement = self._inline_operands(statement)
            if statement.block_fields:
                inner = [_Inliner(self.uses).inline_block(block) for block in get_blocks(statement)]
                statement = replace_blocks(statement, inner)
            uses = None
            if type(statement) is Let and (name := statement.name).startswith("_"):
                uses = self.uses.get(name, 0)
                if not uses:
                    statement = construct_unvalidated(
                        Eval, at=statement.at, kind="eval", value=statement.value
                    )
            if uses == 1 and self.depth + 1 < _MAX_INLINE_DEPTH:
                candidates.append((name, self.depth + 1))
            else:
                candidates.clear()
            output.append(statement)
        return tuple(output)

    def _inline_operands[Op: Operation](self, node: Op) -> Op:
        """Return `node` with candidate temporaries inlined into its operands.

        Operands are visited right to left, since the latest temporary must still be evaluated last.
        """
        operands = get_operands(node)
        candidates = self.candidates
        candidate_count = len(self.candidates)
        for index in reversed(range(len(operands))):
            operand = operands[index]
            if type(operand) is not Var:
                operands[index] = (
                    self._inline_operands(operand) if operand.operand_fields else operand
                )
            elif candidates and candidates[-1][0] == operand.name:
                self.depth = max(self.depth, candidates.pop()[1])
                operands[index] = cast("Let", self.output.pop()).value
        return node if len(candidates) == candidate_count else replace_operands(node, operands)
