"""The limits of the language. Depths count the nodes that enclose a node."""

MAX_STATEMENT_DEPTH = 48
MAX_EXPRESSION_DEPTH = 64
MAX_CALL_DEPTH = 32
MAX_STATEMENTS = 100_000
# More than fit in MAX_JSON_BYTES: only shared subtrees and inlined calls reach this limit.
MAX_EXPRESSIONS = 3_000_000
MAX_WORKGROUP_INVOCATIONS = 1024
MAX_JSON_BYTES = 64 << 20
MAX_DIAGNOSTICS = 100_000
MAX_SIZE_TERMS = 10_000
MAX_TENSOR_RANK = 8
U32_MAX = 0xFFFF_FFFF
