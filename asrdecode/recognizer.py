"""A model, a search, scorers, a guard, a fallback and passes, put together."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from asrdecode.core.errors import InputError, check_number
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.alignment import force
from asrdecode.decoding.batches import (
    EncodedBatch,
    encode_batches,
    in_halves,
    inspect_clips,
    raise_error,
)
from asrdecode.decoding.checks import check_settings
from asrdecode.decoding.fallback.recipes import Fallback, FallbackStage
from asrdecode.decoding.fallback.retries import decode_with_retries
from asrdecode.decoding.grammars import Constrained
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.longform.segments import VadSegments
from asrdecode.decoding.nbest import DecodeRequest, requests_for
from asrdecode.decoding.passes import Pass, run_passes
from asrdecode.decoding.pipeline import Pipeline
from asrdecode.decoding.searcher import Scorers, Searchers
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model, check_model
from asrdecode.runtime.engine import Engine
from asrdecode.runtime.graphs import Graphs
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt
from asrdecode.search.strategies import Beam, Strategy

Audio = str | Path | ArrayLike | Utterance


class Recognizer:
    """Decodes audio with a model and the parts that it is given.

    Args:
        model: What `load_model` gave, or a `Model` of your own.
        search: The strategy. The default is a beam of 4.
        scorers: Scorers and rescorers, by the names under which a score's `parts` list them.
        guard: What watches the search for loops. By default nothing does.
        fallback: The searches to try for a clip whose transcript looks wrong.
        long_audio: How a long recording is cut. By default it is cut at its pauses.
        language: The language of all clips. It overrides each utterance's own.
        context: Text that an attention model takes as said before each clip.
        batch_size: The most clips in a batch.
        batch_seconds: The most audio in a batch, with its padding. A transducer's search takes up
            to four times as much, from several passes of its encoder.
        cuda_graphs: Whether a GPU replays the search's steps from CUDA graphs.
        passes: Second passes, which rework each batch's n-best lists one after another.
        grammar: The language that transcripts must stay inside.

    Example:
        >>> scorers = {"names": asrdecode.HotwordGraph(["Melchizedek"])}
        >>> search = asrdecode.Beam(beam_size=8)
        >>> recognizer = asrdecode.Recognizer(model, search, scorers=scorers)
        >>> text = recognizer.transcribe("call.wav").text
    """

    def __init__(
        self,
        model: Model,
        search: Strategy | None = None,
        *,
        scorers: Scorers | None = None,
        guard: Guard[Any] | None = None,
        fallback: Fallback | None = None,
        long_audio: LongAudio | None = None,
        language: str | None = None,
        context: str | HotwordPrompt | None = None,
        batch_size: int = 16,
        batch_seconds: float = 120.0,
        cuda_graphs: bool = False,
        passes: Sequence[Pass] = (),
        grammar: Grammar | None = None,
    ) -> None:
        self.model, self.search, self.scorers = model, search or Beam(), scorers or {}
        self.guard, self.fallback, self.long_audio = guard, fallback, long_audio or VadSegments()
        self.language, self.context, self.passes, self.grammar = language, context, passes, grammar
        self.batch_size, self.batch_seconds, self.cuda_graphs = (
            batch_size,
            batch_seconds,
            cuda_graphs,
        )
        check_settings(model, vars(self))
        check_model(model)
        if language:
            model.language_code(language)
        lists = (getattr(part, "lists", None) for part in (*self.scorers.values(), context))
        self.hotwords = next((x for x in lists if isinstance(x, HotwordLists)), None)
        engine = Engine(Graphs() if cuda_graphs else None)
        self.searchers = Searchers(model, dict(self.scorers), guard, engine, {}, language)
        for stage in self._schedule():
            self.searchers(stage.search)
        searcher = self.searchers(self.search)
        self.scorers, self.passes = searcher.scorers, [x.prepare(searcher.setup) for x in passes]
        self._constrained = Constrained(grammar, searcher) if grammar else None
        for name, scorer in self.scorers.items():
            check_number(f"the weight of {name}", getattr(scorer, "weight", None))

    def transcribe(self, audio: Audio) -> Result:
        """Decode one clip, which is a file, mono samples at 16 kHz or an `Utterance`.

        A bad clip raises an `InputError`.
        """
        [result] = self.transcribe_all([audio])
        if result.error:
            raise InputError(result.error)
        return result

    def transcribe_all(self, clips: Iterable[Audio]) -> list[Result]:
        """Decode in batches, and answer in the order given. A bad clip's result has an `error`."""
        batches = Pipeline(self, _utterances(clips)).run()
        results = {at: result for batch in batches for at, result in batch.results.items()}
        return [results[at] for at in range(len(results))]

    def encode(
        self, clips: Iterable[Audio], on_error: Callable[[int, Result], None] | None = None
    ) -> Iterator[EncodedBatch]:
        """Run the encoder alone, so that any recogniser of this model can `decode` its output.

        Clips are sorted by length, and none may be longer than the model's window. A bad clip
        raises an `InputError`, unless `on_error` is there to be told its index and its result.
        """
        fail, window, short = on_error or raise_error, self.model.max_seconds, []
        for clip in inspect_clips(self.model, _utterances(clips), self.language, fail):
            if clip.seconds <= window:
                short.append(clip)
                continue
            cause = f"{clip.seconds:.2f} s is past the model's window of {window:g} s"
            fail(clip.index, clip.failure(f"{cause}; pick a stretch of it"))
        yield from encode_batches(self.model, short, self.batch_size, self.batch_seconds, fail)

    @torch.inference_mode()
    def decode(self, batch: EncodedBatch) -> list[Result]:
        """Search an encoded batch, with the guard, fallback and passes. Each row gets a result."""

        def decode(requests: Sequence[DecodeRequest]) -> list[Result]:
            schedule = self._schedule()
            free = decode_with_retries(batch, requests, schedule, self.searchers, self.fallback)
            if not self._constrained:
                return free
            return self._constrained.decode(
                self.searchers, schedule[0].search, batch, requests, free
            )

        requests = requests_for(batch, self.context)
        results = list(in_halves(decode, requests, lambda each: each.clip.out_of_memory()))
        return run_passes(self.passes, results, batch, self.model, self.search.nbest)

    def align(
        self, batch: EncodedBatch, texts: Sequence[str], *, beam_size: int = 16
    ) -> list[Hypothesis | None]:
        """Find the best way to write each row's text, in any case, punctuation and tokens.

        Each hypothesis has word times, and the scores of the model and of the scorers. A row gets
        None if the model cannot write its text. `beam_size` is that of the search for it.
        """
        if isinstance(texts, str) or len(texts) != len(batch.clips):
            raise InputError(f"align takes a list with a text for each of {len(batch.clips)} rows")
        requests = requests_for(batch, self.context)
        return force(self.searchers(self.search), batch, requests, texts, beam_size=beam_size)

    def with_scorer(self, name: str, **settings: float) -> "Recognizer":
        """Give a copy in which the scorer `name` has other values for some numeric attributes."""
        changed = copy.copy(self)
        changed.searchers = self.searchers.with_scorer(name, settings)
        changed.scorers = changed.searchers(self.search).scorers
        return changed

    def _schedule(self) -> list[FallbackStage]:
        fallback, search = self.fallback, self.search
        stages = fallback.schedule(search, self.model) if fallback else [FallbackStage(search)]
        return [x._replace(search=x.search.whole_beam()) if self.passes else x for x in stages]


def _utterances(clips: Iterable[Audio]) -> list[Utterance]:
    if isinstance(clips, str | Path):
        raise InputError("this takes a list of clips; transcribe takes one")
    return [as_utterance(clip) for clip in clips]


def as_utterance(audio: Audio) -> Utterance:
    if isinstance(audio, Utterance):
        return audio
    return Utterance(str(audio) if isinstance(audio, str | Path) else "samples", audio)
