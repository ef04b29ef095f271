"""The family, apart from its ops so that each file of them can import it."""

from vyre.ops.kit.family import Family

family = Family("hash")
