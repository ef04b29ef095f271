"""`DeviceBackend`, which presents the devices of one driver as a `vyre_spec.Backend`."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from vyre.array import DeviceArray, bind_inputs
from vyre.array.device_array import check_same_device
from vyre.compiler.target import Target
from vyre.library import link_program
from vyre.runtime import launch_graph
from vyre.runtime.context import DeviceContext
from vyre.runtime.device import Device
from vyre.runtime.host_memory import move_to_host
from vyre.runtime.plan_executor import DevicePlanExecutor, run_program
from vyre.runtime.workers import call_uninterrupted
from vyre_spec import ArgumentError, BackendError, Plan, Program
from vyre_spec.arguments import Argument, Inputs, Sizes, Workgroups, grid
from vyre_spec.laws import Law
from vyre_spec.plans import validate_plan_or_raise
from vyre_spec.protocol import FEATURES
from vyre_spec.types import VALUES

type Schedule = Literal["gpu", "cuda", "cpu"]
"""The kind of processor for which an op lays out its work. All give the same bits."""

_open_lock = threading.Lock()
open_contexts: dict[str, DeviceContext] = {}
"""By device name. A backend's name maps to its default device."""


class DeviceInfo(NamedTuple):
    name: str
    description: str


class DeviceBackend(ABC):
    """Runs on the device of its inputs, or on its default device if they are all on the host.

    Results are device arrays if any input is one, and NumPy arrays otherwise. With `target`,
    programs are compiled for it instead of for the device's own.
    """

    name: str
    types = VALUES
    features = FEATURES
    schedule: Schedule = "gpu"

    def __init__(self, target: Target | None = None) -> None:
        self.target = target

    @abstractmethod
    def list_devices(self) -> list[DeviceInfo]:
        """Return the devices, best first, without opening any. Without a driver there are none."""

    @abstractmethod
    def open_device(self, device_name: str) -> Device:
        """Open the device that `list_devices` calls `device_name`, or raise BackendError."""

    def is_requested(self) -> bool:
        """Return whether an environment variable of this backend's own makes it the default."""
        return False

    def can_be_default(self) -> bool:
        """Return whether this backend is preferred to those after it in the registry."""
        return bool(self.list_devices())

    def find_default_devices(self) -> list[str]:
        """Return the names of the devices to try in turn, unless `VYRE_DEVICE` selects one."""
        return [device.name for device in self.list_devices()]

    def get_context(self, device_name: str | None = None) -> DeviceContext:
        """Return the context of `device_name` or of the default device, opening it on first use."""
        name = device_name or self.name
        return open_contexts.get(name) or call_uninterrupted(partial(self._open_context, name))

    def select_context(self, values: Iterable[object]) -> DeviceContext:
        """Return the context of the device arrays among `values`, or else the default one."""
        context = find_context(values)
        if context is None:
            return self.get_context()
        if context.backend_name != self.name:
            cause = f"backend {self.name!r} cannot use an array on device {context.device.name}"
            raise ArgumentError(cause, f"copy it with to_device(array, device={self.name!r})")
        return context

    def get_candidate_names(self, name: str) -> list[str]:
        """Return the devices that `name` can mean: the defaults if it is the backend's name."""
        requested_name = get_requested_device()
        if name != self.name:
            check_device_name("device", name, self.list_devices())
            return [name]
        if requested_name.startswith(f"{name}:"):
            check_device_name("VYRE_DEVICE", requested_name, self.list_devices())
            return [requested_name]
        return self.find_default_devices()

    def _open_context(self, name: str) -> DeviceContext:
        """Open the first candidate for `name` that works. A listed device can fail to open."""
        causes: dict[str, None] = {}
        fix = f"install a driver for backend {self.name!r}"
        with _open_lock:
            for device_name in self.get_candidate_names(name):
                try:
                    if device_name not in open_contexts:
                        open_contexts[device_name] = DeviceContext(self.open_device(device_name))
                    return open_contexts.setdefault(name, open_contexts[device_name])
                except BackendError as error:
                    causes[error.cause] = None
                    fix = error.fix
        raise BackendError("; ".join(causes) or f"backend {self.name!r} has no device", fix)

    @property
    def rewrites(self) -> tuple[Law, ...]:
        from vyre.compiler.passes import peephole, range_analysis  # slow to import

        return (*peephole.REWRITES, *range_analysis.generate_laws())

    @staticmethod
    def optimize(program: Program) -> Program:
        from vyre.compiler.passes.optimize import optimize_program  # slow to import

        return optimize_program(link_program(program))

    def run(
        self,
        program: Program,
        inputs: Inputs | None = None,
        *,
        sizes: Sizes | None = None,
        workgroups: Workgroups,
    ) -> dict[str, Any]:
        program = link_program(program)
        workgroup_counts = grid(program, workgroups)
        arguments = bind_inputs(program.buffers, inputs, sizes)
        values = [argument.data for argument in arguments.values()]
        context = self.select_context(values)
        with context.lock:
            results = run_program(context, self.target, program, arguments, workgroup_counts)
            return _return_results(context, results, values)

    def run_plan(
        self, plan: Plan, inputs: Inputs | None = None, *, sizes: Sizes | None = None
    ) -> dict[str, Any]:
        buffers = validate_plan_or_raise(plan).buffers
        return self.execute_plan(plan, bind_inputs(buffers, inputs, sizes))

    def execute_plan(
        self,
        plan: Plan,
        arguments: Mapping[str, Argument],
        overwritten: frozenset[str] = frozenset(),
    ) -> dict[str, Any]:
        """Run the valid `plan` on `arguments`. The `overwritten` buffers are not zeroed first."""
        values = [argument.data for argument in arguments.values()]
        context = self.select_context(values)
        with context.lock:
            executor = DevicePlanExecutor(context, self.target, overwritten)
            with context.errors.raise_pending_errors_first():
                results = launch_graph.run_plan(plan, arguments, executor)
            return _return_results(context, results, values)


def synchronize() -> None:
    """Wait for every open device, and raise the first error of this thread or a finished one."""
    for context in dict.fromkeys(open_contexts.copy().values()):
        context.synchronize()


def find_context(values: Iterable[object]) -> DeviceContext | None:
    """Return the context of the device arrays among `values`, or None if there are none."""
    context = None
    for value in values:
        if type(value) is DeviceArray and value.context is not context:
            if context is not None:
                check_same_device(context, value.context)
            context = value.context
    return context


@cache
def get_requested_device() -> str:
    """Return the value of `VYRE_DEVICE`, which is read once, or an empty string."""
    return os.environ.get("VYRE_DEVICE", "").strip()


def check_device_name(setting: str, name: object, devices: Sequence[DeviceInfo]) -> None:
    """Raise BackendError unless `name`, the value of `setting`, is the name of one of `devices`."""
    if name not in [device.name for device in devices]:
        choices = "; ".join(f"{device.name}, {device.description}" for device in devices)
        fix = f"use a name from vyre.list_devices() ({choices or 'it is empty'})"
        raise BackendError(f"{setting}={name!r} matches no device", fix)


def _return_results(
    context: DeviceContext, results: dict[str, DeviceArray], input_values: Sequence[object]
) -> dict[str, Any]:
    """Return `results`, downloaded from `context` unless `input_values` has a device array."""
    results = {
        name: context.copy_array(array, name) if array.allocation.buffer.is_borrowed else array
        for name, array in results.items()
    }
    if DeviceArray in map(type, input_values):
        context.device.flush_if_needed()
        return results
    return dict(zip(results, move_to_host(context, list(results.values())), strict=True))
