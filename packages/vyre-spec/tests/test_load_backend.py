import importlib.metadata
import sys
from types import SimpleNamespace

import pytest

from vyre_spec import BackendError, backend, load_backend


class ExampleBackend:
    name = "example"

    def run(self, program, inputs=None, *, sizes=None, workgroups):
        return {}


TARGET = "example_module:ExampleBackend"


@pytest.fixture
def registry(monkeypatch):
    """Replace the installed entry points with `targets`, and count their scans."""
    state = SimpleNamespace(targets={"example": TARGET}, scan_count=0)

    def scan_entry_points(group):
        state.scan_count += 1
        return [importlib.metadata.EntryPoint(*item, group) for item in state.targets.items()]

    monkeypatch.setattr(importlib.metadata, "entry_points", scan_entry_points)
    module = SimpleNamespace(ExampleBackend=ExampleBackend)
    monkeypatch.setitem(sys.modules, "example_module", module)
    backend._get_cached_registry.cache_clear()
    yield state
    backend._get_cached_registry.cache_clear()


@pytest.mark.parametrize("name", ["example", TARGET])
def test_repeated_load_scans_entry_points_once(registry, name):
    first = load_backend(name)
    second = load_backend(name)
    assert type(first) is type(second) is ExampleBackend
    assert first is not second
    assert registry.scan_count == 1


def test_load_finds_backend_installed_after_first_scan(registry):
    with pytest.raises(BackendError):
        load_backend("new")
    registry.targets["new"] = TARGET
    assert type(load_backend("new")) is ExampleBackend
