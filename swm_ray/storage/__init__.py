"""Bundles, run folders and sweep folders. Nothing here imports torch or knows a method."""
