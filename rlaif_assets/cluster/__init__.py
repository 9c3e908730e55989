"""Sampling, scoring and judging on Ray, which is an optional dependency."""
