"""Finished runs as DataFrames, with their statistics."""
