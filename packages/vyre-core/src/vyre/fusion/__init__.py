"""The compiler of array expressions: it traces them, fuses them into loops, and launches those.

An eager array function and a function under `vyre.jit` take the same path, so they give the same
bits:

    trace -> propagate views -> split reductions -> fuse -> schedule -> emit -> executable
"""
