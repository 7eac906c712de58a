"""Second passes, which rework the n-best lists after the attempt loop."""
