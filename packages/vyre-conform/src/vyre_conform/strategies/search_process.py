"""The process that `search` starts. It writes pickled outlines, and reads a verdict on each."""

import os
import pickle
import sys
from contextlib import suppress
from functools import reduce
from random import Random
from typing import Any

from vyre_conform.strategies.choices import Choices, Seed
from vyre_conform.strategies.outline import Outline, draw_outline
from vyre_conform.strategies.search import Search

_MAX_OPTIONS = 100
"""Hypothesis sometimes draws an integer from 100 up that it finds in the source of a module
outside site-packages. Smaller draws keep even an editable install of vyre from having an effect.
"""
_SEED_DIGITS = 4


class _SearchStopped(BaseException):
    """Ends a search. Hypothesis would take an `Exception` for a failure, and shrink it."""


def serve_searches() -> None:
    """Run the searches that are requested on stdin, until it closes."""
    for name in [name for name in os.environ if name.startswith("HYPOTHESIS_")]:
        del os.environ[name]
    os.environ["HYPOTHESIS_NO_PLUGINS"] = "1"
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = os.devnull
    with suppress(EOFError):
        search = pickle.load(sys.stdin.buffer)
        while True:
            with suppress(_SearchStopped):
                _run_search(search)
            search = _exchange_messages(None)


def _exchange_messages(response: Outline | None) -> Any:
    """Write `response`, which is None at the end of a search, and return the next request."""
    try:
        pickle.dump(response, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return pickle.load(sys.stdin.buffer)
    except (EOFError, BrokenPipeError):
        os._exit(0)  # the parent has gone, and Hypothesis would catch `SystemExit`


def _run_search(search: Search) -> None:
    import hypothesis  # reads the environment
    from hypothesis import Phase, strategies
    from hypothesis.errors import NoSuchExample

    seed_digits = strategies.tuples(*[strategies.integers(0, _MAX_OPTIONS - 1)] * _SEED_DIGITS)

    @strategies.composite
    def draw_seeded_outline(draw: strategies.DrawFn) -> Outline:
        def draw_integer(stop: int) -> int:
            assert stop <= _MAX_OPTIONS
            return draw(strategies.integers(0, stop - 1))

        def draw_seed() -> Seed:
            return Seed(reduce(lambda high, low: high * _MAX_OPTIONS + low, draw(seed_digits)))

        return draw_outline(Choices(draw_integer), search.dialect, draw_seed)

    def is_failure(outline: Outline) -> bool:
        match _exchange_messages(outline):
            case "stop":
                raise _SearchStopped
            case "fail":
                return True
            case "reject":
                hypothesis.reject()
            case score:
                hypothesis.target(score, label="coverage")
        return False

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # not the one that a CI variable selects
        max_examples=search.max_examples,
        phases=(Phase.generate, Phase.target, Phase.shrink),
        database=None,
        deadline=None,
        verbosity=hypothesis.Verbosity.quiet,
    )
    with suppress(NoSuchExample):
        hypothesis.find(
            draw_seeded_outline(), is_failure, settings=settings, random=Random(search.seed)
        )


if __name__ == "__main__":
    serve_searches()
