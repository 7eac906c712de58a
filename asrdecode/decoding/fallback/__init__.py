"""Searching again, in another way, for the clips whose transcript looks wrong."""
