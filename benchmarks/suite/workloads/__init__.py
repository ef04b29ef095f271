"""Input generators for the benchmarks that are swept over sizes. Importing one registers it."""
