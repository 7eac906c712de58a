"""One search of a batch of requests, from the encoder's frames to hypotheses."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap, zip_longest
from typing import Any, NamedTuple

from torch.nn.functional import pad

from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.core.states import select
from asrdecode.decoding.batches import EncodedBatch, OnError, encode_batches
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.confidence.base import ConfidenceEstimator
from asrdecode.decoding.detokenize import HIDDEN, Detokenizer
from asrdecode.decoding.languages import GivenLanguages
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.results import SearchOutput, read_outputs
from asrdecode.decoding.second_model import Encoders
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.runtime.engine import Engine
from asrdecode.runtime.graphs import bucket
from asrdecode.scorers.base import Batch, Rescorer, Scorer, Setup
from asrdecode.scorers.constraints import PrefixConstraint
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.search.base import Search
from asrdecode.search.strategies import Strategy

Scorers = Mapping[str, Scorer[Any] | Rescorer]


class Prepared(NamedTuple):
    """The recogniser's own scorers, guard and confidence estimator, prepared for `setup`."""

    setup: Setup
    scorers: Scorers
    guard: Guard[Any] | None
    confidence: ConfidenceEstimator


@dataclass
class Searcher:
    """Runs requests on one model. It has the recogniser's own parts as they were given."""

    model: Model
    search: Strategy
    scorers: Scorers
    guard: Guard[Any] | None
    confidence: ConfidenceEstimator
    languages: GivenLanguages
    engine: Engine
    batch_limits: tuple[int, float]  # the encoder's, in clips and in seconds
    make_recognizer: Callable[..., Any]
    encoders: Encoders
    whole_beam: bool = False  # whether every hypothesis is kept, for lists and second passes
    _prepared: dict[bool, Prepared] = field(default_factory=dict)

    def prepared(self, strategy: Strategy | None = None) -> Prepared:
        """Give the recogniser's parts for a strategy, by default its own.

        Scorers have other default weights where a choice is final, so they are prepared once for
        such searches and once for beams.
        """
        greedy = (strategy or self.search).beam_size == 1
        if greedy not in self._prepared:
            self._prepared[greedy] = self._prepare(greedy)
        return self._prepared[greedy]

    def _prepare(self, greedy: bool) -> Prepared:
        model = self.model
        setup = Setup(
            model.vocabulary,
            model.device,
            model.kind,
            greedy,
            {name: pair[0 if greedy else 1] for name, pair in model.calibrated.items()},
            model,
            self.languages.only,
            self.search,
            self.encoders.load,
            self.make_recognizer,
            self.encoders.timed,
            self.scorers,
        )
        scorers = {name: scorer.prepare(setup) for name, scorer in self.scorers.items()}
        guard = self.guard.prepare(setup) if self.guard else None
        if guard and not model.can_loop and any(map(guard.defines, ("gains", "stops", "keep"))):
            raise InputError(
                f"the guard {type(guard).__name__} masks, stops or cuts, and a {model.kind} search "
                "asks a guard only is_silent; write a Scorer to mask its tokens"
            )
        return Prepared(setup, scorers, guard, self.confidence.prepare(setup))

    def with_scorer(self, name: str, settings: Mapping[str, float]) -> "Searcher":
        """Give a copy in which one scorer has other values for some of its attributes."""
        scorer = copy.copy(self.scorers[name])
        for key, value in settings.items():
            if not isinstance(getattr(scorer, key, ""), int | float | None):
                raise InputError(f"the scorer {name} has no numeric setting {key!r}")
            setattr(scorer, key, value)
        prepared = {
            greedy: parts._replace(scorers={**parts.scorers, name: scorer.prepare(parts.setup)})
            for greedy, parts in self._prepared.items()
        }
        return replace(self, scorers={**self.scorers, name: scorer}, _prepared=prepared)

    def with_fixed_weights(self) -> "Searcher":
        """Give a copy that scores every search as it does the recogniser's own, for comparing."""
        prepared = dict.fromkeys((True, False), self.prepared())
        return replace(self, whole_beam=False, _prepared=prepared)

    def run(self, encoded: Encoded, requests: Sequence[Request]) -> list[SearchOutput]:
        """Search requests that can share a batch. `encoded` has a row for each."""
        engine, padded = self.engine, list(requests)
        if engine.graphs and any(map(_is_one_off, requests)):
            engine = replace(engine, graphs=None)
        if engine.graphs and not can_sync_with_host(self.model.device):
            encoded, padded = self._padded_to_buckets(encoded, padded)
        search = self.build(encoded, padded)
        trellises = engine.drive(search)
        guard = search.scorers.guard.owner if search.scorers.guard else None
        return read_outputs(search, trellises, requests, guard, self.detokenizer)

    def build(self, encoded: Encoded, requests: Sequence[Request]) -> Search:
        """Give the search for these requests, ready to start."""
        decoder = self.model.decoder(encoded, [request.prompt for request in requests])
        if decoder:
            limits = [request.limit or decoder.max_steps for request in requests]
            decoder.token_limits = decoder.token_limits.minimum(encoded.lengths.new_tensor(limits))
        head = decoder or self.model
        strategy = requests[0].search
        if self.whole_beam:
            strategy = strategy.whole_beam()
        strategy = strategy.prepare(self.prepared(strategy).setup)
        return strategy.build(head, encoded, self.scorer_set(requests, head, encoded))

    def scorer_set(
        self, requests: Sequence[Request], head: Any, encoded: Encoded | None
    ) -> ScorerSet:
        """Start the requests' scorers and guard. A stream has no `encoded` yet."""
        first, own = requests[0], self.prepared(requests[0].search)

        def for_batch(parts: Sequence[Any]) -> Any:
            if isinstance(parts[0], PerClip):
                return parts[0].make([part.value for part in parts]).prepare(own.setup)
            return parts[0] and parts[0].prepare(own.setup)

        scorers = {
            name: own.scorers[name]
            if scorer is self.scorers.get(name)
            else for_batch([request.scorers[name] for request in requests])
            for name, scorer in first.scorers.items()
        }
        if any(prefixes := [request.prefix for request in requests]):
            scorers[f"{HIDDEN} prefix"] = PrefixConstraint(prefixes, own.setup)
        guard = own.guard
        if first.guard is not self.guard:
            guard = for_batch([request.guard for request in requests])
        batch = self._batch(requests, head, encoded)
        guard = guard if head.can_loop else None
        return ScorerSet(_active(scorers), batch, head, guard, first.search.width)

    def detokenizer(self, request: Request, detected: str | None = None) -> Detokenizer:
        """Give what turns a request's tokens into words, as the recogniser's scorers spell them."""
        prepared, clip = self.prepared(request.search), request.clip
        scorers, language = _active(prepared.scorers), self._written_language(clip, detected)
        return Detokenizer(self.model, scorers, _hotwords(request), prepared.confidence, language)

    def _written_language(self, clip: Clip, detected: str | None) -> str | None:
        return clip.target or detected or clip.language or self.languages.of(clip.utterance)

    def encode_again(
        self, encoder: Model | None, clips: Sequence[Clip], on_error: OnError
    ) -> list[EncodedBatch]:
        """Encode audio that a retry has asked for, and book the time."""
        with self.encoders.timed():
            return list(encode_batches(encoder or self.model, clips, *self.batch_limits, on_error))

    def _batch(self, requests: Sequence[Request], head: Any, encoded: Encoded | None) -> Batch:
        clips = [request.clip for request in requests]
        detected = [] if head.frame_synchronous else head.languages
        utterances = [clip.utterance for clip in clips]
        return Batch(
            self.model.vocabulary,
            self.model.device,
            ids=tuple(utterance.id for utterance in utterances),
            hotwords=tuple(map(_hotwords, requests)),
            seconds=tuple(clip.seconds for clip in clips),
            encoded=encoded,
            languages=tuple(starmap(self._written_language, zip_longest(clips, detected))),
            utterances=tuple(
                replace(utterance, text=None, rare_words=None) for utterance in utterances
            ),
        )

    def _padded_to_buckets(
        self, encoded: Encoded, requests: list[Request]
    ) -> tuple[Encoded, list[Request]]:
        """Pad the rows and the frames to the few shapes that CUDA graphs are captured for."""
        rows = [min(row, len(requests) - 1) for row in range(bucket(len(requests)))]
        frames, lengths = select(encoded, encoded.lengths.new_tensor(rows).long())
        if not self.model.reads_padding:
            frames = pad(frames, (0, 0, 0, bucket(frames.shape[1]) - frames.shape[1]))
        return Encoded(frames, lengths), [requests[row] for row in rows]


def _active(scorers: Scorers) -> dict[str, Scorer[Any]]:
    """Give those that take part in the search. Rescorers come after it."""
    return {
        name: scorer
        for name, scorer in scorers.items()
        if isinstance(scorer, Scorer) and scorer.weight
    }


def _hotwords(request: Request) -> tuple[str, ...]:
    return tuple(request.clip.utterance.hotwords if request.hotwords is None else request.hotwords)


def _is_one_off(request: Request) -> bool:
    """Say whether a request's search is so particular that no graph of it would be used again."""
    parts = *request.scorers.values(), request.guard
    per_clip = any(isinstance(part, PerClip) for part in parts)
    return per_clip or request.final or bool(request.prefix)
