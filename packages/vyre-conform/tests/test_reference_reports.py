"""The reference's errors quote a kernel's source, and never read a file that a program names."""

import linecache

import numpy as np
import pytest

import vyre
from vyre_conform import reference
from vyre_spec import U32, Builder, dumps, loads
from vyre_spec.statements import Location


@vyre.kernel(workgroup_size=4)
def swap_without_barrier(data: vyre.InOut[vyre.u32]):
    value = data[vyre.local_id() ^ 1]
    data[vyre.local_id()] = value


@vyre.kernel(workgroup_size=4)
def allocate_indices(counter: vyre.InOut[vyre.u32], out: vyre.Out[vyre.u32]):
    out[vyre.local_id()] = vyre.atomic_add(counter, 0, 1)


def test_race_report_quotes_both_source_lines():
    with pytest.raises(reference.RaceError) as raised:
        swap_without_barrier[4](np.zeros(4, np.uint32), backend="reference")
    assert "`value = data[vyre.local_id() ^ 1]`" in str(raised.value)
    assert "`data[vyre.local_id()] = value`" in str(raised.value)


def test_order_report_quotes_source_line():
    arrays = np.zeros(1, np.uint32), np.zeros(4, np.uint32)
    with pytest.raises(reference.OrderError) as raised:
        allocate_indices[4](*arrays, backend="reference", check=["order"])
    assert "`out[vyre.local_id()] = vyre.atomic_add(counter, 0, 1)`" in str(raised.value)


@pytest.mark.parametrize(
    ("cache_entry", "line"),
    [
        (None, 1),
        ((lambda: "private text\n",), 1),
        ((0, None, ["private text\n"], ""), 0),
        ((0, None, ["private text\n"], ""), 2),
    ],
    ids=["not cached", "lazy entry", "before the first line", "after the last line"],
)
def test_report_quotes_ir_unless_line_is_cached(cache_entry, line, tmp_path, monkeypatch):
    path = tmp_path / "notes.txt"
    path.write_text("private text\n")
    if cache_entry:
        monkeypatch.setitem(linecache.cache, str(path), cache_entry)
    builder = Builder(workgroup_size=2)
    builder.at = Location(file=str(path), line=line)
    builder.read_write("out", U32)[0] = 1
    with pytest.raises(reference.RaceError) as raised:
        reference.run(loads(dumps(builder.build())), sizes={"out": 1}, workgroups=1)
    assert f"notes.txt:{line} (`out[0" in str(raised.value)
    assert "private text" not in str(raised.value)
