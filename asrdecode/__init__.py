"""Batched decoding strategies for speech recognisers, written once for every model.

The names in `__all__` are the public API. All else may change between releases.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line starts fast and the searches need torch alone.
_MODULES = {
    "analysis.export": ["export"],
    "analysis.sweep": ["Sweep", "load_sweep"],
    "cache.frames": ["cached"],
    "data.inputs": ["read_manifest"],
    "data.stress": ["Stress"],
    "data.utterance": ["Utterance"],
    "errors": ["InputError"],
    "fallback.attempt": ["Attempt"],
    "fallback.recipes": ["Escalate", "WhisperFallback"],
    "guards.audio": ["AudioGuard"],
    "guards.base": ["Guard"],
    "guards.baselines": ["NoRepeatNgram", "RepetitionPenalty"],
    "guards.tail": ["TailGuard"],
    "harness.calibrate": ["Calibration", "calibrate"],
    "harness.explain": ["explain"],
    "harness.explanation": ["Explanation"],
    "harness.evaluate": ["run"],
    "harness.folder": ["Run", "load_run"],
    "harness.scoring": ["score"],
    "harness.shards": ["merge"],
    "longform.segments": ["VadSegments"],
    "longform.windows": ["SequentialWindows"],
    "models.causal_lm": ["NeuralLM"],
    "models.loading": ["load_model"],
    "ngram.tools": ["build_lm", "compile_lm", "perplexity"],
    "recognizer": ["Recognizer"],
    "reporting.build": ["report"],
    "result": ["Result"],
    "scorers.base": ["Batch", "Rescorer", "Scorer", "Setup"],
    "scorers.hotwords.canary": ["CanaryBoost"],
    "scorers.hotwords.graph": ["HotwordGraph"],
    "scorers.hotwords.lists": ["HotwordLists"],
    "scorers.hotwords.prompt": ["HotwordPrompt"],
    "scorers.length": ["LengthBonus"],
    "scorers.ngram": ["NgramLM"],
    "search.hypothesis": ["Hypothesis", "Token", "Word"],
    "search.strategies": ["Beam", "Greedy", "Sample"],
    "streaming.settings": ["Streaming"],
    "streaming.streamer": ["Stream", "Streamer", "Update"],
    "captions": ["subtitles"],
    "vocabulary": ["Vocabulary"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'asrdecode' has no attribute {name!r}")
    return getattr(import_module(f"asrdecode.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
