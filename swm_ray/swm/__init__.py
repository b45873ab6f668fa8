"""Sparse World Models: settings, stages, networks and analyses.

Shapes: B batch, T frames, P patches a frame, D token width, L latents, K active units,
C channels of a frame (D or L), N candidates, H model steps, S environment steps, A action width.
"""
