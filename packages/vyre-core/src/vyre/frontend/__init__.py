"""The frontend, which translates Python source to IR by partial evaluation.

The translator interprets a kernel's syntax tree. A value that is known at compile time stays a
Python object, and every other operation becomes a builder call. `translation.translate_source` is
the entry point, and `translator.Translator` connects the components of one pass.
"""
