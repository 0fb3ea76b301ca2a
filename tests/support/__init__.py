"""Servers, faults and helpers for the tests and the benchmarks."""
