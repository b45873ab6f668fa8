"""A training task and its updates, without Ray."""
