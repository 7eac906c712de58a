"""A model, a search and scorers, put together."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from asrdecode.batching import Clip, EncodedBatch, Failure, encode_batches
from asrdecode.data.utterance import Utterance
from asrdecode.errors import InputError, check_integer, check_number
from asrdecode.models.base import Model
from asrdecode.scorers.base import Batch, Rescorer, Scorer, Setup
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt
from asrdecode.search.choose import check_strategy, choose_search, kind_of
from asrdecode.search.driver import drive
from asrdecode.search.fusion import Fusion
from asrdecode.search.hypothesis import Hypothesis, Word, spell_out
from asrdecode.search.lattice import Lattice
from asrdecode.search.nbest import best_paths
from asrdecode.search.networks import AttentionNetwork, Decoder, Prompt
from asrdecode.search.respell import respell
from asrdecode.search.strategies import Beam, Strategy

Audio = str | Path | ArrayLike | Utterance
Scorers = Mapping[str, Scorer[Any] | Rescorer]


@dataclass(frozen=True)
class Result:
    id: str
    nbest: tuple[Hypothesis, ...] = ()
    """Best first. Empty if the clip failed."""
    duration: float | None = None
    error: str | None = None

    @property
    def text(self) -> str:
        return self.nbest[0].text if self.nbest else ""

    @property
    def words(self) -> tuple[Word, ...]:
        return self.nbest[0].words if self.nbest else ()

    @property
    def flags(self) -> tuple[str, ...]:
        return ("token_limit",) if self.nbest and self.nbest[0].truncated else ()


class Recognizer:
    """Decodes audio, by default with a beam of 4. The keys of `scorers` name a score's parts.

    `language` overrides each utterance's own. An attention model takes `context` as said before
    each clip. A batch holds at most `batch_size` clips and, with its padding, `batch_seconds` of
    audio.
    """

    def __init__(
        self,
        model: Model,
        search: Strategy | None = None,
        *,
        scorers: Scorers | None = None,
        language: str | None = None,
        context: str | HotwordPrompt | None = None,
        batch_size: int = 16,
        batch_seconds: float = 120.0,
    ) -> None:
        search, scorers = search or Beam(), scorers or {}
        check_settings(type(model), search, scorers, language, context, batch_size, batch_seconds)
        if language:
            model.language_code(language)
        self.model, self.search, self.language, self.context = model, search, language, context
        self.batch_size, self.batch_seconds = batch_size, batch_seconds

        greedy = not isinstance(search, Beam) or search.beam_size == 1
        defaults = {name: pair[0 if greedy else 1] for name, pair in model.calibrated.items()}
        kind = kind_of(type(model))
        self._setup = Setup(model.vocabulary, model.device, kind, greedy, defaults, model)
        self._given = dict(scorers)
        self.scorers = {name: scorer.prepare(self._setup) for name, scorer in scorers.items()}
        for name, scorer in self.scorers.items():
            check_number(f"the weight of {name}", getattr(scorer, "weight", None))
        lists = (getattr(part, "lists", None) for part in (*scorers.values(), context))
        self._hotwords = next((x for x in lists if isinstance(x, HotwordLists)), None)

    def transcribe(self, audio: Audio) -> Result:
        """Decode a file, or mono samples at 16 kHz. A bad clip raises InputError."""
        [result] = self.transcribe_all([audio])
        if result.error:
            raise InputError(result.error)
        return result

    def transcribe_all(self, clips: Iterable[Audio]) -> list[Result]:
        """Decode in batches, and answer in the order given. A bad clip's result has an `error`."""
        if isinstance(clips, str | Path):
            raise InputError("transcribe_all takes a list of clips; transcribe takes one")
        utterances = [as_utterance(clip) for clip in clips]
        results: dict[int, Result] = {}
        for batch in self._encode(utterances):
            if isinstance(batch, Failure):
                results[batch.index] = Result(utterances[batch.index].id, error=batch.message)
            else:
                indices = [clip.index for clip in batch.clips]
                results.update(zip(indices, self._decode(batch), strict=True))
        return [results[index] for index in range(len(utterances))]

    def _with(self, name: str, settings: Mapping[str, float]) -> "Recognizer":
        """A copy in which one scorer has other values for some of its attributes."""
        scorer, changed = copy.copy(self._given[name]), copy.copy(self)
        for key, value in settings.items():
            if not isinstance(getattr(scorer, key, ""), int | float | None):
                raise InputError(f"the scorer {name} has no numeric setting {key!r}")
            setattr(scorer, key, value)
        changed.scorers = {**self.scorers, name: scorer.prepare(self._setup)}
        return changed

    def _encode(self, utterances: Sequence[Utterance]) -> Iterator[EncodedBatch | Failure]:
        return encode_batches(
            self.model, utterances, self.language, self.batch_size, self.batch_seconds
        )

    @torch.inference_mode()
    def _decode(self, batch: EncodedBatch) -> list[Result]:
        network, fusion, lattices = self._search(batch)
        results = []
        for row, (clip, lattice) in enumerate(zip(batch.clips, lattices, strict=True)):
            nbest = tuple(self._hypotheses(network, row, clip, lattice, fusion.names))
            error = None if nbest else "the scorers barred every transcript, or gave NaN"
            results.append(Result(clip.utterance.id, nbest, clip.seconds, error))
        return results

    @torch.inference_mode()
    def _search(self, batch: EncodedBatch) -> tuple[object, Fusion, list[Lattice]]:
        model = self.model
        network: object = model
        if isinstance(model, AttentionNetwork):
            network = model.decoder(batch.encoded, [self._prompt(clip) for clip in batch.clips])
        ids = tuple(clip.utterance.id for clip in batch.clips)
        hotwords = tuple(tuple(clip.utterance.hotwords) for clip in batch.clips)
        scorers = {name: each for name, each in self.scorers.items() if isinstance(each, Scorer)}
        fusion = Fusion(scorers, Batch(model.vocabulary, model.device, ids, hotwords))
        return network, fusion, drive(choose_search(network, batch.encoded, fusion, self.search))

    def _prompt(self, clip: Clip) -> Prompt:
        if isinstance(self.context, HotwordPrompt):
            return Prompt(clip.language, self.context._text(clip.utterance.hotwords))
        return Prompt(clip.language, self.context or "")

    def _hypotheses(
        self, network: object, row: int, clip: Clip, lattice: Lattice, names: Sequence[str]
    ) -> Iterator[Hypothesis]:
        active = {name: scorer for name, scorer in self.scorers.items() if scorer.weight != 0}
        rescorers = {name: each for name, each in active.items() if isinstance(each, Rescorer)}
        vocabulary, normalised = self.model.vocabulary, isinstance(network, Decoder)
        paths = best_paths(lattice, self.search, rescorers.values(), vocabulary, normalised)
        for path, rescored in paths:
            frames = network.align(row, path.tokens) if isinstance(network, Decoder) else None
            times = [self._seconds(span, clip.seconds) for span in frames or path.frames]
            found = spell_out(path, times, names, vocabulary)
            for graph in active.values():
                if isinstance(graph, HotwordGraph):
                    found = respell(found, graph._spellings(found.text, clip.utterance.hotwords))
            yield replace(
                found, parts={**found.parts, **dict(zip(rescorers, rescored, strict=True))}
            )

    def _seconds(self, span: tuple[int, int], duration: float) -> tuple[float, float]:
        start, end = (min(round(frame * self.model.frame_seconds, 3), duration) for frame in span)
        return start, end


