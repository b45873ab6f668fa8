"""Episodes, their splits and windows, and other people's formats. Nothing here imports torch."""
