"""One adapter for each family of checkpoints."""
