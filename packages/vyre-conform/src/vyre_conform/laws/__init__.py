"""Tests, proves and discovers algebraic laws of operators, ops and user functions."""

from vyre_conform.laws.checking import LawCheckResult, check
from vyre_conform.laws.discovery import obeyed
from vyre_conform.laws.proofs import prove

__all__ = ["LawCheckResult", "check", "obeyed", "prove"]
