"""The commands lose no data through their output paths."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from vyre import cli
from vyre_spec import U32, Builder, VyreError, dumps
from vyre_support.output_files import check_outputs, write_file

pytestmark = pytest.mark.skipif(os.name == "nt", reason="it needs links, FIFOs and /dev/fd")
RUN = "run program.json -w 1 -s first=1 -s second=1 --backend reference"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    builder = Builder(workgroup_size=1)
    builder.read_write("first", U32)[0] = 1
    builder.read_write("second", U32)[0] = 2
    Path("program.json").write_text(dumps(builder.build()))
    Path("old").write_text("old\n")
    Path("hard_link").hardlink_to("old")
    Path("link").symlink_to("old")
    Path("dangling_link").symlink_to("new")
    Path("directory_link").symlink_to(".")
    os.mkfifo("fifo")


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} -o first=new -o second=new",
        f"{RUN} -o first=a/b/new -o second=a/c/../b/new",
        f"{RUN} -o first=new -o second=dangling_link",
        f"{RUN} -o first=new -o second=directory_link/new",
        f"{RUN} -o first=old -o second=hard_link",
        f"{RUN} -o first=link -o second=old",
        f"{RUN} -o first=fifo -o second=./fifo",
        f"{RUN} -o first=new -o second=new/child",
        f"{RUN} -o first=new/child -o second=new",
        f"{RUN} -o first=new -o second=/dev/fd/999",
        f"{RUN} -o first=program.json",
        "lower program.json -o old --manifest link",
        "lower program.json -o directory_link/program.json",
    ],
)
def test_conflicting_outputs_are_rejected_before_any_work(command, monkeypatch, capsys):
    monkeypatch.setattr(cli.api, "run", lambda *_, **__: pytest.fail("the program ran"))
    monkeypatch.setattr(
        cli.api, "compile_portable_shader", lambda *_: pytest.fail("the program was lowered")
    )
    paths = set(Path().iterdir())
    assert cli.main(command.split()) == 1
    assert "path" in (error := capsys.readouterr().err) or "directory" in error
    assert set(Path().iterdir()) == paths
    assert Path("old").read_text() == "old\n"


def test_compatible_outputs_are_all_written():
    assert cli.main(f"{RUN} -o first=/dev/null -o second=/dev/null".split()) == 0
    assert cli.main(f"{RUN} -o second=a.npy -o second=b".split()) == 0
    assert np.load("a.npy").tolist() == np.fromfile("b", np.uint32).tolist() == [2]


@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_descriptor_is_written_at_its_offset(mode):
    with Path("log").open(mode, buffering=0) as log:
        Path("descriptor_link").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"1")
        write_file(f"/dev/fd/{log.fileno()}", b"2")
        write_file("descriptor_link", b"3")
        log.write(b"4")
        with pytest.raises(VyreError, match="same file"):
            check_outputs([("-o", "descriptor_link"), ("--manifest", "log")])
    assert Path("log").read_bytes() == b"1234"


def test_read_only_descriptor_is_rejected():
    with Path("old").open() as file, pytest.raises(VyreError, match="cannot write"):
        check_outputs([("-o", f"/dev/fd/{file.fileno()}")])


@pytest.mark.parametrize(
    ("path", "exit_status", "expected"),
    [("/dev/stdout", 0, b"old\nsecond: [2]\n\1\0\0\0"), ("old", 1, b"old\n")],
)
def test_redirected_stdout_is_not_replaced(path, exit_status, expected):
    with Path("old").open("ab") as log:
        command = [sys.executable, "-m", "vyre", *RUN.split(), "-o", f"first={path}"]
        assert subprocess.run(command, stdout=log, check=False).returncode == exit_status
    assert Path("old").read_bytes() == expected
