"""NeMo's checkpoints. NeMo runs their networks, and is imported only when one is loaded."""
