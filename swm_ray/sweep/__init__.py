"""Sweeps on Ray Tune. A trial reserves its resources at once, and lends them to its workers.

Its actors and its Ray Train worker ask Ray for no CPU or GPU of their own. So no trial ever holds
some resources while it waits for others, and a sweep cannot deadlock on a cluster of any size.
"""
