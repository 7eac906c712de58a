"""Synthetic clips for trying things out."""
