"""Random numbers from Philox4x32-10, with the same bits in kernels and on the host."""

from vyre.random.generator import Generator, default_rng
from vyre.random.philox import philox4x32

__all__ = ["Generator", "default_rng", "philox4x32"]
