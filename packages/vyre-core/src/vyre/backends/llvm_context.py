"""Access to LLVM through llvmlite, for the backends that compile with it.

llvmlite takes locks and runs finalizers in Python, so no signal handler may run in a call of it.
Callers use `call_uninterrupted` or a worker's `Task`.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from vyre.compiler.llvm.target import LlvmTarget

LLVM_LOCK = threading.Lock()
"""Held in every call of LLVM, so that a fork never copies its state halfway through one."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LLVM_LOCK.acquire,
        after_in_parent=LLVM_LOCK.release,
        after_in_child=LLVM_LOCK.release,
    )


@contextmanager
def parse_module(
    assembly: str, target: LlvmTarget, **machine_options: object
) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    """Hold the lock, and yield the module `assembly` and the machine for `target`.

    `machine_options` are those of llvmlite's `create_target_machine`.
    """
    with (
        LLVM_LOCK,
        llvm.create_context() as context,
        llvm.parse_assembly(assembly, context) as module,
    ):
        machine = _get_target_machine(target, **machine_options)
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        yield module, machine


@cache
def _get_target_machine(target: LlvmTarget, **options: object) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.processor, target.features, **options
    )
