"""A regex as an NFA whose epsilon transitions are ordered by the match priority of `re`."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import count
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from vyre_spec import VyreError

MAX_POSITIONS = 2048
_MAX_PARTS = 8 * MAX_POSITIONS
_NEWLINE = ord("\n")
_CHARACTER_SHIFT = 256
r"""Added to the non-ASCII characters of a `str` pattern, to tell them from escapes like `\xe9`."""
_ATOM_FLAGS = int(re.IGNORECASE | re.DOTALL | re.ASCII)
_UNSUPPORTED_OPS = {
    "GROUPREF": "a back-reference",
    "GROUPREF_EXISTS": "a conditional back-reference",
    "ASSERT": "look-around",
    "ASSERT_NOT": "look-around",
    "FAILURE": "look-around",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive quantifier",
}


class PatternError(VyreError):
    """A pattern is malformed, or cannot be compiled to a DFA."""

    def with_pattern_names(self, names: Sequence[str]) -> "PatternError":
        """Return a copy whose cause has the pattern's entry in `names` instead of its index."""
        cause = re.sub(
            r"^pattern (\d+)", lambda prefix: f"pattern {names[int(prefix[1])]!r:.80}", self.cause
        )
        return PatternError(cause, self.fix)


class Context(IntEnum):
    """The kind of character before or after an offset, as far as anchors distinguish them."""

    OTHER = 0
    WORD = 1
    NEWLINE = 2
    EDGE = 3
    LAST_NEWLINE = 4
    """A newline that ends the text. It occurs only as the context after an offset."""


BYTE_CONTEXTS = [
    Context.WORD
    if re.match(rb"\w", bytes([byte]))
    else Context.NEWLINE
    if byte == _NEWLINE
    else Context.OTHER
    for byte in range(256)
]

_ANCHORS: dict[str, Any] = {
    "NEVER": lambda *_: False,
    "AT_BEGINNING_STRING": lambda before, _: before is Context.EDGE,
    "AT_BEGINNING_LINE": lambda before, _: before >= Context.NEWLINE,
    "AT_END_STRING": lambda _, after: after is Context.EDGE,
    "AT_END_LINE": lambda _, after: after >= Context.NEWLINE,
    "AT_END": lambda _, after: after >= Context.EDGE,
    "AT_BOUNDARY": lambda before, after: (before is Context.WORD) != (after is Context.WORD),
    "AT_NON_BOUNDARY": lambda before, after: (before is Context.WORD) == (after is Context.WORD),
}


@dataclass(frozen=True)
class Regex:
    """The source and options of a regex, as a hashable cache key."""

    source: str | bytes
    flags: int = 0
    by_line: bool = False
    """Whether to match as grep does: no match has a newline, and anchors apply to each line."""
    glob: bytes = b""
    """The glob that it was translated from, if any.

    The atomic groups that `fnmatch` emits do not change whether a name matches.
    """


class Atom(NamedTuple):
    """An item of a parsed regex that matches one byte or one character."""

    op: Any
    argument: Any
    flags: int

    def get_members(self) -> Sequence[tuple[Any, Any]]:
        """Return the items of a class, or else the atom's own item."""
        return self.argument if self.op.name == "IN" else [(self.op, self.argument)]

    def compile_pattern(self, *, is_text: bool, repeat: bool = False) -> re.Pattern[Any]:
        """Compile the atom with `re`. With `repeat`, the pattern matches a whole run.

        It matches Unicode text if `is_text`, and otherwise bytes.
        """
        state = _parser.State()
        state.flags = self.flags | (re.UNICODE if is_text and not (self.flags & re.ASCII) else 0)
        tree = _parser.SubPattern(state, [(self.op, self.argument)])
        if repeat:
            tree = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, tree))])
        pattern: re.Pattern[Any] = _compiler.compile(tree)
        return pattern


@dataclass(eq=False)
class Node:
    """An NFA state. `successors` is in priority order, and is empty in the accepting state."""

    successors: tuple["Node", ...] = ()
    position: int = 0
    """The 1-based position of a node that consumes a byte, and otherwise 0."""
    anchor: str = ""
    loop: int = 0
    body: "Node | None" = None
    """For the head of a `loop`, the successor that begins an optional iteration.

    A node of a `loop` without a body is its exit.
    """


_Visit = tuple[Node, frozenset[int]]
"""A node, and the loops whose iteration began at the current offset.

`re` starts no further iteration after an empty one.
"""


