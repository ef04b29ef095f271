"""Fuzzes each part that parses user input. It must succeed or raise a VyreError before a timeout.

An input depends only on the seed and its index, so `--first NUMBER` reproduces a failure.
"""

import argparse
import os
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from itertools import count
from random import Random

import builder
import documents
import kernels
import patterns

from vyre_spec import VyreError

TARGETS = {
    "loads": (documents.generate_document, documents.load_document),
    "protocol": (documents.generate_replies, documents.replay_replies),
    "kernels": (kernels.generate_source, kernels.compile_source),
    "regexes": (patterns.generate_regexes, patterns.compile_regexes),
    "rules": (patterns.generate_rule_file, patterns.compile_rules),
    "builder": (builder.generate_call, builder.run_builder_call),
}
MEMORY_LIMIT_BYTES = 2 << 30
TIMEOUT_SECONDS = 20


class FuzzTimeout(BaseException):
    """A `BaseException`, so that no `except Exception` in vyre reports it as invalid input."""


def raise_timeout(*_):
    raise FuzzTimeout


def classify_outcome(run_target, fuzz_input):
    """Call `run_target` on `fuzz_input`. Return `accepted`, `rejected`, or the error's location."""
    signal.alarm(TIMEOUT_SECONDS)
    try:
        run_target(fuzz_input)
        return "accepted"
    except (Exception, FuzzTimeout) as error:
        # Without the memory limit, this allocation would have exhausted memory, so it is a failure.
        if isinstance(error, VyreError) and not isinstance(error.__context__, MemoryError):
            return "rejected"
        frames = traceback.extract_tb(error.__traceback__)
        vyre_frames = [frame for frame in frames if "packages/vyre" in frame.filename]
        origin = vyre_frames[-1] if vyre_frames else frames[0]
        message = traceback.format_exception_only(error)[0]
        return f"{type(error).__name__} at {origin.filename}:{origin.lineno}\n{message:.200}"
    finally:
        signal.alarm(0)


def fuzz_target(target, seconds, seed, first):
    """Fuzz `target` for `seconds`, from input number `first` of `seed`. Return the failure count.

    The first failure at each location is printed.
    """
    generate_input, run_target = TARGETS[target]
    counts = Counter()
    deadline = time.monotonic() + seconds
    slowest = (0, first)
    for index in count(first):
        fuzz_input = generate_input(Random(f"{seed}/{index}"))
        start = time.monotonic()
        outcome, _, detail = classify_outcome(run_target, fuzz_input).partition("\n")
        counts[outcome] += 1
        slowest = max(slowest, (time.monotonic() - start, index))
        if counts[outcome] == 1 and outcome not in ("accepted", "rejected"):
            input_text = fuzz_input if isinstance(fuzz_input, str) else ascii(fuzz_input)
            print(f"FAILED {target} {index}: {outcome}: {detail}\n{input_text:.600}", flush=True)
        if time.monotonic() > deadline:
            break
    failed = counts.total() - counts["accepted"] - counts["rejected"]
    print(
        f"{target}: {counts.total():,} inputs, {counts['accepted']:,} accepted, "
        f"{counts['rejected']:,} rejected, {failed:,} failed; "
        f"the slowest, {slowest[1]}, took {slowest[0]:.1f} s",
        flush=True,
    )
    return failed


parser = argparse.ArgumentParser(prog="ci/fuzz", description=__doc__)
parser.add_argument("seconds", type=float, help="the time to spend on each target")
parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--first", type=int, default=0, metavar="NUMBER")
options = parser.parse_args()
os.environ["VYRE_NO_CACHE"] = "1"  # each input is used once
resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
signal.signal(signal.SIGALRM, raise_timeout)
warnings.simplefilter("ignore")  # Python warns about unusual source and regexes
sys.exit(
    sum(fuzz_target(x, options.seconds, options.seed, options.first) for x in options.targets) > 0
)
