"""Building blocks of ops: registration, argument parsing, and parallel primitives for plans."""
