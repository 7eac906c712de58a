"""Decoding audio as it arrives."""
