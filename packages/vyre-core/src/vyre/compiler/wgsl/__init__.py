"""The WGSL target: type legalization to 32-bit words, exact floats, driver workarounds, printer.

`shader.compile_shader` is the entry function. This module imports nothing, so that the runtime can
import `layout` without loading the compiler.
"""
