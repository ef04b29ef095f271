"""Turns LLVM assembly into PTX, which the driver compiles. No signal handler may run meanwhile."""

import llvmlite
import llvmlite.binding as llvm

from vyre.backends.cuda.ptx_workarounds import apply_workarounds
from vyre.backends.llvm_context import parse_module
from vyre.compiler.llvm.target import CudaTarget

_ARCHITECTURES = (70, 75, 80, 86, 89, 90)
"""Those of PTX 7.8, which CUDA 11.8 reads. A later GPU compiles the PTX of the last."""
_VECTORIZE_THRESHOLD = 1 << 20


def create_cuda_target(compute_capability: int, max_shared_bytes: int) -> CudaTarget:
    """Return the target for a GPU of `compute_capability`, such as 90, and `max_shared_bytes`."""
    architecture = max(number for number in _ARCHITECTURES if number <= compute_capability)
    return CudaTarget(
        processor=f"sm_{architecture}",
        features="+ptx78",
        llvmlite_version=llvmlite.__version__,
        max_shared_bytes=max_shared_bytes,
        vectorize_threshold=_VECTORIZE_THRESHOLD,
    )


def compile_to_ptx(assembly: str, target: CudaTarget, *, optimize: bool = True) -> str:
    """Return the PTX of the module `assembly` for `target`, quickly unless `optimize`.

    Float arithmetic has explicit rounding unless `assembly` allows contraction, so that the driver
    cannot fuse it either.
    """
    with parse_module(assembly, target, opt=2 if optimize else 0) as (module, machine):
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = False
        options.slp_vectorization = False
        pass_builder = llvm.create_pass_builder(machine, options)
        if optimize:
            passes = pass_builder.getModulePassManager()
        else:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
        with passes:
            passes.run(module, pass_builder)
        return apply_workarounds(machine.emit_assembly(module))
