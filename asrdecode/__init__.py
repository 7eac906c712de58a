"""Batched decoding strategies for speech recognisers, written once for every model.

The names in `__all__` are the public API. All else may change between releases.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line starts fast and the searches need torch alone.
_MODULES = {
    "analysis.export": ["export"],
    "analysis.sweep": ["Sweep", "load_sweep"],
    "models.cache": ["cached"],
    "data.inputs": ["read_manifest"],
    "data.stress": ["Stress"],
    "data.utterance": ["Utterance"],
    "core.errors": ["InputError"],
    "core.attempt": ["Attempt"],
    "decoding.fallback.recipes": ["Escalate", "WhisperFallback"],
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
    "decoding.longform.segments": ["VadSegments"],
    "decoding.longform.windows": ["SequentialWindows"],
    "models.causal_lm": ["NeuralLM"],
    "models.registry": ["load_model"],
    "scorers.ngram.tools": ["build_lm", "compile_lm", "perplexity"],
    "recognizer": ["Recognizer"],
    "reporting.build": ["report"],
    "core.result": ["Result"],
    "scorers.base": ["Batch", "Rescorer", "Scorer", "Setup"],
    "scorers.hotwords.canary": ["CanaryBoost"],
    "scorers.hotwords.graph": ["HotwordGraph"],
    "scorers.hotwords.lists": ["HotwordLists"],
    "scorers.hotwords.prompt": ["HotwordPrompt"],
    "scorers.length": ["LengthBonus"],
    "scorers.ngram.lm": ["NgramLM"],
    "core.hypothesis": ["Hypothesis", "Token", "Word"],
    "search.strategies": ["Beam", "Greedy", "Sample"],
    "decoding.streaming.settings": ["Streaming"],
    "decoding.streaming.streamer": ["Stream", "Streamer", "Update"],
    "reporting.captions": ["subtitles"],
    "core.vocabulary": ["Vocabulary"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'asrdecode' has no attribute {name!r}")
    return getattr(import_module(f"asrdecode.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
