"""Turns LLVM assembly into object code, and loads that into the process."""

import os
import weakref
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count

import llvmlite
import llvmlite.binding as llvm

from vyre.backends.llvm_context import LLVM_LOCK, parse_module
from vyre.compiler.llvm.target import LlvmTarget
from vyre_spec import BackendError

_X86_LEVELS = {
    "x86-64": "sse2",
    "x86-64-v2": "sse4.1 sse4.2 popcnt",
    "x86-64-v3": "avx2 bmi bmi2 f16c fma lzcnt movbe",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
"""The features that each level of the x86-64 psABI adds to the one before."""


class Library:
    """Loaded code, and the `addresses` of its exports. It is unloaded after the last reference."""

    def __init__(self, addresses: dict[str, int]) -> None:
        self.addresses = addresses


_trackers: dict[weakref.ref[Library], llvm.ResourceTracker] = {}
_dropped_libraries: list[weakref.ref[Library]] = []
_library_numbers = count()


def detect_host_target() -> LlvmTarget:
    """Return the target for this processor, or for the x86-64 level that `VYRE_CPU` names."""
    host_features = llvm.get_host_cpu_features()
    processor = llvm.get_host_cpu_name()
    features = host_features.flatten()
    if level := os.environ.get("VYRE_CPU", "").strip():
        supported_levels = [
            name
            for name in _X86_LEVELS
            if all(host_features.get(feature) for feature in _list_features(name))
        ]
        if level not in supported_levels:
            cause = f"VYRE_CPU={level!r} is not an x86-64 level that this {processor} can run"
            raise BackendError(cause, f"unset it, or use one of {supported_levels}")
        return create_x86_target(level, llvm.get_process_triple())
    return LlvmTarget(
        triple=llvm.get_process_triple(),
        processor=processor,
        features=features,
        llvmlite_version=llvmlite.__version__,
    )


def create_x86_target(level: str, triple: str) -> LlvmTarget:
    """Return the target for `level` of the x86-64 psABI, on the system of `triple`."""
    features = ",".join(f"+{feature}" for feature in _list_features(level))
    return LlvmTarget(
        triple=triple, processor=level, features=features, llvmlite_version=llvmlite.__version__
    )


def _list_features(level: str) -> list[str]:
    additions = list(_X86_LEVELS.values())[: list(_X86_LEVELS).index(level) + 1]
    return " ".join(additions).split()


def compile_assembly(assembly: str, target: LlvmTarget, *, optimize: bool = True) -> bytes:
    """Return the object code of the module `assembly` for `target`, quickly unless `optimize`."""
    machine_options = {"opt": 2 if optimize else 0, "reloc": "pic", "codemodel": "small"}
    with parse_module(assembly, target, **machine_options, jit=True) as (module, machine):
        pass_builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        with llvm.create_new_module_pass_manager() as passes:
            # vyre has done CSE, LICM and unrolling. LLVM's full pipeline would double the time,
            # and its instruction combiner would narrow the masks again.
            passes.add_always_inliner_pass()
            passes.add_sroa_pass()
            passes.add_sccp_pass()
            passes.add_simplify_cfg_pass()
            passes.add_aggressive_dce_pass()
            passes.add_loop_rotate_pass()
            passes.run(module, pass_builder)
        return bytes(machine.emit_object(module))


def load_object(
    object_code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
) -> Library:
    """Link `object_code` with the addresses `imports` and with libc, and find its `exports`."""
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for name, address in (imports or {}).items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with LLVM_LOCK:
        while _dropped_libraries:
            _trackers.pop(_dropped_libraries.pop()).close()
        tracker = builder.link(_get_jit(), f"vyre {next(_library_numbers)}")
        library = Library({name: tracker[name] for name in exports})
        _trackers[weakref.ref(library, _dropped_libraries.append)] = tracker
    return library


@cache
def _get_jit() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)
