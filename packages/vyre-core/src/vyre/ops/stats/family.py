"""The `Family` with which the modules of this package register their ops."""

from vyre.ops.kit.family import Family

family = Family("stats")
