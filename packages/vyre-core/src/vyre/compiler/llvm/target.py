"""The options that describe a processor to the LLVM code generator."""

from dataclasses import dataclass
from functools import cached_property

from vyre.compiler.target import Target


@dataclass(frozen=True, kw_only=True)
class LlvmTarget(Target):
    """A processor, in LLVM's terms. `features` is a list such as `+avx2,+fma,-avx512f`."""

    triple: str
    processor: str
    features: str = ""
    llvmlite_version: str = ""
    lane_count: int | None = None
    """The number of invocations in every gang. By default a cost model selects it."""

    @cached_property
    def _enabled_features(self) -> frozenset[str]:
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))

    @property
    def atomic_bits(self) -> int:
        return 64

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_avx512(self) -> bool:
        """Whether there are mask registers, gathers and scatters."""
        return self._enabled_features >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"}

    @property
    def register_lane_count(self) -> int:
        """The number of 32-bit lanes in one vector register."""
        return 16 if self.has_avx512 else 8 if "avx2" in self._enabled_features else 4

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or "fma" in self._enabled_features

    @property
    def has_rounding(self) -> bool:
        """Whether `floor`, `ceil`, `round` and `trunc` are instructions."""
        return not self.is_x86 or "sse4.1" in self._enabled_features

    @property
    def has_f16_conversion(self) -> bool:
        return not self.is_x86 or "f16c" in self._enabled_features

    def has_masked_store(self, element_bytes: int) -> bool:
        """Return whether one instruction stores some lanes of `element_bytes` bytes each."""
        return self.has_avx512 or (element_bytes >= 4 and "avx2" in self._enabled_features)


@dataclass(frozen=True, kw_only=True)
class CudaTarget(LlvmTarget):
    """An NVIDIA GPU. `processor` is a PTX architecture, such as `sm_90`."""

    triple: str = "nvptx64-nvidia-cuda"
    max_shared_bytes: int
    """The most shared memory that one thread block can have."""

    @property
    def is_ampere_or_newer(self) -> bool:
        """Whether there are instructions for bf16, and for reducing integers across a warp."""
        return int(self.processor.removeprefix("sm_")) >= 80
