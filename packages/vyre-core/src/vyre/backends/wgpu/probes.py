"""Probes: small programs that measure a driver's behavior when a shader first depends on it."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vyre.backends.wgpu.adapters import Adapter
from vyre.compiler.wgsl.relevant_options import find_relevant_options
from vyre.compiler.wgsl.target import PORTABLE, WgslTarget
from vyre_spec import F16, F32, F64, U32, U64, BackendError, Builder, Program, Value
from vyre_spec.program import Floats

_NVIDIA_VENDOR_ID = 0x10DE
_SOFTWARE_UNSHARED_OPERATIONS = 20_000
"""Mesa compiles this many operations in about three seconds."""
_GPU_VECTORIZE_THRESHOLD = 1 << 21
"""A launch of this many invocations saturates a GPU."""
_PROBE_ITERATIONS = 70_000
"""More iterations than the known loop cap allows."""
_NVIDIA_SUBGROUP_SIZE = 32
_OPERATIONS = ("add", "sub", "mul", "fma")

type _Case = tuple[str, float, float, float]
"""One of `_OPERATIONS`, and its operands."""


def _get_special_cases(max_finite: float) -> list[_Case]:
    """Return cases of overflow, infinity, NaN and signed zero. WGSL promises none of them.

    `max_finite` is the largest finite value of the float type under test.
    """
    infinity = math.inf
    pairs = [
        (max_finite, max_finite),
        (-max_finite, max_finite),
        (-max_finite, -max_finite),
        (math.nan, 0.0),
    ]
    pairs += [(infinity, 1.0), (-1.0, infinity), (infinity, infinity), (infinity, -infinity)]
    pairs += [(1.0, math.nan), (infinity, 0.0), (0.0, -infinity), (1.0, -1.0), (-1.0, -1.0)]
    pairs += [(-0.0, -0.0), (-0.0, 0.0), (0.0, -0.0), (-1.0, 0.0), (-0.0, -1.0)]
    return [(operation, x, y, 0.0) for operation in ("add", "sub", "mul") for x, y in pairs]


def _compute_expected(cases: Sequence[_Case], dtype: type[np.floating]) -> NDArray[Any]:
    """Return the IEEE 754 result of each of `cases`, as `dtype`.

    An `fma` is exact here only for f32 operands whose result f64 does not round to a tie.
    """
    operations = [_OPERATIONS.index(case[0]) for case in cases]
    x, y, z = np.array([case[1:] for case in cases]).T
    with np.errstate(all="ignore"):
        return np.asarray(np.choose(operations, [x + y, x - y, x * y, x * y + z]), dtype)


def _match_floats(actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where `actual` equals `expected` bit for bit. Any NaN matches any other."""
    is_same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    return np.asarray(is_same | (np.isnan(actual) & np.isnan(expected)))


class ProbedDevice(Protocol):
    """The part of `WgpuDevice` that probes use."""

    adapter: Adapter
    gpu: Any

    def run_probe(
        self, program: Program, target: WgslTarget, input_words: Sequence[int], output_count: int
    ) -> list[int]: ...


