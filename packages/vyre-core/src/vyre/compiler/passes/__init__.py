"""Target-independent analyses and optimizations, from IR to IR."""
