"""Guards, which watch a transcript as it is written and keep it from running away."""
