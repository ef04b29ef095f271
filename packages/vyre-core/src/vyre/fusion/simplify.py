"""Passes that prepare the steps of a trace for fusion."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from vyre.array.layout import Layout, compose_layouts, create_dense_layout
from vyre.fusion.graph import Buffer, Map, Reduce, Step, View, get_writes, iter_reads


def eliminate_dead_steps(steps: Sequence[Step], external: Collection[Buffer]) -> list[Step]:
    """Return `steps` without the maps and reductions that cannot affect an `external` buffer.

    A launch stays, since it may trap.
    """
    live = set(external)
    kept = []
    for step in reversed(steps):
        if not isinstance(step, Map | Reduce) or step.out.buffer in live:
            live.update(buffer for buffer, _ in iter_reads(step))
            kept.append(step)
    return kept[::-1]


def find_temporaries(steps: Sequence[Step], external: Collection[Buffer]) -> set[Buffer]:
    """Return the buffers, other than `external`, that exactly one of `steps` writes."""
    write_counts = Counter(buffer for step in steps for buffer in get_writes(step))
    return {buffer for buffer, count in write_counts.items() if count == 1} - set(external)


def propagate_views(steps: Sequence[Step], temporaries: Collection[Buffer]) -> list[Step]:
    """Compute each of `temporaries` that `steps` read through only one view in that view's shape.

    So `(x * y)[::2]` becomes `x[::2] * y[::2]`, and can share a loop with the step that reads it.
    """
    read_layouts: defaultdict[Buffer, set[Layout | None]] = defaultdict(set)
    replacements: dict[Buffer, View] = {}
    propagated = []
    for step in reversed(steps):
        if isinstance(step, Map) and step.out.buffer in temporaries and step.out.is_whole:
            layout, *others = read_layouts[step.out.buffer]
            if layout and not others and (reindexed := _reindex_map(step, layout)):
                replacements[step.out.buffer] = reindexed.out
                step = reindexed
        for buffer, layout in iter_reads(step):
            read_layouts[buffer].add(layout)
        propagated.append(step)
    return [_replace_operands(step, replacements) for step in reversed(propagated)]


def _reindex_map(step: Map, layout: Layout) -> Map | None:
    """Return a map of only those results of `step` that `layout` selects, if that saves work."""
    if layout == step.out.layout or layout.is_broadcast:
        return None
    operands = []
    for operand in step.operands:
        if isinstance(operand, View):
            composed = compose_layouts(layout, operand.layout)
            if composed is None:
                return None
            operand = View(operand.buffer, composed)
        operands.append(operand)
    buffer = step.out.buffer
    buffer.length = layout.size
    return step._replace(
        out=View(buffer, create_dense_layout(layout.shape)), operands=tuple(operands)
    )


def _replace_operands(step: Step, replacements: dict[Buffer, View]) -> Step:
    if isinstance(step, Reduce):
        return step._replace(operand=replacements.get(step.operand.buffer, step.operand))
    if not isinstance(step, Map):
        return step
    operands = [replacements.get(x.buffer, x) if isinstance(x, View) else x for x in step.operands]
    return step._replace(operands=tuple(operands))
