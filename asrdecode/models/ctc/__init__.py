"""CTC checkpoints of transformers, and stored logits."""