class EpsilonClosures(NamedTuple):
    """The epsilon closure after every position, as a DAG of prioritized forks.

    A target is 0 for the accepting state, a position, or else a fork. Forks are shared, because the
    flattened closure of each part of `a?b?c?...` would list all later parts.
    """

    follow: list[int]
    """The target that follows each position. Position 0 stands for the initial state."""
    forks: list[tuple[int, ...]]
    """The targets of each fork by priority, all lower than its own. Forks follow the positions."""


class Nfa:
    """The Thompson NFA of `regex`, built from the parse tree of `re`."""

    def __init__(self, regex: Regex) -> None:
        self.regex = regex
        self.accepted: list[frozenset[int]] = [frozenset()]
        """The byte values that each position accepts."""
        self.anchors: set[str] = set()
        self._positions: list[Node] = []
        self._part_counter = count(1)
        if regex.by_line and re.search(r"\[:[a-z]+:\]", ascii(regex.source)):
            fix = r"replace it with a character class such as [A-Za-z] or \d"
            raise PatternError("has a POSIX class, which `re` does not support", fix)
        try:
            tree = self._parse_pattern()
            self._start = self._build_sequence(tree, tree.state.flags, Node())
        except (re.error, OverflowError, ValueError) as error:
            fix = "correct the syntax, or escape the characters that are meant literally"
            raise PatternError(f"is not a regex: {error}", fix) from None
        except RecursionError:
            raise PatternError("is nested too deeply to parse", "use fewer nested groups") from None

    def compute_closures(self, before: Context, after: Context) -> EpsilonClosures:
        """Return the epsilon closures at an offset between the contexts `before` and `after`."""
        satisfied_anchors = {"", *(name for name in self.anchors if _ANCHORS[name](before, after))}
        closures: dict[_Visit, int] = {}
        forks: dict[tuple[int, ...], int] = {}

        def intern_fork(targets: Iterable[int]) -> int:
            fork = tuple(dict.fromkeys(targets))
            if len(fork) == 1:
                return fork[0]
            return forks.setdefault(fork, len(self.accepted) + len(forks))

        roots = self._start, *(node.successors[0] for node in self._positions)
        follow = [
            _compute_closure((root, frozenset()), satisfied_anchors, closures, intern_fork)
            for root in roots
        ]
        return EpsilonClosures(follow, list(forks))

    def _parse_pattern(self) -> Any:
        """Return the parse tree. A `str` character matches its UTF-8, and repeats as a unit."""
        source = self.regex.source
        flags = self.regex.flags & ~re.UNICODE
        encoded = source.encode(errors="surrogateescape") if isinstance(source, str) else source
        tree = _parser.parse(encoded, flags)
        if isinstance(source, bytes) or source.isascii():
            return tree
        shifted = "".join(
            character if character.isascii() else chr(ord(character) + _CHARACTER_SHIFT)
            for character in source
        )
        return _parser.parse(shifted, flags | re.ASCII)

    def _build_sequence(self, items: Iterable[Any], flags: int, successor: Node) -> Node:
        if next(self._part_counter) > _MAX_PARTS:
            raise _create_length_error()
        for op, argument in reversed(list(items)):
            successor = self._build_item(op, argument, flags, successor)
        return successor

    def _build_item(self, op: Any, argument: Any, flags: int, successor: Node) -> Node:
        if flags & re.LOCALE:
            raise PatternError("uses the LOCALE flag, which is not supported", "remove (?L)")
        match op.name:
            case "SUBPATTERN":
                _, added, removed, items = argument
                return self._build_sequence(
                    items, _compiler._combine_flags(flags, added, removed), successor
                )
            case "BRANCH":
                return Node(
                    tuple(self._build_sequence(branch, flags, successor) for branch in argument[1])
                )
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._build_repeat(
                    argument, flags, successor, greedy=op.name == "MAX_REPEAT"
                )
            case "AT":
                return self._build_anchor(argument.name, flags, successor)
            case "ATOMIC_GROUP" if self.regex.glob:
                return self._build_sequence(argument, flags, successor)
            case "ASSERT_NOT" | "FAILURE" if self.regex.glob:  # fnmatch's empty class
                return Node((successor,), anchor="NEVER")
            case name if name in _UNSUPPORTED_OPS:
                cause = f"has {_UNSUPPORTED_OPS[name]}, which is not supported"
                raise PatternError(cause, "match without it, and check the matches afterwards")
        argument = tuple(argument) if op.name == "IN" else argument
        return self._add_atom(Atom(op, argument, flags & _ATOM_FLAGS), successor)

    def _add_atom(self, atom: Atom, successor: Node) -> Node:
        op, argument, flags = atom
        match op.name:
            case "LITERAL" if argument >= _CHARACTER_SHIFT:
                encoded = chr(argument - _CHARACTER_SHIFT).encode(errors="surrogateescape")
                return self._build_sequence([(op, byte) for byte in encoded], flags, successor)
            case "IN" if non_ascii := _find_non_ascii_members(argument):
                ascii_members = [member for member in argument if member not in non_ascii]
                alternatives = non_ascii + [(op, ascii_members)] * bool(ascii_members)
                return Node(
                    tuple(
                        self._build_sequence([member], flags, successor) for member in alternatives
                    )
                )
        return self._add_position(_find_accepted_bytes(atom), successor)

    def _add_position(self, accepted: frozenset[int], successor: Node) -> Node:
        if self.regex.by_line and accepted == {_NEWLINE}:
            raise PatternError("has a newline, which cannot match within a line", "use ^ or $")
        if len(self._positions) == MAX_POSITIONS:
            raise _create_length_error()
        self._positions.append(Node((successor,), len(self.accepted)))
        self.accepted.append(accepted - {_NEWLINE} if self.regex.by_line else accepted)
        return self._positions[-1]

    def _build_repeat(self, argument: Any, flags: int, successor: Node, *, greedy: bool) -> Node:
        min_count, max_count, items = argument
        loop = next(self._part_counter)
        is_unbounded = max_count is _parser.MAXREPEAT
        loop_exit = Node((successor,), loop=loop)
        successor = loop_exit
        for _ in range(1 if is_unbounded else max_count - min_count):
            head = Node(loop=loop)
            head.body = Node(
                (self._build_sequence(items, flags, head if is_unbounded else successor),)
            )
            head.successors = (head.body, loop_exit) if greedy else (loop_exit, head.body)
            successor = head
        for _ in range(min_count):
            successor = self._build_sequence(items, flags, successor)
        return successor

    def _build_anchor(self, name: str, flags: int, successor: Node) -> Node:
        if self.regex.by_line and "BOUNDARY" not in name:
            name = name.removesuffix("_STRING") + "_LINE"
        elif flags & re.MULTILINE and name in ("AT_BEGINNING", "AT_END"):
            name += "_LINE"
        elif name == "AT_BEGINNING":
            name += "_STRING"
        self.anchors.add(name)
        return Node((successor,), anchor=name)