class TargetProber:
    """Finds the `WgslTarget` options of `device`. Each probe runs once, on first use."""

    def __init__(self, device: ProbedDevice) -> None:
        self.device = device
        adapter = device.adapter
        # NVIDIA's behavior is known only for its proprietary Vulkan driver. Mesa's NVK has the same
        # vendor id, and on D3D12 `fma` becomes HLSL's `mad`, which need not be fused.
        driver_name = adapter.handle.info["vendor"]
        self._is_nvidia = driver_name == "NVIDIA" and adapter.api == "Vulkan"
        self._is_nvk = driver_name == "NVK"
        # Somewhat past these limits, the drivers overflow their stacks or exhaust memory.
        max_operations = max_dependency_depth = None
        if "SwiftShader" in adapter.device:
            max_operations = 20_000
        elif adapter.api.startswith("OpenGL") and "Mesa" in adapter.driver:
            max_operations = 30_000
            max_dependency_depth = 8_000
        self.base_target = WgslTarget(
            loop_cap=True,
            native_floats=False,
            int64="shader-int64" in device.gpu.features,
            # Lavapipe recompiles a shader for the values in its uniform buffers, and can crash.
            uniform_buffers=not (adapter.api == "Vulkan" and "llvmpipe" in adapter.device),
            max_operations=max_operations,
            max_dependency_depth=max_dependency_depth,
            max_unshared_operations=(
                _SOFTWARE_UNSHARED_OPERATIONS
                if adapter.kind == "CPU"
                else PORTABLE.max_unshared_operations
            ),
            misfolds_negation=adapter.handle.info["vendor_id"] == _NVIDIA_VENDOR_ID,
            drops_dispatches=adapter.runs_on_metal,
            vectorize_threshold=0 if adapter.kind == "CPU" else _GPU_VECTORIZE_THRESHOLD,
        )
        """The options known without a probe. Every other option has its conservative value."""

    def get_target(self, program: Program) -> WgslTarget:
        """Return the target for `program`, running only the probes that can affect its shader.

        The caller holds the device's lock. Equal programs get equal targets.
        """
        options = {name: getattr(self, name) for name in sorted(find_relevant_options(program))}
        return replace(self.base_target, **options)

    @cached_property
    def loop_cap(self) -> bool:
        """Whether the driver ends a long loop early."""

        def count_iterations(b: Builder, stop: Value) -> Value:
            state = b.var(0)
            with b.loop(stop) as iteration:
                state.set(state.max(iteration ^ (state >> 31)))
            return state

        return self._run_probe(count_iterations, [[_PROBE_ITERATIONS]]) != [_PROBE_ITERATIONS - 1]

    @cached_property
    def subgroup_size(self) -> int:
        """The subgroup size if lanes follow the local index, and otherwise 0.

        WGSL does not promise that order, and a driver may change it in each shader, so only a known
        driver is probed.
        """
        if not self._is_nvidia or "subgroup" not in self.device.gpu.features:
            return 0
        size = _NVIDIA_SUBGROUP_SIZE
        values = np.arange(1, 101) ** 3
        sums = self._try_probe(lambda b, x: b.scan("add", x), [values.tolist()], subgroup_size=size)
        return size if sums == (values.cumsum() - values).tolist() else 0

    @cached_property
    def native_floats(self) -> bool:
        return self._f32_properties["follows IEEE 754"]

    @cached_property
    def keeps_subnormals(self) -> bool:
        return self._f32_properties["keeps subnormals"]

    @cached_property
    def fused_fma(self) -> bool:
        """Whether an `fma` rounds once. NVK splits one in some shaders that reuse its product."""
        return not self._is_nvk and self._f32_properties["fuses"] and self._fuses_shared_product

    @cached_property
    def keeps_fma(self) -> bool:
        """Whether no `fma` is ever split. No probe can show that, so it depends on the vendor."""
        return self._is_nvidia and self.fused_fma

    @cached_property
    def float64(self) -> bool:
        """Whether f64 `+` and `*` compile and follow IEEE 754, subnormals included."""
        if not self.base_target.int64 or "shader-f64" not in self.device.gpu.features:
            return False
        ulp = 2.0**-52
        pairs = [(1, ulp / 2), (1 + ulp, ulp / 2), (1 + ulp, 1.5), (1 + 3 * ulp, 1.5)]
        pairs += [(5e-324, 1e-310), (1e-310, 0.3), (1e-160, 1e-160)]
        cases = [(operation, x, y, 0.0) for operation in ("add", "mul") for x, y in pairs]
        cases += [case for case in _get_special_cases(sys.float_info.max) if case[0] != "sub"]

        def compute_word(b: Builder, is_sum: Value, *words: Value) -> Value:
            x = b.vector(*words[:2]).bitcast(F64)
            y = b.vector(*words[2:]).bitcast(F64)
            bits = (is_sum != 0).select(x + y, x * y).bitcast(U64)
            return (bits >> ((b.position() & 1) * 32)).cast(U32)

        # Each case takes two invocations, one for each word of its result.
        rows = [
            (case[0] == "add", *np.array(case[1:3], np.float64).view(np.uint32)) for case in cases
        ]
        columns = np.array(rows, np.uint32).repeat(2, axis=0).T.tolist()
        result_words = self._try_probe(compute_word, columns, float64=True)
        if result_words is None:
            return False
        actual = np.array(result_words, np.uint32).view(np.float64)
        return bool(_match_floats(actual, _compute_expected(cases, np.float64)).all())

    @cached_property
    def converts_f16(self) -> bool:
        """Whether f16 conversions are exact. WGSL leaves that open, so only NVIDIA is probed."""
        if not self._is_nvidia:
            return False
        ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**-25, 3 * 2.0**-25, 65_520]
        others = [0, 65_519, 1.0007, 2.0**-20, 2.0**-140, 1e30, np.inf]
        magnitudes = np.array([*ties, *others], np.float32)
        x = np.append(magnitudes, -magnitudes)
        with np.errstate(over="ignore"):
            expected = x.astype(np.float16).astype(np.float32).view(np.uint32)

        def round_through_f16(_: Builder, word: Value) -> Value:
            return word.bitcast(F32).cast(F16).cast(F32).bitcast(U32)

        actual = self._try_probe(round_through_f16, [x.view(np.uint32).tolist()], converts_f16=True)
        return bool(actual == expected.tolist())

    @cached_property
    def speculate(self) -> bool:
        return self.native_floats and not self.keeps_subnormals

    @cached_property
    def _f32_properties(self) -> dict[str, bool]:
        """Whether each property of f32 arithmetic holds. One shader tests them all."""
        ulp = 2.0**-23
        subnormal = 2.0**-140
        max_finite = float(np.finfo(np.float32).max)
        cases_by_property: dict[str, list[_Case]] = {
            "follows IEEE 754": [
                ("add", 1, ulp / 2, 0),
                ("add", 1 + ulp, ulp / 2, 0),
                ("add", -1, -0.75 * ulp, 0),
                ("mul", 1 + ulp, 1.5, 0),
                ("mul", 1 + 3 * ulp, 1.5, 0),
                *_get_special_cases(max_finite),
            ],
            "keeps subnormals": [
                ("add", subnormal, subnormal, 0),
                ("mul", subnormal, 2.0**100, 0),
                ("mul", 2.0**-70, 1.5 * 2.0**-79, 0),
            ],
            "fuses": [
                ("fma", 1 + ulp, 1 + ulp, -1 - 2 * ulp),
                ("fma", 1 + 3 * ulp, 1.5, 2.0**-50),
                ("fma", max_finite, 2, -max_finite),
                ("fma", max_finite, -2, -max_finite),
                ("fma", max_finite, 2, -math.inf),
                ("fma", math.inf, 0, 1),
                ("fma", math.inf, 1, -math.inf),
                ("fma", 1, 1, math.nan),
                ("fma", 1, -1, 1),
                ("fma", -1, 0, -0.0),
                ("fma", -1, 0, 0),
            ],
        }
        cases = [case for group in cases_by_property.values() for case in group]

        def apply_operation(b: Builder, operation: Value, *words: Value) -> Value:
            # Separate operands for each operation, so that the driver shares nothing between them.
            values = [word.bitcast(F32) for word in words]
            result = b.apply("fma", *values[:3])
            for index, name in enumerate(_OPERATIONS[:3]):
                operands = values[3 + 2 * index : 5 + 2 * index]
                result = (operation == index).select(b.apply(name, *operands), result)
            return result.bitcast(U32)

        operations = [_OPERATIONS.index(case[0]) for case in cases]
        x, y, z = np.array([case[1:] for case in cases], np.float32).view(np.uint32).T.tolist()
        result_words = self._run_probe(
            apply_operation, [operations, x, y, z, *[x, y] * 3], floats="fast"
        )
        actual = np.array(result_words, np.uint32).view(np.float32)
        matches = iter(_match_floats(actual, _compute_expected(cases, np.float32)))
        return {
            name: all(list(islice(matches, len(group))))
            for name, group in cases_by_property.items()
        }

    @cached_property
    def _fuses_shared_product(self) -> bool:
        """Whether an `fma` rounds once in a shader that also computes its product."""

        def xor_fma_with_product(b: Builder, *words: Value) -> Value:
            x, y, z = (word.bitcast(F32) for word in words)
            return b.apply("fma", x, y, z).bitcast(U32) ^ (x * y).bitcast(U32)

        ulp = 2.0**-23
        operands = np.array([[1 + ulp], [1 + ulp], [-1 - 2 * ulp]], np.float32).view(np.uint32)
        fused, product = np.array([ulp * ulp, 1 + 2 * ulp], np.float32).view(np.uint32).tolist()
        actual = self._run_probe(xor_fma_with_product, operands.tolist(), floats="fast")
        return bool(actual == [fused ^ product])

    def _try_probe(
        self, compute: Callable[..., Value], columns: Sequence[Sequence[int]], **options: Any
    ) -> list[int] | None:
        """Return `_run_probe` of `compute` and `columns`, or None if the driver rejects it.

        A driver may list a feature and still reject a shader that uses it.
        """
        try:
            return self._run_probe(compute, columns, **options)
        except BackendError:
            return None

    def _run_probe(
        self,
        compute: Callable[..., Value],
        columns: Sequence[Sequence[int]],
        *,
        floats: Floats = "exact",
        **options: Any,
    ) -> list[int]:
        """Run `compute` on each row of `columns`, in one workgroup, and return its u32 results.

        The shader is compiled with the float mode `floats` and the `WgslTarget` fields in
        `options`.
        """
        row_count = len(columns[0])
        b = Builder(workgroup_size=row_count, floats=floats)
        operands = b.read_only("operands", U32)
        row = b.position()
        result = compute(b, *[operands[row + k * row_count] for k in range(len(columns))])
        b.read_write("results", U32)[row] = result
        input_words = [word for column in columns for word in column]
        target = WgslTarget(uniform_buffers=self.base_target.uniform_buffers, **options)
        return self.device.run_probe(b.build(), target, input_words, row_count)
