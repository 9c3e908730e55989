"""Dagster assets, the store and the `rlaif` command: everything that runs the method."""
