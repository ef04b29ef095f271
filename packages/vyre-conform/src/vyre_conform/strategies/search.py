"""Runs Hypothesis's search over outlines, in a process that holds no user code.

A worker may have imported op libraries, or anything at all on Dask, and its Hypothesis may have
plugins and profiles. Each of those would change what Hypothesis draws.
"""

import atexit
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

from vyre_conform.processes import WorkerProcess
from vyre_conform.strategies.outline import Dialect, Outline

Verdict = int | Literal["reject", "fail", "stop"]
"""The response to an outline.

An integer is a score, which Hypothesis tries to maximize. After `fail`, it shrinks the outline.
"""

_lock = threading.Lock()


class Search(NamedTuple):
    """The parameters of one Hypothesis run. They and the verdicts determine the outlines."""

    seed: str
    dialect: Dialect
    max_examples: int


def run_search(search: Search, get_verdict: Callable[[Outline], Verdict]) -> None:
    """Call `get_verdict` on each outline that Hypothesis draws in `search`, until either stops."""
    with _lock:
        process = _get_process()
        try:
            request: Search | Verdict = search
            while outline := process.send_request(pickle.dumps(request), pickle.load, None):
                request = get_verdict(outline)
        except BaseException:
            process.close()  # it is in the middle of `search`
            _get_process.cache_clear()
            raise


@cache
def _get_process() -> WorkerProcess:
    # Hypothesis cannot be imported under PYTHON_LAZY_IMPORTS=all.
    options = "-P", "-X", "lazy_imports=normal"
    argv = [sys.executable, *options, "-m", f"{__package__}.search_process"]
    process = WorkerProcess(argv, "the program generator")
    atexit.register(process.close)
    return process
