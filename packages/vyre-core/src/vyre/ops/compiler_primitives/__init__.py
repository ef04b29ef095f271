"""Compiler algorithms. Graphs and trees are in the CSR form of `vyre.ops.graph`."""

from vyre.ops.compiler_primitives.arena import typed_arena
from vyre.ops.compiler_primitives.dataflow import dataflow_fixpoint
from vyre.ops.compiler_primitives.dominators import dominator_tree
from vyre.ops.compiler_primitives.family import family
from vyre.ops.compiler_primitives.interner import string_interner
from vyre.ops.compiler_primitives.parser import recursive_descent
from vyre.ops.compiler_primitives.walk import visitor_walk

__all__ = [
    "dataflow_fixpoint",
    "dominator_tree",
    "family",
    "recursive_descent",
    "string_interner",
    "typed_arena",
    "visitor_walk",
]
