"""The `Family` that the modules of this package register their ops with."""

from vyre.ops.kit.family import Family

family = Family("detect")
