"""Benchmarks of the models against their baselines. They need torch and timm, and no Ray."""
