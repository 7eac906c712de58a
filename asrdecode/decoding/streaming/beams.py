"""Streaming a CTC model or a transducer, whose beam lives on from chunk to chunk."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core import states as trees
from asrdecode.core.devices import now
from asrdecode.core.heads import Encoded
from asrdecode.core.layouts import Packed
from asrdecode.core.scores import NEG_INF
from asrdecode.decoding.pipeline import Pipeline
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.grammar import InsideGrammar
from asrdecode.decoding.retries.language import LOCK
from asrdecode.decoding.streaming.base import ChunkDecoder, Reading
from asrdecode.decoding.streaming.encoder import Buffer, Chunk, encode_chunks
from asrdecode.decoding.streaming.settings import Streaming, flat_bonus, rules_for
from asrdecode.decoding.streaming.transcript import Progress, Transcript
from asrdecode.scorers.base import Scorer
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.scorers.speech import SPEECH, SpeechBonus
from asrdecode.search.backtrace import FinalBeam, TokenHypothesis, Trellis
from asrdecode.search.endpoints import ENDPOINTS, Rules, StreamSearch, StreamState
from asrdecode.search.strategies import has_speech_bonus


class LiveBeam:
    """One stream's beam between its chunks, and the frames that it has yet to search."""

    def __init__(self, pipeline: Pipeline, buffer: Buffer, request: Request, rules: Rules) -> None:
        searcher, model = pipeline.searcher, pipeline.model
        self.id, self.buffer = request.clip.utterance.id, buffer
        self.model, self.rules, self.lock = model, rules, request.scorers.get(LOCK)
        self.scorers = searcher.scorer_set([request], model, None)
        self.strategy = request.search.prepare(searcher.prepared().setup)
        detokenize = searcher.detokenizer(request)
        self.transcript = Transcript(detokenize, self.scorers.names, pipeline.rescoring)

        frames = torch.zeros(1, 1, len(model.vocabulary), device=model.device)
        self.search = self.search_over(Encoded(frames, frames.new_zeros(1, dtype=torch.long)))
        self.fresh = self.state = self.search.start()
        self.form = trees.form(self.state)  # beams of one form can be searched together
        self.chunk = Chunk(frames[0, :0], 0.0, last=False)  # the latest
        self.error: str | None = None
        self.received = 0  # frames, with the latest chunk's
        self.origin = 0  # the frame at which the segment starts
        self.front = 0  # the earliest frame that a live slot needs, from the origin
        # For the speech bonus: the seconds of voice from the origin to each frame of the chunk.
        self.heard = np.zeros(1)

    def search_over(self, encoded: Encoded) -> StreamSearch:
        return StreamSearch(self.strategy.build(self.model, encoded, self.scorers), self.rules)

    def receive(self, chunk: Chunk) -> None:
        """Take the next chunk. One on which the encoder overflowed ends the stream."""
        if chunk.frames.isnan().any():
            self.error = f"{self.id}: the encoder overflowed before {chunk.seconds:.2f} s"
            chunk = Chunk(chunk.frames[:0], chunk.seconds, last=True)
        self.chunk, self.received = chunk, self.received + len(chunk.frames)
        if chunk.voice is not None:
            self.heard = np.append(self.heard[-1], chunk.voice).cumsum()

    def has_work(self) -> bool:
        return self.origin + self.front < self.received

    def read(self, trellis: Trellis | None = None) -> Iterator[Reading]:
        """Yield what the steps of `trellis` have made final. At an endpoint, start a new beam."""
        progress, transcript, chunk = self._progress(trellis), self.transcript, self.chunk
        empty = transcript.detokenize.empty
        transcript.extend(progress)
        if progress.endpoint:
            final, frame = transcript.close(progress)
            self._restart(frame)
            yield Reading(final, empty, progress.endpoint, chunk.seconds)
            if chunk.last and not self.has_work():
                yield from self.read()
        elif chunk.last:
            final, _ = transcript.close(progress, chunk.seconds)
            yield Reading(final, empty, "end", chunk.seconds, self.error)
        else:
            final, partial = transcript.settled(progress)
            yield Reading(final, partial, None, chunk.seconds)

    def _restart(self, frame: int) -> None:
        """Begin a segment at this frame of the last one."""
        self.state, self.origin, self.front = self.fresh, self.origin + frame, 0
        chunk_start = self.received - len(self.chunk.frames)
        self.heard -= self.heard.take(self.origin - chunk_start, mode="clip")

    def _progress(self, trellis: Trellis | None) -> Progress:
        """Read from the device where the beam stands."""
        state = self.state
        self.front = int(state.front)
        acoustic, parts = state.search.acoustic[0].cpu(), state.search.parts[0].cpu()
        if trellis:
            final = trellis.final
        else:
            final = FinalBeam._make(field[0].cpu() for field in self.search.finalize(state))
        if final.rank.max() == NEG_INF:  # the scorers allow no end here, but the audio has one
            final = final._replace(acoustic=acoustic, parts=parts, rank=acoustic + parts.sum(1))
        scores = (
            torch.cat([final.acoustic[:, None], final.parts], 1) + state.banked.cpu()
        ).tolist()
        ranks = final.rank.tolist()
        live = {
            slot: TokenHypothesis((), scores[slot][0], scores[slot][1:], ranks[slot])
            for slot in (acoustic > NEG_INF).nonzero()[:, 0].tolist()
        }
        return Progress(trellis, live, state.frame[0].tolist(), ENDPOINTS[int(state.endpoint)])


