"""Directed suites: patterns that optimization passes get wrong, grouped by pass."""
