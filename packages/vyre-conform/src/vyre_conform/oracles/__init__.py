"""Oracles generate arguments for library ops and compute their expected results."""

from vyre_conform.oracles.draw import Draw
from vyre_conform.oracles.registry import Oracle, Oracles, get_installed_oracles
from vyre_conform.oracles.results import Near, disagreement

__all__ = ["Draw", "Near", "Oracle", "Oracles", "disagreement", "get_installed_oracles"]
