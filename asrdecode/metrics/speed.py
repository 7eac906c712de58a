"""Compute time, summed over batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asrdecode.metrics.accuracy import Metrics


@dataclass
class Speed:
    audio_s: float = 0.0
    encode_s: float = 0.0
    search_s: float = 0.0
    cached: int = 0
    """Clips or chunks whose frames were looked up. With any, only the search's time is known."""
    batched: int = 0
    latencies: list[float] = field(default_factory=list)
    engines: list[str] = field(default_factory=list)
    """How each batch was searched: compiled, tensors or cuda_graphs."""

    def add(self, clips: int, encode_s: float, search_s: float, cached: int = 0) -> None:
        self.encode_s += encode_s
        self.search_s += search_s
        self.cached += cached
        self.batched += clips > 1
        self.latencies.append(1000 * (encode_s + search_s))

    def include(self, other: Mapping[str, Any]) -> None:
        """Add the `vars` of another."""
        for name, value in other.items():
            vars(self)[name] += value

    def metrics(self, chunks: bool = False) -> Metrics:
        """Give the times. With `chunks`, a batch holds one chunk of each of its streams."""
        single, batch = ("chunk", "batch of chunks") if chunks else ("utterance", "batch")
        timed = len(self.latencies) > 0 and not self.cached
        return {
            "audio_s": round(self.audio_s, 6),
            "cached": self.cached,
            "encode_s": None if self.cached else self.encode_s,
            "search_s": self.search_s,
            "search_engine": "+".join(sorted({*self.engines})) or None,
            "rtfx": self.audio_s / (self.encode_s + self.search_s) if timed else None,
            "latency_p50_ms": float(np.percentile(self.latencies, 50)) if timed else None,
            "latency_p95_ms": float(np.percentile(self.latencies, 95)) if timed else None,
            "latency_per": batch if self.batched else single,
        }
