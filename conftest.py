import gc
import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

# Tests patch the compiler and count compilations. Those of the disk cache turn it back on.
os.environ["VYRE_NO_CACHE"] = "1"
gc.set_threshold(50_000)  # programs are many small objects, which reference counting frees
settings.register_profile(
    "vyre", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("vyre"), max_examples=2000)
settings.register_profile("exhaustive", settings.get_profile("vyre"), max_examples=16_000)
settings.load_profile("vyre")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the whole matrix, not a sample")
    parser.addoption("--gpu", action="store_true", help="run the tests that need an NVIDIA GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: deselected unless --long is given")
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU; --gpu selects only these")
    config.addinivalue_line("markers", "sample(stride): all but every `stride`th case are `long`")


@pytest.hookimpl(tryfirst=True)  # so that -k and -m select from the same sample
def pytest_collection_modifyitems(config, items):
    deselect_items(config, items, lambda x: bool(x.get_closest_marker("gpu")) != config.option.gpu)
    case_counts = Counter()
    for item in items:
        if marker := item.get_closest_marker("sample"):
            if case_counts[item.function] % marker.args[0]:
                item.add_marker("long")
            case_counts[item.function] += 1
    if not config.getoption("--long"):
        deselect_items(config, items, lambda item: item.get_closest_marker("long"))


def deselect_items(config, items, predicate):
    config.hook.pytest_deselected(items=list(filter(predicate, items)))
    items[:] = [item for item in items if not predicate(item)]


@pytest.fixture
def take_sample(pytestconfig):
    """Return a function that gives every `stride`th of `items`, or all of them with --long."""
    return lambda items, stride: items if pytestconfig.getoption("--long") else items[::stride]


@pytest.fixture
def fewer_ops():
    """Return options that skip the ops that `test_ops.py` checks, which are slow to compile."""
    families = "compiler_primitives compression crypto data_movement decode detect encode graph"
    return "--skip-ops", *families.split(), "hash", "rule", "similarity", "sort", "stats", "string"


@pytest.fixture
def cluster(tmp_path):
    """Start a Dask scheduler and two workers on loopback. Yield the address and the workers."""

    def start_process(module, *arguments):
        argv = [sys.executable, "-m", f"distributed.cli.{module}", "--host", "127.0.0.1"]
        argv += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        argv += ["--scheduler-file", "scheduler.json", *arguments]
        process = subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.DEVNULL)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def wait_for_address():
        for _ in range(2400):
            with suppress(OSError, ValueError):
                return json.loads((tmp_path / "scheduler.json").read_bytes())["address"]
            time.sleep(0.05)
        raise AssertionError(f"the scheduler did not write its address to {tmp_path} in 120 s")

    with ExitStack() as stack:
        start_process("dask_scheduler", "--port", "0")
        address = wait_for_address()
        workers = [start_process("dask_worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        yield SimpleNamespace(address=address, workers=workers)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """Turn the disk cache on, in a directory that does not exist yet, and return its path."""
    monkeypatch.delenv("VYRE_NO_CACHE")
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def set_default_device(monkeypatch):
    """Yield a function that selects the default device, in this process and in its children."""
    from vyre.runtime.backend import get_requested_device

    def select_device(name):
        monkeypatch.setenv("VYRE_DEVICE", name)
        get_requested_device.cache_clear()
        return name

    yield select_device
    get_requested_device.cache_clear()


@pytest.fixture
def on_wgpu(set_default_device):
    """Make wgpu the default device."""
    set_default_device("wgpu")


@pytest.fixture(params=["cpu", "wgpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def default_device(request, set_default_device):
    """Make each device the default in turn, and return its name."""
    return set_default_device(request.param)


@pytest.fixture
def no_graphics_driver(monkeypatch):
    """Hide every adapter from child processes, and leave the choice of a device to them."""
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"):
        monkeypatch.setenv(name, "none")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name in ("VYRE_DEVICE", "VYRE_ADAPTER", "VYRE_LIMITS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def isolated_caches():
    """Clear wgpu's kernels before and after a test that patches the compiler, and when called."""
    from vyre.backends.registry import get_context
    from vyre.compiler.wgsl.rules import create_rule_table

    def clear_caches():
        create_rule_table.cache_clear()
        get_context("wgpu").kernels.entries.clear()

    clear_caches()
    yield clear_caches
    clear_caches()
