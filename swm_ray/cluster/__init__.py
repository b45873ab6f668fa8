"""Actors, Ray Train and resources. Importing this package alone does not import Ray."""
