"""The `cpu` backend: kernels as native SIMD code on every core, with no driver or C compiler."""
