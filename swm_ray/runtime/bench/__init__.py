"""Benchmarks that time Ray, or have a baseline in it."""
