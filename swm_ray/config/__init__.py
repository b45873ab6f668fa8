"""Settings: schemas, presets, cards and the rules that merge them. Nothing here imports torch."""
