"""Every search, scorer, retry and use of a second model, as the GPU's tests and benchmark run them.

A random model seldom gives a retry its cause, so each case also arranges that, and names the sign
by which a test knows that its part has run.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import random_models
import torch

import asrdecode
from asrdecode.scorers.language import TokenBias

MODELS = {
    "ctc": random_models.parakeet_ctc,
    "transducer": random_models.parakeet,
    "attention": random_models.whisper,
}
FRAMES, DECODERS, ATTENTION = ("ctc", "transducer"), ("transducer", "attention"), ("attention",)
OPTIONAL_PACKAGES = "langcodes", "num2words", "rapidfuzz", "soxr"


@dataclass
class Parts:
    """What the cases of one kind of model are made of. `models` has a model of each kind."""

    models: Mapping[str, Any]
    kind: str
    waves: Sequence[np.ndarray]
    max_tokens: int  # for an attention model, which never ends a text by itself
    weight: float | None = None  # of the scorers
    small: bool = True
    batch_size: int = 16

    @property
    def model(self) -> Any:
        return self.models[self.kind]

    @property
    def second(self) -> Any:
        """A model of another kind."""
        return self.models["transducer" if self.kind == "ctc" else "ctc"]

    @cached_property
    def texts(self) -> list[str]:
        """What the plain beam writes for the clips."""
        with random_models.without_speech_libraries():
            return [result.text for result in self.recognizer().transcribe_all(self.waves)]

    def search(self, strategy: Any = asrdecode.Beam, **settings: Any) -> Any:
        limit = {"max_tokens": self.max_tokens} if self.kind == "attention" else {}
        return strategy(**limit | settings)

    def recognizer(self, **settings: Any) -> Any:
        plain = {
            "model": self.model,
            "search": self.search(),
            "guard": asrdecode.AudioGuard(no_speech=False),  # or it would empty the tones
            "batch_size": self.batch_size,
            "batch_seconds": 30 * self.batch_size,
        }
        return asrdecode.Recognizer(**plain | settings)


class Case(NamedTuple):
    """One way to decode."""

    settings: Callable[[Parts], dict[str, Any]]  # of the recogniser
    sign: str  # one of `signs`
    kinds: Sequence[str] = tuple(MODELS)
    baseline: str = "beam"  # the case that its time is compared with
    target: float | None = None  # the most that this ratio should be
    graphs: bool = (
        True  # whether its steps can be replayed, which those that read the device cannot
    )
    voiced: bool = False  # whether the detector takes the tones for a voice
    known: Callable[[Parts], Sequence[str]] = lambda parts: ()  # the language's common words
    audio: Callable[[np.ndarray], np.ndarray] = np.asarray

    @contextmanager
    def prepared(self, parts: Parts) -> Iterator[tuple[dict[str, Any], list[np.ndarray]]]:
        """Give the settings and the clips, in a context that has this case's voice and words."""
        settings, known = self.settings(parts), self.known(parts)
        with random_models.without_speech_libraries(self.voiced, known):
            yield settings, [self.audio(wave) for wave in parts.waves]


def signs(results: Sequence[Any], recognizer: Any) -> set[str]:
    """Name what has run: searches, retries, scorers, and the encoder of a second model."""
    attempts = [attempt for result in results for attempt in result.attempts]
    found = {name for x in attempts for name in (x.search, x.reason, *x.parts)}
    found.update(name for result in results for name in result.nbest[0].parts)
    encoders = recognizer.pipeline.searcher.encoders
    return found | ({"second model"} if encoders.second_models and encoders.seconds else set())


def lacking(error: ModuleNotFoundError) -> str:
    """Say which package a case needs, or raise the error if no machine may lack that one."""
    if (package := str(error.name).partition(".")[0]) not in OPTIONAL_PACKAGES:
        raise error
    return f"needs {package}"


def _searching(strategy: Any, **settings: Any) -> Callable[[Parts], dict[str, Any]]:
    return lambda parts: {"search": parts.search(strategy, **settings)}


def _scoring(name: str, make: Callable[[Parts], Any]) -> Callable[[Parts], dict[str, Any]]:
    return lambda parts: {"scorers": {name: make(parts)}}


def _speculative(parts: Parts) -> dict[str, Any]:
    return {"search": parts.search(asrdecode.Speculative, draft=parts.second)}


def _hotwords(parts: Parts, shortlist: bool = True) -> Any:
    """100 random words, and for every fourth clip one that is a letter off a word of its text."""
    longest = [max(text.split(), key=len)[:12] for text in parts.texts[::4] if text]
    listed = [*random_models.words(100), *(word + word[-1] for word in longest)]
    return asrdecode.HotwordGraph(
        listed, weight=parts.weight, frequencies=False, shortlist=shortlist
    )


def _word_lm(parts: Parts) -> Any:
    return random_models.ngram_lm(" ".join(random_models.words(100)), parts.weight)


def _token_lm(parts: Parts) -> Any:
    return random_models.ngram_lm("\n".join(random_models.words(100)), parts.weight, parts.model)


def _neural_lm(mode: str) -> Callable[[Parts], dict[str, Any]]:
    return _scoring("lm", lambda x: random_models.neural_lm(x.model, mode, x.weight, x.small))


def _skipping(parts: Parts, **settings: Any) -> dict[str, Any]:
    """Make each token so dear that the model leaves the voice without text."""
    return {"scorers": {"length": asrdecode.LengthBonus(-100)}, **settings}