def check_settings(
    adapter: type[Model],
    search: Strategy,
    scorers: Scorers,
    language: str | None,
    context: str | HotwordPrompt | None,
    batch_size: int,
    batch_seconds: float,
) -> None:
    """Refuse what cannot work. This needs no weights."""
    check_strategy(adapter, search)
    check_integer("data.batch_size", batch_size)
    check_number("data.batch_seconds", batch_seconds, 0)
    kind = kind_of(adapter)
    if language is not None and not isinstance(language, str):
        raise InputError(
            f"model.language must be a code such as en, not {language!r}; in YAML, quote 'no'"
        )
    if context and kind != "attention":
        raise InputError(f"a {kind} model takes no prompt; for hotwords, use hotwords=graph")
    for name, scorer in scorers.items():
        if not isinstance(scorer, Scorer | Rescorer):
            raise InputError(f"the scorer {name!r} must be an instance of asrdecode.Scorer")
        if name == "acoustic":
            raise InputError('a scorer cannot be called "acoustic"')
        if isinstance(scorer, Scorer) and kind not in scorer.kinds:
            raise InputError(
                f"{name} ({type(scorer).__name__}) works with {' and '.join(scorer.kinds)} models, "
                f"and {adapter.__name__} is a {kind} model"
            )


def as_utterance(audio: Audio) -> Utterance:
    if isinstance(audio, Utterance):
        return audio
    return Utterance(str(audio) if isinstance(audio, str | Path) else "samples", audio)
