"""Error rates, insertions and latency."""
