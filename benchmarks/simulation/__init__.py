"""Simulated data with known truths, for the benchmarks of intervals and tests."""
