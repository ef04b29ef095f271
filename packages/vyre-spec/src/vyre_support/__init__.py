"""Utilities that the vyre commands share. They are not part of the specification."""
