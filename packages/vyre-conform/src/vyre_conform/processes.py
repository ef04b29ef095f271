"""Worker subprocesses that serve one request at a time, with crash and timeout detection.

Workers are spawned, because a process that is forked after a device was opened would hang.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from vyre_spec import BackendError, LimitError, PlanError, TrapError, VyreError

_DEFAULT_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # many workers run in parallel
    # Single-use shaders would evict the useful entries from the disk caches.
    "VYRE_NO_CACHE": "1",
    "__GL_SHADER_DISK_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
}
"""Environment variables for workers. The user's own settings take precedence."""
_KILLED_EXIT_CODES = (-signal.SIGTERM, -getattr(signal, "SIGKILL", signal.SIGTERM))
_EXIT_TIMEOUT_SECONDS = 3


class WorkerCrashError(BackendError):
    """A worker process exited before it responded."""

    was_killed = False
    """Whether its exit status shows an external SIGTERM or SIGKILL."""


class WorkerTimeoutError(BackendError):
    """A worker process did not respond within the timeout."""


class WorkerProcess:
    """A subprocess that reads requests from stdin and writes responses to stdout."""

    def __init__(self, argv: Sequence[str], role: str, *, new_session: bool = False) -> None:
        """Start the command `argv`. `role` names the process in error messages.

        With `new_session`, closing it also kills the orphaned processes of its session.
        """
        self.role = role
        self.closed = False
        # Use a new process group, or Ctrl-C would look like a backend crash.
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_DEFAULT_ENVIRONMENT | dict(os.environ),
            start_new_session=new_session,
            process_group=None if new_session else 0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows only
        )

    def send_request[T](
        self, request: bytes, read_response: Callable[[IO[bytes]], T], timeout: float | None
    ) -> T:
        """Write `request`, and return what `read_response` reads within `timeout` seconds.

        Raise `WorkerTimeoutError` or `WorkerCrashError` if there is no response. After any error
        the process is closed.
        """
        process = self._process
        timed_out = threading.Event()
        assert process.stdin
        assert process.stdout

        def kill_on_timeout() -> None:
            timed_out.set()
            self.kill()

        watchdog = threading.Timer(timeout or threading.TIMEOUT_MAX, kill_on_timeout)
        watchdog.start()
        try:
            with suppress(BrokenPipeError):  # the read below reports the crash
                process.stdin.write(request)
                process.stdin.flush()
            response = read_response(process.stdout)
            if not timed_out.is_set():
                return response
        except (EOFError, OSError, pickle.UnpicklingError):
            pass
        except BaseException:
            self.kill()
            self.close()
            raise
        finally:
            watchdog.cancel()
        exited_cleanly = self.close()
        if timed_out.is_set():
            cause = f"{self.role} timed out after {timeout:g} s"
            raise WorkerTimeoutError(cause, "if it is only slow, increase --timeout")
        cause = f"{self.role} process exited with status {process.returncode}"
        error = WorkerCrashError(cause, "make it report errors without exiting")
        error.was_killed = exited_cleanly and process.returncode in _KILLED_EXIT_CODES
        raise error

    def kill(self) -> None:
        """Kill the process and its descendants, which could keep its pipes open. Thread-safe."""
        if self.closed:
            return
        _kill_descendants(self._process.pid)
        self._kill_orphans()
        self._process.kill()

    def close(self) -> bool:
        """Close stdin and wait for the process to exit. Return False if it had to be killed."""
        process = self._process
        exited_cleanly = True
        assert process.stdin
        assert process.stdout
        with suppress(OSError):
            process.stdin.close()
        try:
            process.wait(_EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            exited_cleanly = False
            self.kill()
            process.wait()
        if not self.closed:
            self._kill_orphans()
        process.stdout.close()
        self.closed = True
        return exited_cleanly

    def _kill_orphans(self) -> None:
        for pid in psutil.pids() if hasattr(os, "getsid") else ():
            with suppress(OSError):
                if self._process.pid in (os.getpgid(pid), os.getsid(pid)):
                    os.kill(pid, signal.SIGKILL)


class PythonWorkerProcess(WorkerProcess):
    """A Python subprocess that calls module-level functions by request.

    Its `sys.path` includes the working directory, so that `module:attribute` resolves there.
    """

    def __init__(self, role: str, *, new_session: bool = False) -> None:
        # Reference counting alone frees the many small IR nodes, and imports make few cycles.
        bootstrap_code = (
            "import gc; gc.set_threshold(50_000); "
            f"from {__name__} import serve_requests; serve_requests({os.getpid()})"
        )
        super().__init__(
            [sys.executable, "-P", "-c", bootstrap_code], role, new_session=new_session
        )

    def call_function[T](
        self, timeout: float | None, function: Callable[..., T], *arguments: Any
    ) -> T:
        """Return `function(*arguments)`, evaluated in the worker within `timeout` seconds."""
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        result: T
        result, error = self.send_request(request, pickle.load, timeout)
        if error:
            raise error
        return result


def serve_requests(parent_pid: int) -> None:
    """Serve pickled calls in the worker until stdin closes or process `parent_pid` exits.

    The called functions' stdout is redirected to stderr.
    """
    requests = os.fdopen(os.dup(0), "rb")
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.append(str(Path.cwd()))
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(requests)
            try:
                response = pickle.dumps((function(*arguments), None), pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                response = pickle.dumps((None, _to_picklable_error(error)))
            responses.write(response)
            responses.flush()
    gc.freeze()  # or the collections at exit traverse every module and cached program


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when process `parent_pid` does, even while the main thread hangs in a call."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    _kill_descendants(os.getpid())
    os._exit(1)


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def _to_picklable_error(error: Exception) -> VyreError:
    """Convert `error` to a vyre error, since the parent may be unable to import its class."""
    if isinstance(error, TrapError):
        return TrapError(str(error.message), error.value)
    for error_type in (LimitError, PlanError):
        if isinstance(error, error_type):
            return error_type(error.cause, error.fix)
    if isinstance(error, VyreError):
        return BackendError(error.cause, error.fix)
    frames = traceback.extract_tb(error.__traceback__)[::-1]
    package_directory = Path(__file__).parent
    frames = [
        frame for frame in frames if package_directory not in Path(frame.filename).parents
    ] or frames
    # Omit directories: a certificate quotes this text, and must not depend on install paths.
    locations = [
        f"{frame.name} ({Path(frame.filename).name}:{frame.lineno})" for frame in frames[:3]
    ]
    fix = f"correct the code that raised it, in {', called by '.join(locations)}"
    return BackendError(f"{type(error).__name__}: {error}", fix)
