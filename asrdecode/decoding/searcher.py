"""One search of a batch with its scorers and guard, from encoder frames to hypotheses."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
from torch.nn.functional import pad

from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.data.voice import voiced_seconds
from asrdecode.decoding.batches import Clip, EncodedBatch
from asrdecode.decoding.detokenize import HIDDEN, Detokenizer
from asrdecode.decoding.nbest import DecodeRequest, NBest, best_hypotheses
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.runtime.engine import Engine
from asrdecode.runtime.graphs import bucket
from asrdecode.scorers.base import Batch, Rescorer, Scorer, Setup
from asrdecode.scorers.constraints import PrefixConstraint
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.scorers.speech import SPEECH, SpeechBonus
from asrdecode.search.backtrace import Trellis
from asrdecode.search.base import Search
from asrdecode.search.strategies import Strategy

Scorers = Mapping[str, Scorer[Any] | Rescorer]


@dataclass(frozen=True)
class Searcher:
    """The scorers and the guard are prepared for `setup`."""

    setup: Setup
    strategy: Strategy
    scorers: Scorers
    guard: Guard[Any] | None = None
    engine: Engine = field(default_factory=Engine)
    listens: bool = False  # whether it adds the speech bonus

    def active(self, kind: Any) -> dict[str, Any]:
        return {name: x for name, x in self.scorers.items() if isinstance(x, kind) and x.weight}

    def detokenizer(self, hotwords: Sequence[str] = ()) -> Detokenizer:
        return Detokenizer(self.setup.model, self.active(Scorer), self.active(Rescorer), hotwords)

    def scorer_set(self, clips: Sequence[Clip], head: Any, encoded: Encoded | None) -> ScorerSet:
        known = ((x.utterance.id, tuple(x.utterance.hotwords), x.seconds) for x in clips)
        ids, hotwords, seconds = zip(*known, strict=True)
        languages = tuple(
            x.target or x.language or self.setup.language or x.utterance.lang for x in clips
        )
        place = self.setup.vocabulary, self.setup.device
        unlabelled = tuple(replace(x.utterance, text=None, rare_words=None) for x in clips)
        batch = Batch(*place, ids, hotwords, seconds, encoded, languages, unlabelled)
        guard = self.guard if head.can_loop else None
        scorers = self.active(Scorer)
        if self.listens:
            voices = np.zeros((len(clips), 1))  # a stream's come with its chunks
            if encoded:
                times = np.arange(encoded.frames.shape[1] + 1) * head.frame_seconds
                voices = np.stack([voiced_seconds(clip.voice, times) for clip in clips])
            scorers[SPEECH] = SpeechBonus(self.strategy.speech_bonus, voices)
        return ScorerSet(scorers, batch, head, guard, self.strategy.width)

    def build(self, encoded: Encoded, requests: Sequence[DecodeRequest]) -> Search:
        """`encoded` has a row for each request."""
        decoder = self.setup.model.decoder(encoded, [each.prompt for each in requests])
        if decoder:
            limits = encoded.lengths.new_tensor([x.limit or decoder.max_steps for x in requests])
            decoder.token_limits = decoder.token_limits.minimum(limits)
        head = decoder or self.setup.model
        held = self
        if any(prefixes := [each.prefix for each in requests]):
            prefix = PrefixConstraint(prefixes, self.setup)
            held = replace(self, scorers={**self.scorers, f"{HIDDEN} prefix": prefix})
        scorers = held.scorer_set([each.clip for each in requests], head, encoded)
        strategy = self.strategy.whole_beam() if self.active(Rescorer) else self.strategy
        return strategy.build(head, encoded, scorers)

    def run(self, batch: EncodedBatch, requests: Sequence[DecodeRequest]) -> list[NBest]:
        if self.engine.graphs and any(each.prefix for each in requests):  # tables for this run only
            return replace(self, engine=replace(self.engine, graphs=None)).run(batch, requests)
        graphs, padded = (
            self.engine.graphs and not can_sync_with_host(self.setup.device),
            list(requests),
        )
        if graphs:
            padded += [requests[-1]] * (bucket(len(requests)) - len(requests))
        frames, lengths = batch.select([each.row for each in padded]).encoded
        if graphs and not self.setup.model.reads_padding:
            frames = pad(frames, (0, 0, 0, bucket(frames.shape[1]) - frames.shape[1]))
        search = self.build(Encoded(frames, lengths), padded)
        trellises = self.engine.drive(search)
        return [self._nbest(search, at, x, trellises[at]) for at, x in enumerate(requests)]

    def _nbest(self, search: Search, at: int, request: DecodeRequest, trellis: Trellis) -> NBest:
        rescorers = self.active(Rescorer).values()
        found = best_hypotheses(search, trellis, rescorers, self.strategy.nbest)
        log_probs = [each.log_prob for each in found[0].emissions] if found else []
        mean, decoder = fmean(log_probs or [0]), None
        if not search.head.frame_synchronous:  # then the end of text counts as a token
            mean, decoder = (
                found[0].acoustic / (len(log_probs) + 1) if found else 0,
                (search.head, at),
            )
            if languages := search.head.languages:
                request = request._replace(prompt=request.prompt._replace(language=languages[at]))
        first, names = search.head.first_control, search.scorers.names
        return NBest(request, decoder, first, trellis, names, found, trellis.steps, mean)

    def hypotheses(self, batch: EncodedBatch, nbest: NBest) -> tuple[Hypothesis, ...]:
        """Time and detokenize a list. One whose decoder was let go gets a new one to align with."""
        model, request, found = self.setup.model, nbest.request, nbest.hypotheses
        decoder, at = nbest.decoder or (None, 0)
        decoder = decoder or model.decoder(batch.select([request.row]).encoded, [request.prompt])
        if decoder:
            found = [each.cut(decoder.settled(each.tokens)) for each in found]
            found = [each.timed(decoder.align(at, each.tokens)) for each in found]
        detokenize = self.detokenizer(request.clip.utterance.hotwords)
        return tuple(detokenize(each, nbest.names, request.clip.seconds) for each in found)


@dataclass(frozen=True)
class Searchers:
    """Gives a strategy's searcher. Scorers have other default weights where a choice is final, so
    they are prepared once for such searches and once for beams."""

    model: Model
    scorers: Scorers
    guard: Guard[Any] | None
    engine: Engine
    prepared: dict[bool, Searcher]
    language: str | None = None

    def __call__(self, strategy: Strategy) -> Searcher:
        if (greedy := strategy.beam_size == 1) not in self.prepared:
            self.prepared[greedy] = self._prepare(strategy, greedy)
        searcher = self.prepared[greedy]
        return replace(searcher, strategy=strategy.prepare(searcher.setup))

    def _prepare(self, strategy: Strategy, greedy: bool) -> Searcher:
        model = self.model
        defaults = {name: pair[0 if greedy else 1] for name, pair in model.calibrated.items()}
        setup = Setup(
            model.vocabulary, model.device, model.kind, greedy, defaults, model, self.language
        )
        scorers = {name: scorer.prepare(setup) for name, scorer in self.scorers.items()}
        guard = self.guard.prepare(setup) if self.guard else None
        if guard and not model.can_loop and any(map(guard.defines, ("gains", "stops", "keep"))):
            raise InputError(
                f"the guard {type(guard).__name__} masks, stops or cuts, and a {model.kind} search "
                "asks a guard only is_silent; write a Scorer to mask its tokens"
            )
        return Searcher(setup, strategy, scorers, guard, self.engine)

    def with_scorer(self, name: str, settings: Mapping[str, float]) -> "Searchers":
        """A copy in which one scorer has other values for some of its attributes."""
        scorer = copy.copy(self.scorers[name])
        for key, value in settings.items():
            if not isinstance(getattr(scorer, key, ""), int | float | None):
                raise InputError(f"the scorer {name} has no numeric setting {key!r}")
            setattr(scorer, key, value)
        prepared = {
            greedy: replace(each, scorers={**each.scorers, name: scorer.prepare(each.setup)})
            for greedy, each in self.prepared.items()
        }
        return replace(self, scorers={**self.scorers, name: scorer}, prepared=prepared)
