"""The release. Stored evaluations and analyses are reused only by the one that made them."""

__version__ = "0.2.0"