def _compute_closure(
    root: _Visit,
    satisfied_anchors: set[str],
    closures: dict[_Visit, int],
    intern_fork: Callable[[Iterable[int]], int],
) -> int:
    """Return the target that is the epsilon closure of `root`, memoized in `closures`.

    Only the anchors in `satisfied_anchors` can be passed. `intern_fork(targets)` returns the one
    target that stands for several.
    """
    stack = [root]
    while stack:
        visit = stack.pop()
        node, entered_loops = visit
        if visit in closures:
            continue
        if node.position or not node.successors:
            closures[visit] = node.position
            continue
        successors = [
            (
                successor,
                entered_loops | {node.loop}
                if successor is node.body
                else entered_loops - {node.loop},
            )
            for successor in node.successors
            if node.anchor in satisfied_anchors
            and not (successor is node.body and node.loop in entered_loops)
        ]
        if unvisited := [successor for successor in successors if successor not in closures]:
            stack += visit, *unvisited
        else:
            closures[visit] = intern_fork(closures[successor] for successor in successors)
    return closures[root]


def _find_non_ascii_members(members: Sequence[Any]) -> list[Any]:
    """Return the non-ASCII characters among the `members` of a class that is not negated."""
    if members[0][0].name == "NEGATE":
        return []
    return [(op, code) for op, code in members if op.name == "LITERAL" and code >= _CHARACTER_SHIFT]


def _create_length_error() -> PatternError:
    cause = f"is a state explosion: with its repeats expanded, it exceeds {MAX_POSITIONS:,} bytes"
    return PatternError(
        cause, "lower its repeat counts, or pass its alternatives as separate patterns"
    )


@cache
def _find_accepted_bytes(atom: Atom) -> frozenset[int]:
    """Return the byte values that `atom` matches, according to `re`."""
    codes = [
        argument[1] if kind.name == "RANGE" else argument or 0
        for kind, argument in atom.get_members()
    ]
    if max(codes) >= _CHARACTER_SHIFT:
        cause = "has a range, or a negated class, that extends beyond ASCII"
        raise PatternError(cause, "the ops match bytes, so list the characters individually")
    compiled = atom.compile_pattern(is_text=False)
    return frozenset(b"".join(compiled.findall(bytes(range(256)))))
