"""Compute time, summed over batches."""

from array import array

import numpy as np

from asrdecode.metrics.accuracy import Metrics


class Speed:
    def __init__(self, chunks: bool = False) -> None:
        """With `chunks`, a batch holds one chunk of each of its streams."""
        self.units = ("chunk", "batch of chunks") if chunks else ("utterance", "batch")
        self.audio_s = self.encode_s = self.search_s = 0.0
        self.latencies = array("d")
        self.batched = False

    def add(self, clips: int, audio_s: float, encode_s: float, search_s: float) -> None:
        self.audio_s += audio_s
        self.encode_s += encode_s
        self.search_s += search_s
        self.latencies.append(1000 * (encode_s + search_s))
        self.batched |= clips > 1

    def metrics(self) -> Metrics:
        timed = len(self.latencies) > 0
        return {
            "audio_s": self.audio_s,
            "encode_s": self.encode_s,
            "search_s": self.search_s,
            "rtfx": self.audio_s / (self.encode_s + self.search_s) if timed else None,
            "latency_p50_ms": float(np.percentile(self.latencies, 50)) if timed else None,
            "latency_p95_ms": float(np.percentile(self.latencies, 95)) if timed else None,
            "latency_per": self.units[self.batched],
        }
