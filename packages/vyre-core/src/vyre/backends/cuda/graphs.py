"""CUDA graphs, which enqueue a sequence of launches in one call."""

import ctypes
from collections.abc import Sequence
from ctypes import c_uint, c_void_p

from vyre.backends.cuda.driver import PrimaryContext
from vyre.backends.cuda.launches import CudaLaunch
from vyre.backends.cuda.resources import ResourceTracker


class _KernelNodeParameters(ctypes.Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v1`."""

    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("parameters", c_void_p),
        ("extra", c_void_p),
    )


class CudaGraph:
    """A chain of `launches` in `context`, each of one grid and with its inline uniforms.

    `resources` destroys it after the last reference.
    """

    def __init__(
        self,
        context: PrimaryContext,
        resources: ResourceTracker,
        launches: Sequence[tuple[CudaLaunch, bytes]],
    ) -> None:
        self._context = context
        self._launches = launches
        self._status_offsets = [0] * len(launches)
        self._nodes: list[int] = []
        graph = context.query("cuGraphCreate", 0)
        resources.track(self, "cuGraphDestroy", graph)
        for index in range(len(launches)):
            dependencies = (c_void_p * 1)(*self._nodes[-1:])
            parameters = ctypes.byref(self._describe_node(index, 0))
            arguments = graph, dependencies if index else None, min(index, 1), parameters
            self._nodes.append(context.query("cuGraphAddKernelNode", *arguments))
        self._executable = context.query("cuGraphInstantiateWithFlags", graph, 0)
        resources.track(self, "cuGraphExecDestroy", self._executable)

    def enqueue(self, status_offsets: list[int]) -> None:
        """Enqueue the launches, whose statuses start at the words `status_offsets`."""
        if status_offsets != self._status_offsets:
            old_offsets = self._status_offsets
            self._status_offsets = [-1] * len(old_offsets)  # unknown, if this is interrupted
            for index, offset in enumerate(status_offsets):
                if offset != old_offsets[index]:
                    parameters = ctypes.byref(self._describe_node(index, offset))
                    arguments = self._executable, self._nodes[index], parameters
                    self._context.call("cuGraphExecKernelNodeSetParams", *arguments)
            self._status_offsets = status_offsets
        self._context.call("cuGraphLaunch", self._executable, None)

    def _describe_node(self, index: int, status_offset: int) -> _KernelNodeParameters:
        launch, scalar_bytes = self._launches[index]
        launch.scalars[:] = scalar_bytes
        launch.status[0] = launch.status_address + 4 * status_offset
        layout = launch.kernel.layout
        return _KernelNodeParameters(
            launch.kernel.function,
            tuple(launch.block_counts),
            (layout.block_size, 1, 1),
            layout.dynamic_shared_bytes,
            ctypes.addressof(launch.parameter_pointers),
        )
