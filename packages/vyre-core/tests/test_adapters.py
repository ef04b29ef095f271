"""WebGPU's default limits, tested in subprocesses, and other drivers, tested with fake adapters."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from vyre.backends.wgpu import adapters
from vyre.backends.wgpu.probes import TargetProber
from vyre_spec import BackendError
from vyre_spec.certificate import load_certificate

SCRIPT = """
import json
import vyre
from vyre.backends.registry import get_context
from vyre_spec import U32, Builder, LimitError

def try_program(storage=1, uniforms=0, size=1, shared=1, private=1, trap=False):
    b = Builder(workgroup_size=size)
    out = b.read_write("out", U32)
    sources = [b.read_only(f"s{k}", U32) for k in range(storage - 1)]
    sources += [b.uniform(f"u{k}", U32, 20) for k in range(uniforms)]
    scratch = b.workgroup("shared", U32, shared), b.private("private", U32, private)
    with b.if_(b.local_id() == 0), b.loop(out.length) as k:
        for item in scratch:
            item[k] = 1
        out[k] = sum(item[k] for item in (*sources, *scratch))
        if trap:
            b.trap("unused")
    inputs = {item.buffer.name: [1] * 20 for item in sources}
    try:
        return vyre.run(b.build(), inputs, sizes={"out": 1}, workgroups=1)["out"].tolist()
    except LimitError as error:
        return str(error)

gpu = get_context().device.gpu
at_limit = try_program(storage=8, uniforms=11, size=256, shared=4096)
over_limit = {"storage": 9, "uniforms": 12, "size": 257, "shared": 4097, "private": 2049}
over_limit = [try_program(**{name: count}) for name, count in over_limit.items()]
over_limit.append(try_program(8, trap=True))
adapter_name = get_context().device.adapter.device
print(json.dumps([adapter_name, [*gpu.features], gpu.limits, at_limit, over_limit]))
"""


@pytest.fixture
def run_python(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_LIMITS", "webgpu")
    monkeypatch.delenv("VYRE_DEVICE", raising=False)

    def run_process(*arguments, status=0):
        argv = [sys.executable, *arguments]
        process = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == status, process.stdout + process.stderr
        return process.stderr if status else process.stdout

    return run_process


def test_vyre_limits_enforces_webgpu_defaults(run_python):
    device, features, limits, at_limit, over_limit = json.loads(run_python("-c", SCRIPT))
    assert features == []
    expected = {
        "max-buffer-size": 268_435_456,
        "max-storage-buffer-binding-size": 134_217_728,
        "max-uniform-buffer-binding-size": 65_536,
        "max-uniform-buffers-per-shader-stage": 12,
        "max-compute-workgroup-storage-size": 16_384,
        "max-compute-invocations-per-workgroup": 256,
        "min-storage-buffer-offset-alignment": 256,
    } | ({} if "llvmpipe" in device else {"max-storage-buffers-per-shader-stage": 8})
    assert {name: limits[name] for name in expected} == expected
    assert at_limit == [7 + 11 + 2]
    limit_names = (
        "storage-buffers",
        "uniform-buffers",
        "invocations",
        "storage-size",
        "private",
        " is 8.",
    )
    for message, words in zip(over_limit, limit_names, strict=True):
        assert words in message
        assert "unset VYRE_LIMITS" in message


@pytest.mark.long
def test_certificate_records_webgpu_default_limits(run_python, tmp_path):
    corpus = "--suites", "limits", "programs", "--programs", "20", "--jobs", "1"
    run_python("-m", "vyre_conform", "run", *corpus, "--report", "c.json")
    certificate = load_certificate((tmp_path / "c.json").read_bytes())
    assert certificate.backend.adapter.endswith(", held to WebGPU's default limits")
    assert any("invocations-per-workgroup is 256" in item for item in certificate.limits)


def test_vyre_limits_rejects_unknown_value(run_python, monkeypatch):
    monkeypatch.setenv("VYRE_LIMITS", "1")
    script = "import vyre; vyre.to_device(b'x')"
    assert "set it to webgpu" in run_python("-c", script, status=1)


def create_fake_adapter(api, **handle):
    handle.setdefault("info", {"vendor": ""})
    return adapters.Adapter(0, "GPU", api, "DiscreteGPU", "", SimpleNamespace(**handle))


def test_binding_size_is_capped_to_u32(monkeypatch):
    name = "max-storage-buffer-binding-size"
    metal = create_fake_adapter(
        "Metal", limits={name: 14 << 30}, features=(), request_device_sync=dict
    )
    monkeypatch.setattr(adapters, "uses_default_webgpu_limits", lambda: False)
    assert adapters.open_adapter(metal)["required_limits"] == {name: 2**32 - 16}
    assert str(metal) == "GPU through Metal"


@pytest.mark.parametrize(
    ("api", "driver", "trusted"),
    [("Vulkan", "NVIDIA", True), ("Vulkan", "NVK", False), ("D3D12", "", False)],
)
def test_prober_trusts_only_nvidia_vulkan_and_features_that_compile(api, driver, trusted):
    def raise_compile_error(*_, **__):
        raise BackendError("the driver refused a valid program", "report this")

    gpu = SimpleNamespace(features={"subgroup", "shader-int64", "shader-f64"})
    target = TargetProber(
        SimpleNamespace(
            adapter=create_fake_adapter(api, info={"vendor_id": 0x10DE, "vendor": driver}), gpu=gpu
        )
    )
    target.fused_fma = True
    target._run_probe = raise_compile_error
    assert (target.keeps_fma, target.base_target.misfolds_negation) == (trusted, True)
    assert (target.subgroup_size, target.float64, target.converts_f16) == (0, False, False)
