"""Encoder output, kept on disk so that a sweep computes it once."""
