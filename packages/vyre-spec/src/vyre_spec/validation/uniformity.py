"""Uniformity analysis: a dependency graph through which divergence propagates as taint.

A later assignment can taint an earlier read, so results are final only once the whole entry has
been visited. Each edge is followed once, which keeps the analysis linear.
"""


class TaintNode:
    """A variable, a value or a region of control flow. `None` stands for a uniform one."""

    __slots__ = ("dependents", "divergent")

    def __init__(self, *sources: "TaintNode | None") -> None:
        self.divergent = False
        self.dependents: list[TaintNode] = []
        for source in sources:
            self.add_dependency(source)

    def add_dependency(self, source: "TaintNode | None") -> None:
        if source is None or self.divergent:
            return
        if not source.divergent:
            source.dependents.append(self)
            return
        pending = [self]
        while pending:
            tainted = pending.pop()
            tainted.divergent = True
            pending += tainted.dependents
            tainted.dependents = []


DIVERGENT = TaintNode()
DIVERGENT.divergent = True


def join_taint(first: TaintNode | None, second: TaintNode | None) -> TaintNode | None:
    """Return a node that is divergent if `first` or `second` is."""
    if first is None or first is second or (second is not None and second.divergent):
        return second
    if second is None or first.divergent:
        return first
    return TaintNode(first, second)
