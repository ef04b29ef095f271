"""The code of a wgpu kernel binary, which is all that is needed once a program is compiled."""

from dataclasses import dataclass

from vyre.compiler.lowering.traps import TrapSite
from vyre.compiler.wgsl.layout import Binding, KernelLayout
from vyre.compiler.wgsl.target import WgslTarget
from vyre.record_codec import RecordCodec
from vyre_spec import Access
from vyre_spec.statements import Location


@dataclass(frozen=True)
class ShaderCode:
    wgsl: str
    layout: KernelLayout
    target: WgslTarget
    declared_accesses: dict[str, Access]
    """By buffer name. A workaround for a driver bug may bind a buffer with another access."""


SHADER_CODEC = RecordCodec(
    ShaderCode, KernelLayout, WgslTarget, Binding, Access, TrapSite, Location
)
