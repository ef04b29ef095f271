"""Has the driver compile PTX, with few enough registers to keep a multiprocessor busy."""

from enum import IntEnum

from vyre.backends.cuda.driver import PrimaryContext
from vyre.backends.cuda.launches import CudaKernel
from vyre.backends.cuda.resources import ResourceTracker
from vyre.compiler.llvm.cuda_abi import KernelLayout

_MULTIPROCESSOR_REGISTERS = 1 << 16


class _FunctionAttribute(IntEnum):
    LOCAL_SIZE_BYTES = 3
    NUM_REGS = 4
    MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


def load_kernel(
    context: PrimaryContext, resources: ResourceTracker, ptx: str, layout: KernelLayout
) -> CudaKernel:
    """Load the kernel with `layout` from `ptx` in `context`. `resources` unloads it.

    A multiprocessor that holds only one block is idle at each barrier. So such a kernel is compiled
    again for two blocks, and that version is used if it spills no more registers.
    """

    def load_module(text: str) -> CudaKernel:
        module = context.query("cuModuleLoadData", text.encode())
        function = context.query("cuModuleGetFunction", module, layout.symbol.encode())
        kernel = CudaKernel(function, layout)
        resources.track(kernel, "cuModuleUnload", module)
        if layout.dynamic_shared_bytes:
            attribute = _FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            context.call("cuFuncSetAttribute", function, attribute, layout.dynamic_shared_bytes)
        return kernel

    def get_attribute(kernel: CudaKernel, attribute: _FunctionAttribute) -> int:
        return context.query("cuFuncGetAttribute", attribute, kernel.function)

    kernel = load_module(ptx)
    block_registers = layout.block_size * get_attribute(kernel, _FunctionAttribute.NUM_REGS)
    if "bar.sync" not in ptx or 2 * block_registers <= _MULTIPROCESSOR_REGISTERS:
        return kernel
    bounded = load_module(ptx.replace("\n.reqntid", "\n.minnctapersm 2\n.reqntid"))
    return min(bounded, kernel, key=lambda x: get_attribute(x, _FunctionAttribute.LOCAL_SIZE_BYTES))