class LiveBeams(ChunkDecoder[LiveBeam]):
    """Encodes each stream's next chunk, and lets their beams go on through it as one batch."""

    def __init__(self, pipeline: Pipeline, settings: Streaming, grammar: Grammar | None) -> None:
        model, search = pipeline.model, pipeline.searcher.search
        setup = pipeline.searcher.prepared().setup
        self.pipeline, self.rules = pipeline, rules_for(settings, model)
        self.scorers: dict[str, Scorer[Any]] = {}  # those beyond the recogniser's
        if grammar:
            self.scorers |= InsideGrammar(grammar, setup).constraints
        self.scorers |= flat_bonus(settings, search)
        if has_speech_bonus(search, model) and not model.cached_encoder:
            self.scorers[SPEECH] = SpeechBonus(search.speech_bonus, [np.zeros(1)])
        self.open = WeakValueDictionary[str, LiveBeam]()
        self.has_newcomers = False

    def start(self, buffer: Buffer, request: Request) -> LiveBeam:
        scorers = {**request.scorers, **self.scorers}
        # A stream cannot search again, so it is always held to its language.
        lock = self.pipeline.searcher.languages.lock(request.clip.utterance)
        if lock and lock.scorer:
            scorers[LOCK] = lock.scorer
        request = replace(request, scorers=scorers)
        beam = LiveBeam(self.pipeline, buffer, request, self.rules)
        self.open[beam.id], self.has_newcomers = beam, True
        return beam

    def decode(self, tracks: Sequence[LiveBeam]) -> tuple[list[list[Reading]], float]:
        model, (_, batch_seconds) = self.pipeline.model, self.pipeline.searcher.batch_limits
        began, buffers = now(model.device), [beam.buffer for beam in tracks]
        chunks = encode_chunks(model, buffers, batch_seconds, with_voice=SPEECH in self.scorers)
        encode_s = now(model.device) - began
        if self.has_newcomers:
            for group in _grouped(self.open.values(), lambda beam: beam.lock):
                _share_tables(group)
            self.has_newcomers = False

        readings: dict[LiveBeam, list[Reading]] = {}
        for beam, chunk in zip(tracks, chunks, strict=True):
            beam.receive(chunk)
            readings[beam] = [] if beam.has_work() else list(beam.read())
            if beam.chunk.last:
                del self.open[beam.id]
        # A beam that reaches an endpoint inside its chunk is searched again from there.
        while working := [beam for beam in tracks if beam.has_work()]:
            for group in _grouped(working, lambda beam: (beam.form, beam.lock)):
                for beam, trellis in zip(group, self._search(group), strict=True):
                    readings[beam] += beam.read(trellis)
        return list(readings.values()), encode_s

    def _search(self, beams: Sequence[LiveBeam]) -> list[Trellis]:
        """Move beams of one form to the ends of their chunks, or to their endpoints."""
        device, use_speech_bonus = self.pipeline.model.device, SPEECH in self.scorers
        lengths = torch.tensor([beam.received - beam.origin for beam in beams], device=device)
        frames = _rings([beam.chunk.frames for beam in beams], lengths)
        search = beams[0].search_over(Encoded(frames, lengths))
        state = search.resume(trees.concatenate([beam.state for beam in beams]))
        if use_speech_bonus:
            heard = [torch.tensor(beam.heard[1:], dtype=torch.float).to(device) for beam in beams]
            state = _with_voice(state, search, _rings(heard, lengths))
        ended: dict[int, StreamState] = {}
        trellises = self.pipeline.searcher.engine.drive(search, state, ended.__setitem__)
        for row, beam in enumerate(beams):
            beam.state = ended[row]
            if use_speech_bonus:  # the table's length would keep it from joining other streams
                beam.state = _with_voice(beam.state, search, torch.zeros(1, 1, device=device))
        return trellises


def _grouped(
    beams: Iterable[LiveBeam], key: Callable[[LiveBeam], Hashable]
) -> list[list[LiveBeam]]:
    groups: dict[Hashable, list[LiveBeam]] = defaultdict(list)
    for beam in beams:
        groups[key(beam)].append(beam)
    return list(groups.values())


def _rings(chunks: list[Tensor], lengths: Tensor) -> Tensor:
    """Stack chunks so that frame `f` of each one's segment is at `f % time`.

    `lengths` has the frame of its segment at which each chunk ends.
    """
    frames = pad_sequence(chunks, batch_first=True)
    device, (batch, time) = frames.device, frames.shape[:2]
    firsts = lengths - torch.tensor([len(chunk) for chunk in chunks], device=device)
    places = (torch.arange(time, device=device) - firsts[:, None]) % time
    return frames[torch.arange(batch, device=device)[:, None], places]


def _with_voice(state: StreamState, search: StreamSearch, heard: Tensor) -> StreamState:
    """Give the state in which the speech bonus has this table, with a row for each stream."""
    scorers, index = list(state.search.scorers), search.scorers.names.index(SPEECH)
    scorers[index] = scorers[index]._replace(heard=heard.repeat_interleave(search.search.width, 0))
    return _with_scorers(state, scorers)


def _with_scorers(state: StreamState, scorer_states: Sequence[Any]) -> StreamState:
    return state._replace(search=state.search._replace(scorers=tuple(scorer_states)))


def _share_tables(beams: Sequence[LiveBeam]) -> None:
    """Let beams that were started apart be searched together, where their scorers allow it."""
    states = [state for beam in beams for state in (beam.fresh, beam.state)]
    rows = [list(state.search.scorers) for state in states]
    for index, scorer in enumerate(beams[0].scorers.scorers):
        column = [row[index] for row in rows]
        if type(column[0]) is not Packed:
            for row, shared in zip(rows, scorer.owner.share_tables(column), strict=True):
                row[index] = shared
    joined = map(_with_scorers, states, rows)
    for beam in beams:
        beam.fresh, beam.state = next(joined), next(joined)
        beam.form = trees.form(beam.state)
