"""DreamerV3 with an Augmented Temporal Contrast (ATC) loss, in plain PyTorch.

Shapes: B sequences, T steps a sequence, N imagined starts (B T), H imagined steps, A action
width, E embedding width, F feature width (h and z joined). Replayed tensors are [B, T, ...], and
imagined ones [H + 1, N, ...].
"""
