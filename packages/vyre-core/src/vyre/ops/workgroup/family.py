"""The `Family` with which the modules of this package register their ops.

A structure's methods have `bounds="zero"`, regardless of the calling kernel's option. They index
their arrays out of range to skip an access, and report an overflow with an explicit trap.
"""

from vyre.ops.kit.family import Family

family = Family("workgroup")
