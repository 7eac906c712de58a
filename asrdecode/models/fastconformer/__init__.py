"""The families on a FastConformer encoder: Parakeet, Nemotron, Canary and Cohere."""
