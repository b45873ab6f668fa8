"""Sparse codes as tensors, and the products with them that both methods use."""
