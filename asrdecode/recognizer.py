"""A model, a search and scorers, put together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from asrdecode.batching import EncodedBatch, Failure, encode_batches
from asrdecode.data.utterance import Utterance
from asrdecode.errors import InputError, check_integer, check_number
from asrdecode.models.base import Model
from asrdecode.scorers.base import Batch, Rescorer, Scorer, Setup
from asrdecode.search.choose import check_strategy, choose_search, kind_of
from asrdecode.search.driver import drive
from asrdecode.search.fusion import Fusion
from asrdecode.search.hypothesis import Hypothesis, Word, spell_out
from asrdecode.search.lattice import Lattice
from asrdecode.search.nbest import best_paths
from asrdecode.search.networks import AttentionNetwork, Decoder, Prompt
from asrdecode.search.strategies import Beam, Greedy, Strategy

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
    """Decodes audio. The keys of `scorers` name the parts of each hypothesis's score.

    `language` overrides each utterance's own. A batch holds at most `batch_size` clips and,
    with its padding, `batch_seconds` of audio.
    """

    def __init__(
        self,
        model: Model,
        search: Strategy | None = None,
        *,
        scorers: Scorers | None = None,
        language: str | None = None,
        batch_size: int = 16,
        batch_seconds: float = 120.0,
    ) -> None:
        self.model, self.search, scorers = model, search or Greedy(), scorers or {}
        self.language, self.batch_size, self.batch_seconds = language, batch_size, batch_seconds
        check_settings(type(model), self.search, scorers, language, batch_size, batch_seconds)
        if language:
            model.language_code(language)
        greedy = not isinstance(self.search, Beam) or self.search.beam_size == 1
        defaults = {name: pair[0 if greedy else 1] for name, pair in model.calibrated.items()}
        setup = Setup(model.vocabulary, model.device, kind_of(type(model)), greedy, defaults, model)
        self.scorers = {name: scorer.prepare(setup) for name, scorer in scorers.items()}
        for name, scorer in self.scorers.items():
            check_number(f"the weight of {name}", getattr(scorer, "weight", None))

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
        utterances = [_utterance(clip) for clip in clips]
        results: dict[int, Result] = {}
        for batch in self._encode(utterances):
            if isinstance(batch, Failure):
                results[batch.index] = Result(utterances[batch.index].id, error=batch.message)
            else:
                indices = [clip.index for clip in batch.clips]
                results.update(zip(indices, self._decode(batch), strict=True))
        return [results[index] for index in range(len(utterances))]

    def _encode(self, utterances: Sequence[Utterance]) -> Iterator[EncodedBatch | Failure]:
        return encode_batches(
            self.model, utterances, self.language, self.batch_size, self.batch_seconds
        )

    @torch.inference_mode()
    def _decode(self, batch: EncodedBatch) -> list[Result]:
        network, fusion, lattices = self._search(batch)
        rescorers = {
            name: scorer
            for name, scorer in self.scorers.items()
            if isinstance(scorer, Rescorer) and scorer.weight != 0
        }
        normalised = isinstance(network, Decoder)
        results = []
        for row, (clip, lattice) in enumerate(zip(batch.clips, lattices, strict=True)):
            nbest = []
            for path, rescored in best_paths(
                lattice, self.search, rescorers.values(), self.model.vocabulary, normalised
            ):
                frames = network.align(row, path.tokens) if isinstance(network, Decoder) else None
                times = [self._seconds(span, clip.seconds) for span in frames or path.frames]
                hypothesis = spell_out(path, times, fusion.names, self.model.vocabulary)
                parts = {**hypothesis.parts, **dict(zip(rescorers, rescored, strict=True))}
                nbest.append(replace(hypothesis, parts=parts))
            error = None if nbest else "the scorers barred every transcript, or gave NaN"
            results.append(Result(clip.utterance.id, tuple(nbest), clip.seconds, error))
        return results

    @torch.inference_mode()
    def _search(self, batch: EncodedBatch) -> tuple[object, Fusion, list[Lattice]]:
        model = self.model
        network: object = model
        if isinstance(model, AttentionNetwork):
            network = model.decoder(batch.encoded, [Prompt(clip.language) for clip in batch.clips])
        ids = tuple(clip.utterance.id for clip in batch.clips)
        hotwords = tuple(clip.utterance.hotwords for clip in batch.clips)
        scorers = {name: each for name, each in self.scorers.items() if isinstance(each, Scorer)}
        fusion = Fusion(scorers, Batch(model.vocabulary, model.device, ids, hotwords))
        return network, fusion, drive(choose_search(network, batch.encoded, fusion, self.search))

    def _seconds(self, span: tuple[int, int], duration: float) -> tuple[float, float]:
        start, end = (min(round(frame * self.model.frame_seconds, 3), duration) for frame in span)
        return start, end


def check_settings(
    adapter: type[Model],
    search: Strategy,
    scorers: Scorers,
    language: str | None,
    batch_size: int,
    batch_seconds: float,
) -> None:
    """Refuse what cannot work. This needs no weights."""
    check_strategy(adapter, search)
    check_integer("data.batch_size", batch_size)
    check_number("data.batch_seconds", batch_seconds, 0)
    if language is not None and not isinstance(language, str):
        raise InputError(
            f"model.language must be a code such as en, not {language!r}; in YAML, quote 'no'"
        )
    for name, scorer in scorers.items():
        if not isinstance(scorer, Scorer | Rescorer):
            raise InputError(f"the scorer {name!r} must be an instance of asrdecode.Scorer")
        if name == "acoustic":
            raise InputError('a scorer cannot be called "acoustic"')


def _utterance(audio: Audio) -> Utterance:
    if isinstance(audio, Utterance):
        return audio
    return Utterance(str(audio) if isinstance(audio, str | Path) else "samples", audio)