def _looping(parts: Parts) -> dict[str, Any]:
    """Reward one word so much that the model repeats it until the guard stops that."""
    model, search = parts.model, asrdecode.Beam(max_tokens=80)  # more words than a clip can hold
    if parts.kind == "transducer":  # which must also stay on its frame
        model = random_models.copy_to(model, model.device, model.network.dtype)
        model.network.joint.head.bias[model.blank + 1] += 100
    bias = torch.zeros(len(model.vocabulary), device=model.device)
    bias[model.vocabulary.pieces.index(b" ab")] = 100
    return {"model": model, "search": search, "scorers": {"bias": TokenBias(bias)}}


class _Brief(asrdecode.ModelWrapper):
    """An attention model that has room for only so many tokens, whatever the search allows."""

    def __init__(self, model: Any, tokens: int) -> None:
        super().__init__(model)
        self.most_tokens = tokens

    def decoder(self, encoded: Any, prompts: Any) -> Any:
        decoder = self.model.decoder(encoded, prompts)
        decoder.token_limits = decoder.token_limits.clamp(max=self.most_tokens)
        return decoder


def _adapting(parts: Parts) -> dict[str, Any]:
    """End the texts that an attention model learns from, since it learns from no loop."""
    model = _Brief(parts.model, parts.max_tokens) if parts.kind == "attention" else parts.model
    return {"model": model, "retries": [asrdecode.EntropyMinimization()]}


def _escalating(parts: Parts) -> dict[str, Any]:
    return {"fallback": asrdecode.Escalate(greedy_threshold=0, steps_per_second=None)}


def _heating(parts: Parts) -> dict[str, Any]:
    strict = {"log_prob_threshold": 0, "no_speech_threshold": None, "steps_per_second": None}
    return {"fallback": asrdecode.WhisperFallback(temperatures=(0, 0.5), **strict)}


def _bilingual(parts: Parts) -> dict[str, Any]:
    """Give Whisper a second language, for which any control token will do."""
    model = copy.copy(parts.model)
    model.languages = {**model.languages, "de": model.tokens.tasks["translate"]}
    return {"model": model}


def _recutting(parts: Parts) -> dict[str, Any]:
    return _skipping(parts, long_audio=asrdecode.VadSegments(above_seconds=4, recuts=1))


def _long(wave: np.ndarray) -> np.ndarray:
    return np.resize(wave, max(len(wave), 5 * 16_000))


def _half_quiet(wave: np.ndarray) -> np.ndarray:
    wave = _long(wave)
    return wave * np.where(np.arange(len(wave)) < len(wave) / 2, 1, 0.01).astype(np.float32)


CASES = {
    # Searches
    "greedy": Case(_searching(asrdecode.Greedy), "greedy", baseline="greedy"),
    "beam": Case(_searching(asrdecode.Beam), "beam", baseline="greedy", target=1.10),
    "sampling": Case(_searching(asrdecode.Sample), "sample", baseline="greedy"),
    "speculative": Case(_speculative, "second model", ATTENTION, "greedy", graphs=False),
    # Scorers
    "hotwords": Case(_scoring("hotwords", _hotwords), "hotwords", target=1.05),
    "whole_list": Case(
        _scoring("hotwords", lambda x: _hotwords(x, False)), "hotwords", target=1.05
    ),
    "word_lm": Case(_scoring("lm", _word_lm), "lm", target=1.05),
    "token_lm": Case(_scoring("lm", _token_lm), "lm", target=1.05),
    "neural_lm": Case(_neural_lm("fuse"), "lm"),
    "delayed_fusion": Case(_neural_lm("delayed"), "lm", graphs=False),
    "lm_rescoring": Case(_neural_lm("rescore"), "lm"),
    "length": Case(_scoring("length", lambda x: asrdecode.LengthBonus(x.weight or 1)), "length"),
    # Retries. A grammar is a scorer too.
    "grammar": Case(lambda _: {"grammar": asrdecode.Grammar("[a-m]+( [a-m]+)*")}, "grammar"),
    "speech_bonus": Case(_skipping, "speech_bonus", ("transducer",), voiced=True),
    "loop": Case(_looping, "loop", DECODERS),
    "escalation": Case(_escalating, "fallback"),
    "temperatures": Case(_heating, "fallback", ATTENTION),
    "held_language": Case(
        lambda _: {"language": "en"}, "language", FRAMES, known=lambda _: random_models.words(10)
    ),
    "likely_languages": Case(_bilingual, "language", ATTENTION),
    "views": Case(lambda _: {"retries": [asrdecode.Views([], [0.1, 0.28], below=1)]}, "view"),
    "adaptation": Case(_adapting, "adapt", voiced=True),
    "common_words": Case(
        lambda _: {"retries": [asrdecode.CommonWords()]},
        "common_words",
        ("ctc",),
        known=lambda parts: sorted({*" ".join(parts.texts).split()}),
    ),
    "recut": Case(_recutting, "recut", FRAMES, voiced=True, audio=_long),
    "split_levels": Case(lambda _: {}, "recut", voiced=True, audio=_half_quiet),
    # Second models, beside the draft
    "joint_ctc": Case(
        _scoring("joint", lambda x: asrdecode.JointCtc(x.second, x.weight)), "joint", DECODERS
    ),
    "rescoring": Case(
        lambda x: {"passes": [asrdecode.ModelRescoring(x.second)]}, "rescore", DECODERS
    ),
    "vote": Case(lambda x: {"passes": [asrdecode.ModelVote([x.second])]}, "second model"),
}
