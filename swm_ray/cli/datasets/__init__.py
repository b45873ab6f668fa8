"""The actions of the `dataset` verb."""
