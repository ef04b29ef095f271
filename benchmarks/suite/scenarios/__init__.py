"""Measurements that are not a sweep of one call over sizes. Importing one registers it."""
