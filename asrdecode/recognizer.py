"""A model and the parts that decode with it, put together."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from asrdecode.core.errors import InputError, check_number
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.batches import EncodedBatch, encode_batches, raise_error
from asrdecode.decoding.checks import check_settings
from asrdecode.decoding.clip import failure
from asrdecode.decoding.confidence.base import ConfidenceEstimator
from asrdecode.decoding.confidence.maps import ConfidenceMap
from asrdecode.decoding.effort import with_high_effort
from asrdecode.decoding.forcing import force
from asrdecode.decoding.groups import Grouping
from asrdecode.decoding.languages import GivenLanguages
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.longform.segments import VadSegments
from asrdecode.decoding.passes.base import Pass
from asrdecode.decoding.passes.rescoring import RenewSlots
from asrdecode.decoding.pipeline import Pipeline
from asrdecode.decoding.retries.base import Retry
from asrdecode.decoding.retries.fallback import Fallback
from asrdecode.decoding.retries.grammar import InsideGrammar
from asrdecode.decoding.retries.hotwords import ShortlistHotwords
from asrdecode.decoding.retries.language import HoldLanguage, LikelyLanguages
from asrdecode.decoding.retries.loops import ResumeAfterLoop
from asrdecode.decoding.retries.speech import NonSpeech, SkippedSpeech
from asrdecode.decoding.searcher import Scorers, Searcher
from asrdecode.decoding.second_model import Encoders
from asrdecode.guards.audio import AudioGuard
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model, check_model
from asrdecode.runtime.engine import Engine
from asrdecode.runtime.graphs import Graphs
from asrdecode.scorers.base import Rescorer
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt
from asrdecode.search.strategies import Beam, Strategy

Audio = str | Path | ArrayLike | Utterance
_DEFAULT_GUARD = AudioGuard()


class Recognizer:
    """Decodes audio with a model and the parts that it is given.

    Its defaults are those of the commands, so both give the same transcript.

    Args:
        model: What `load_model` gave, or a `Model` of your own.
        search: The strategy. The default is a beam of 4.
        scorers: Scorers and rescorers, by the names under which a score's `parts` list them.
        guard: What stops loops and empties non-speech. None gives the bare search.
        fallback: The searches to try for a clip whose transcript looks wrong.
        long_audio: How a long recording is cut. By default it is cut at its pauses.
        language: The language of all clips, which overrides each utterance's own. A list limits
            what a clip without one of these languages can be taken for, and `auto` leaves
            every clip's language to the model.
        context: Text that an attention model takes as said before each clip.
        batch_size: The most clips in a batch.
        batch_seconds: The most audio in a batch, with its padding. A transducer's search takes up
            to four times as much, from several passes of its encoder.
        cuda_graphs: Whether a GPU replays the search's steps from CUDA graphs.
        passes: Second passes, which rework each batch's n-best lists one after another.
        grammar: The language that transcripts must stay inside.
        retries: Policies of your own, which may have a clip searched again.
        confidence: What estimates how likely each word is to be right. By default it is the
            model's `ConfidenceMap`.
        group_by: A key of the rows, such as speaker. Clips that have one value of it are decoded in
            their order, and share the state of each `Memory` among the `retries`.
        effort: With high, it adds the policies that take the most errors off this kind of model,
            at several times the cost. Unless `group_by` says otherwise, a speaker's clips are then
            a group. The default is normal.

    Examples:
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
        guard: Guard[Any] | None = _DEFAULT_GUARD,
        fallback: Fallback | None = None,
        long_audio: LongAudio | None = None,
        language: str | Sequence[str] | None = None,
        context: str | HotwordPrompt | None = None,
        batch_size: int = 16,
        batch_seconds: float = 120.0,
        cuda_graphs: bool = False,
        passes: Sequence[Pass] = (),
        grammar: Grammar | None = None,
        retries: Sequence[Retry] = (),
        confidence: ConfidenceEstimator | None = None,
        group_by: str | None = None,
        effort: str = "normal",
    ) -> None:
        self.model, self.search, self.scorers = model, search or Beam(), scorers or {}
        self.guard, self.fallback, self.long_audio = guard, fallback, long_audio or VadSegments()
        self.language, self.context, self.passes, self.grammar = language, context, passes, grammar
        self.batch_size, self.batch_seconds = batch_size, batch_seconds
        self.cuda_graphs, self.retries = cuda_graphs, retries
        self.confidence = confidence or ConfidenceMap()
        self.group_by, self.effort = group_by, effort
        check_settings(model, vars(self))
        check_model(model)
        lists = (getattr(part, "lists", None) for part in (*self.scorers.values(), context))
        self.hotwords = next((part for part in lists if isinstance(part, HotwordLists)), None)
        self.engine = Engine(Graphs() if cuda_graphs else None)
        self.pipeline = self._prepare()

    def _prepare(self) -> Pipeline:
        """Prepare the parts for the model, so that whatever cannot work fails before any clip."""
        searcher = Searcher(
            self.model,
            self.search,
            dict(self.scorers),
            self.guard,
            self.confidence,
            GivenLanguages(self.language, self.model, self.hotwords),
            self.engine,
            (self.batch_size, self.batch_seconds),
            make_recognizer=Recognizer,
            encoders=Encoders(self.model),
        )
        stages = self.fallback.schedule(self.search, self.model) if self.fallback else ()
        for strategy in (*(stage.search for stage in stages), self.search):
            strategy.prepare(searcher.prepared(strategy).setup)
        prepared = searcher.prepared()
        self.scorers, self.confidence = prepared.scorers, prepared.confidence
        for name, scorer in self.scorers.items():
            check_number(f"the weight of {name}", getattr(scorer, "weight", None))
        self.passes = [second_pass.prepare(prepared.setup) for second_pass in self.passes]
        rescores = any(isinstance(scorer, Rescorer) for scorer in self.scorers.values())
        searcher.whole_beam = rescores or bool(self.passes) or self.search.nbest > 1
        passes = [RenewSlots(self.grammar)] if self.grammar and rescores else self.passes
        policies = self._policies(searcher)
        grouping = Grouping(self.group_by, required=True) if self.group_by else None
        if self.effort == "high":
            grouping = grouping or Grouping("speaker", required=False)
        return Pipeline(self.long_audio, self.context, searcher, policies, passes, grouping)

    def _policies(self, searcher: Searcher) -> list[Retry]:
        """List the retry policies. Each one's requests go through those before it."""
        setup, _, guard, _ = searcher.prepared()
        if self.effort == "high":
            self.retries = with_high_effort(self.retries, setup)
        policies: list[Retry] = [SkippedSpeech(self.model)]
        if guard:
            policies += [
                ResumeAfterLoop(guard, setup.vocabulary),
                NonSpeech(guard, self.model.can_loop),
            ]
        policies += [HoldLanguage(searcher.languages), LikelyLanguages()]
        policies += [ShortlistHotwords(), *self.retries]
        if self.fallback:
            policies.append(self.fallback)
        if self.grammar:
            policies.append(InsideGrammar(self.grammar, setup))
        policies += self.long_audio.retries()
        return [policy.prepare(setup) for policy in policies]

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
        results: dict[int, Result] = {}
        for batch in chain.from_iterable(self.pipeline.plan(_utterances(clips))):
            for decoded in self.pipeline.run(batch):
                results |= decoded.results
        return [results[index] for index in range(len(results))]

    def is_long(self, seconds: float) -> bool:
        """Say whether a clip of this length is decoded in pieces."""
        return self.pipeline.is_long(seconds)

    def encode(
        self, clips: Iterable[Audio], on_error: Callable[[int, Result], None] | None = None
    ) -> Iterator[EncodedBatch]:
        """Run the encoder alone, so that any recogniser of this model can `decode` its output.

        Clips are sorted by length, and none may be longer than the model's window. A bad clip
        raises an `InputError`, unless `on_error` is there to be told its index and its result.
        """
        fail, window, short = on_error or raise_error, self.model.max_seconds, []
        for clip in self.pipeline.inspect(_utterances(clips)):
            if clip.error:
                fail(clip.index, Result(clip.utterance.id, error=clip.error))
            elif clip.seconds > window:
                cause = f"{clip.seconds:.2f} s is past the model's window of {window:g} s"
                fail(clip.index, failure(clip, f"{cause}; pick a stretch of it"))
            else:
                short.append(clip)
        yield from encode_batches(self.model, short, self.batch_size, self.batch_seconds, fail)

    def decode(self, batch: EncodedBatch) -> list[Result]:
        """Search an encoded batch, with the guard, retries and passes. Each row gets a result."""
        return self.pipeline.decode(batch)

    def align(
        self, batch: EncodedBatch, texts: Sequence[str], *, beam_size: int = 16
    ) -> list[Hypothesis | None]:
        """Find the best way to write each row's text, in any case, punctuation and tokens.

        Each hypothesis has word times, and the scores of the model and of the scorers. A row gets
        None if the model cannot write its text. `beam_size` is that of the search for it.
        """
        if isinstance(texts, str) or len(texts) != len(batch.clips):
            raise InputError(f"align takes a list with a text for each of {len(batch.clips)} rows")
        return force(self.pipeline, batch, texts, beam_size=beam_size)

    def with_scorer(self, name: str, **settings: float) -> "Recognizer":
        """Give a copy in which the scorer `name` has other values for some numeric attributes."""
        changed = copy.copy(self)
        searcher = self.pipeline.searcher.with_scorer(name, settings)
        changed.pipeline = replace(self.pipeline, searcher=searcher)
        changed.scorers = searcher.prepared().scorers
        return changed


def _utterances(clips: Iterable[Audio]) -> list[Utterance]:
    if isinstance(clips, str | Path):
        raise InputError("this takes a list of clips; transcribe takes one")
    return [as_utterance(clip) for clip in clips]


def as_utterance(audio: Audio) -> Utterance:
    if isinstance(audio, Utterance):
        return audio
    return Utterance(str(audio) if isinstance(audio, str | Path) else "samples", audio)
