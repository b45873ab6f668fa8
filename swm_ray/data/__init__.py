"""Everything that is stored: shards, weights and run folders. Nothing here imports torch."""
