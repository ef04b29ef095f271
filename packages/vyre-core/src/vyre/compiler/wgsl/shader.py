"""Compiles a program to WGSL: optimization, legalization and printing."""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from vyre.compiler.lowering.integer_promotion import promote_small_integers
from vyre.compiler.passes.optimize import FlattenedProgram, flatten_program
from vyre.compiler.wgsl.layout import KernelLayout
from vyre.compiler.wgsl.legalize import LegalProgram, legalize_program
from vyre.compiler.wgsl.manifest import build_manifest
from vyre.compiler.wgsl.printer import print_wgsl
from vyre.compiler.wgsl.target import PORTABLE, WgslTarget
from vyre_spec import LimitError, Program
from vyre_spec.node import disable_gc
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.program import iter_nodes

_MAX_VECTORIZED_OPERATIONS = 5000
"""A larger shader, emulation included, is compute-bound, so vectorizing only slows compilation."""


@dataclass(frozen=True)
class Shader:
    """The WGSL source of `program`, and the layout with which to launch it."""

    program: Program
    wgsl: str
    layout: KernelLayout

    def build_manifest(self) -> dict[str, Any]:
        """Return the layout as the JSON object that `vyre lower --manifest` writes."""
        return build_manifest(self.program, self.layout)


@disable_gc()
def compile_shader(
    program: Program,
    target: WgslTarget = PORTABLE,
    inline_uniforms: Container[str] = (),
    *,
    vectorize: bool = True,
) -> Shader:
    """Return the shader for the valid, linked `program` on `target`.

    The uniform buffers named in `inline_uniforms` become part of the parameter block. With
    `vectorize`, an elementwise program gets vector loads and stores.
    """
    if "accumulate" in program.required_features:
        cause = "a program with float or 64-bit atomics needs scratch memory and several dispatches"
        raise LimitError(
            f"{cause}, which one shader and its manifest cannot describe",
            "run it with vyre, or use atomics on u32 or i32",
        )
    flattened = flatten_program(promote_small_integers(program))
    legal = legalize_program(flattened, target, inline_uniforms, vectorize=vectorize)
    is_vectorized = legal.layout.coarsening_factor > 1
    if is_vectorized and legal.layout.operation_count > _MAX_VECTORIZED_OPERATIONS:
        legal = _legalize_scalar(flattened, target, inline_uniforms)
    max_operations = min(target.max_unshared_operations, target.max_operations or math.inf)
    if legal.layout.operation_count > max_operations and _has_math_operator(flattened.program):
        legal = _legalize_scalar(flattened, replace(target, shares_fma=True), inline_uniforms)
    return Shader(program, print_wgsl(legal), legal.layout)


def _legalize_scalar(
    flattened: FlattenedProgram, target: WgslTarget, inline_uniforms: Container[str]
) -> LegalProgram:
    """Return `flattened` as legal IR for `target`, marked as never to be vectorized."""
    legal = legalize_program(flattened, target, inline_uniforms, vectorize=False)
    return replace(legal, layout=replace(legal.layout, can_vectorize=False))


def _has_math_operator(program: Program) -> bool:
    return any(getattr(node, "op", None) in MATH_OPERATORS for node in iter_nodes(program))
