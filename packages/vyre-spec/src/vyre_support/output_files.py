"""Checks and writes the output paths of the commands.

A regular file is replaced atomically. A file descriptor, FIFO or device is written in place.
"""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vyre_spec.errors import VyreError

type PathLike = str | os.PathLike[str]

_MAX_SYMLINKS = 40
_STDOUT_DESCRIPTOR = 1
_DESCRIPTOR_PATH = re.compile(r"(?:/dev|/proc/(?P<pid>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")


def write_file(path: PathLike, data: bytes) -> None:
    """Write `data` to `path`, creating its directory. A regular file gets all of it or none."""
    with _translate_os_errors(path):
        stream = _find_stream(path)
        if stream is None:
            _replace_file(Path(os.path.realpath(path)), data)
            return
        sys.stdout.flush()
        is_descriptor = isinstance(stream, int)
        # Opening a descriptor neither truncates its file nor, in this mode, moves its offset.
        with open(stream, "wb" if is_descriptor else "ab", closefd=not is_descriptor) as file:
            file.write(data)


def check_outputs(
    outputs: Iterable[tuple[str, PathLike]],
    *,
    protected_inputs: Iterable[tuple[str, PathLike]] = (),
    uses_stdout: bool = False,
) -> None:
    """Raise unless `write_file` can write all of `outputs` with no loss of data.

    Each path is paired with its description, such as the option that named it. No output may be the
    same file as another output or one of `protected_inputs`, or, if the command `uses_stdout`,
    replace the file that stdout is redirected to. The file system is left unchanged.
    """
    used_files: list[tuple[str, os.stat_result]] = []
    for description, path in protected_inputs:
        used_files += _stat_regular_file(f"{str(path)!r} ({description})", path)
    stdout_files = _stat_regular_file("standard output", _STDOUT_DESCRIPTOR) if uses_stdout else []
    with ExitStack() as cleanup:
        for description, path in outputs:
            label = f"{str(path)!r} ({description})"
            with _translate_os_errors(path, f"choose another path for {description}"):
                stream = _find_stream(path)
                status = _probe_file(path, cleanup) if stream is None else _probe_stream(stream)
            if stat.S_ISDIR(status.st_mode):
                raise VyreError(f"cannot write {str(path)!r}: it is a directory", "name a file")
            if stat.S_ISCHR(status.st_mode):  # /dev/null or a terminal takes any number of outputs
                continue
            for other_label, other_status in used_files + (stdout_files if stream is None else []):
                if os.path.samestat(status, other_status):
                    cause = f"{label} is the same file as {other_label}"
                    raise VyreError(cause, "give each output a different path")
            used_files.append((label, status))


def _find_stream(path: PathLike) -> int | Path | None:
    """Return the descriptor or path to write in place, or None if `path` is to be replaced."""
    link = Path(path)
    # `realpath` alone would resolve /dev/stdout to the file that the descriptor is open on.
    for _ in range(_MAX_SYMLINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if match := _DESCRIPTOR_PATH.fullmatch(str(link)):
            return int(match["number"]) if match["pid"] in (None, str(os.getpid())) else link
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return link if link.exists() and not link.is_file() else None


def _replace_file(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with _reserve_temporary_path(target) as temporary_path:
        temporary_path.write_bytes(data)
        with suppress(OSError):  # the target is new, or its file system has no modes
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


def _probe_stream(stream: int | Path) -> os.stat_result:
    """Return the status of `stream`. A FIFO is not opened, because its reader would see EOF."""
    if isinstance(stream, Path):
        return stream.stat()
    os.write(stream, b"")  # raises unless it is open for writing
    return os.fstat(stream)


def _probe_file(path: PathLike, cleanup: ExitStack) -> os.stat_result:
    """Check that `path` can be replaced, and return its status.

    A missing file is created until `cleanup` exits, so that the file system itself decides which
    paths are equal, for example where it ignores case.
    """
    target = Path(os.path.realpath(path))
    for directory in reversed(target.parents):
        if not directory.is_dir():
            directory.mkdir(exist_ok=True)
            cleanup.callback(_remove_if_empty, directory)
    with _reserve_temporary_path(target) as temporary_path:
        temporary_path.touch()
    with suppress(FileExistsError):
        target.touch(exist_ok=False)
        cleanup.callback(target.unlink, missing_ok=True)
    return target.stat()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _stat_regular_file(label: str, file: PathLike | int) -> list[tuple[str, os.stat_result]]:
    """Return `[(label, status)]` if `file` is a regular file, and otherwise an empty list."""
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
        if stat.S_ISREG(status.st_mode):
            return [(label, status)]
    return []


@contextmanager
def _reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yield an unused path in the directory of `target`, and remove it afterwards."""
    temporary_path = target.parent / f".vyre-{os.urandom(8).hex()}.partial"
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _translate_os_errors(path: PathLike, fix: str = "choose another path") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write {str(path)!r}: {error.strerror}"
        raise VyreError(cause, fix) from None
