"""Recordings that are too long to decode in one piece."""
