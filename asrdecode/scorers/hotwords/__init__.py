"""Scorers that favour listed phrases."""
