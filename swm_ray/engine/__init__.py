"""Runs a method's stages, names their outputs and resumes them. It knows no method."""
