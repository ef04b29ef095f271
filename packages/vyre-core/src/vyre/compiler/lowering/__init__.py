"""The semantics of the IR, written once for every target.

Hardware leaves some operations undefined, or defines them differently. This package expands them
into operations on which all targets agree. Values keep their types, so a target with 64-bit
integers keeps them whole. The exception is `integer_promotion`, which a target runs first, and
which replaces 8- and 16-bit integers.

A target rewrites a flattened program into a `LoweringBuilder`. Its `RuleTable` starts as
`create_semantic_rules()`, and the target overrides the rules for which it has faster code. It
subclasses `BoundsCheckedMemory` for its buffers, and uses `traps`, `zero_fill` and `workgroup_scan`
for the statements that only an entry has.
"""
