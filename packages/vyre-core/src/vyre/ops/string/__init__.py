"""Lexical structure of source text: tokens, bracket pairs and nesting depths."""

from vyre.ops.string.braces import BraceDepths, prefix_brace
from vyre.ops.string.brackets import match_brackets
from vyre.ops.string.family import family
from vyre.ops.string.tokens import Token, tokenize

__all__ = ["BraceDepths", "Token", "family", "match_brackets", "prefix_brace", "tokenize"]
