"""One search of a batch with its scorers and guard, from encoder frames to hypotheses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad

from asrdecode.core.devices import skips_work
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.core.hypothesis import Hypothesis, detokenize, in_seconds
from asrdecode.core.states import select
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.detokenize import respell
from asrdecode.decoding.longform.windows import whole_segments
from asrdecode.decoding.nbest import best_paths
from asrdecode.guards.base import Cut, Guard
from asrdecode.guards.pace import fits
from asrdecode.runtime.driver import drive
from asrdecode.runtime.graphs import Graphs, bucket
from asrdecode.scorers.base import Batch, Rescorer, Scorer, Setup
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.scorers.hotwords.spelling import Speller
from asrdecode.scorers.replay import PrefixConstraint
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.search.backtrace import TokenHypothesis, Trellis
from asrdecode.search.choose import choose_search
from asrdecode.search.strategies import Strategy

Scorers = Mapping[str, Scorer[Any] | Rescorer]
_REPLAY = "\0replay"  # not a name that a user's scorer has


class DecodeRequest(NamedTuple):
    """A clip to search."""

    clip: Clip
    frames: int  # its row of the encoder's output
    prompt: Prompt
    limit: int | None = None  # of an attention decoder's steps in one search
    budget: int | None = None  # and in both, if it is searched on from a cut


@dataclass(frozen=True)
class NBest:
    """What a search found for a clip, before it is timed and spelled out."""

    row: DecodeRequest  # with the language that was detected
    decoder: tuple[Decoder, int] | None  # an attention model's, and the clip's place in it
    first_timestamp: int | None
    trellis: Trellis
    names: Sequence[str]  # of the paths' parts
    paths: list[tuple[TokenHypothesis, list[float]]]  # best first, each with the rescorers' scores
    steps: int
    mean_log_prob: float  # of the best, before any cut

    @property
    def best(self) -> TokenHypothesis | None:
        return self.paths[0][0] if self.paths else None

    @property
    def text(self) -> list[int]:
        """The best path's tokens, without timestamps."""
        return [self.best.tokens[at] for at in self.text_places(self.best)] if self.best else []

    def text_places(self, path: TokenHypothesis) -> list[int]:
        first = self.first_timestamp
        return [at for at, token in enumerate(path.tokens) if first is None or token < first]


@dataclass(frozen=True)
class Searcher:
    """The scorers and the guard are prepared for `setup`."""

    setup: Setup
    search: Strategy
    scorers: Scorers
    guard: Guard[Any] | None = None
    graphs: Graphs | None = None

    def drafts(self, encoded: Encoded, rows: Sequence[DecodeRequest]) -> list[NBest]:
        """Search, cut the loops that the guard finds, and search on from the cuts."""
        drafts = self._search(encoded, rows)
        if self.guard is None or self.setup.kind == "ctc":
            return drafts
        cuts: dict[frozenset[str], dict[int, Cut]] = defaultdict(dict)
        for at, draft in enumerate(drafts):
            drafts[at], cut = self._cut(self.guard, draft)
            row = _row_after(draft)
            if (
                cut
                and fits(cut.kept, self.setup.vocabulary, row.clip.seconds)
                and (row.limit is None or row.limit > len(cut.kept))
            ):
                cuts[_feeders(draft, len(cut.removed))][at] = cut
        for feeders, group in cuts.items():
            if onward := self.guard._resumed(list(group.values())):
                scorers = {name: x for name, x in self.scorers.items() if name not in feeders}
                scorers[_REPLAY] = PrefixConstraint(
                    [cut.kept for cut in group.values()], self.setup
                )
                second = replace(self, scorers=scorers, guard=onward, graphs=None)
                found = second._search(encoded, [_row_after(drafts[at]) for at in group])
                for at, draft in zip(group, found, strict=True):
                    drafts[at] = _decoded_on(drafts[at], draft)
        return drafts

    def fusion(self, clips: Sequence[Clip], first_timestamp: int | None = None) -> ScorerSet:
        batch = Batch(
            self.setup.vocabulary,
            self.setup.device,
            tuple(clip.utterance.id for clip in clips),
            tuple(tuple(clip.utterance.hotwords) for clip in clips),
            tuple(clip.seconds for clip in clips),
        )
        guard = None if self.setup.kind == "ctc" else self.guard
        scorers = self.active(Scorer)
        return ScorerSet(scorers, batch, guard, self.setup.model.frame_seconds, first_timestamp)

    def _search(self, encoded: Encoded, rows: Sequence[DecodeRequest]) -> list[NBest]:
        model, device = self.setup.model, self.setup.device
        graphs, wanted = None if skips_work(device) else self.graphs, len(rows)
        if graphs:
            rows = [*rows, *[rows[-1]] * (bucket(wanted) - wanted)]
            if not model.reads_padding:
                time = encoded.frames.shape[1]
                encoded = encoded._replace(
                    frames=pad(encoded.frames, (0, 0, 0, bucket(time) - time))
                )
        encoded, decoder = _frames(encoded, rows), None
        if isinstance(model, AttentionHead):
            decoder = model.decoder(encoded, [row.prompt for row in rows])
            limits = torch.tensor([row.limit or decoder.max_steps for row in rows], device=device)
            decoder.token_limits = decoder.token_limits.minimum(limits)
        fusion = self.fusion([x.clip for x in rows], decoder.first_timestamp if decoder else None)
        search = choose_search(decoder or model, encoded, fusion, self.search)
        trellises = graphs.drive(search)[:wanted] if graphs else drive(search)

        drafts, rescorers = [], self.active(Rescorer).values()
        for at, (row, trellis) in enumerate(zip(rows, trellises, strict=False)):
            paths = best_paths(trellis, self.search, rescorers, model.vocabulary, bool(decoder))
            mean = _mean_log_prob(paths[0][0], bool(decoder)) if paths else 0.0
            if decoder and decoder.languages:
                row = row._replace(prompt=row.prompt._replace(language=decoder.languages[at]))
            found = trellis, fusion.names, paths, trellis.steps, mean
            place = (decoder, at) if decoder else None
            drafts.append(NBest(row, place, fusion.first_timestamp, *found))
        return drafts

    def _cut(self, guard: Guard[Any], draft: NBest) -> tuple[NBest, Cut | None]:
        """The draft without what the guard takes back, and where its best path was cut."""
        paths: dict[tuple[int, ...], tuple[TokenHypothesis, list[float]]] = {}
        best = None
        for rank, (path, rescored) in enumerate(draft.paths):
            if path.stopped or path.truncated:
                places = draft.text_places(path)
                tokens = [path.tokens[at] for at in places]
                log_probs = [path.log_probs[at] for at in places]
                count = max(guard.keep(tokens, log_probs, draft.row.clip.seconds), 0)
                if count < len(tokens):
                    path = replace(path.cut(places[count]), stopped=True, truncated=False)
                    best = best if rank else Cut(tokens[:count], tokens[count:])
            paths.setdefault(tuple(path.tokens), (path, rescored))
        return replace(draft, paths=list(paths.values())), best

    def nothing(self) -> Hypothesis:
        return Hypothesis("", (), (), dict.fromkeys(self.part_names(), 0.0))

    def part_names(self) -> list[str]:
        return ["acoustic", *self.active(Scorer), *self.active(Rescorer)]

    def hypotheses(self, encoded: Encoded, draft: NBest) -> tuple[Hypothesis, ...]:
        """A draft whose decoder was let go gets a new one, to align its tokens."""
        if isinstance(model := self.setup.model, AttentionHead) and not draft.decoder:
            decoder = model.decoder(_frames(encoded, [draft.row]), [draft.row.prompt])
            draft = replace(draft, decoder=(decoder, 0))
        return tuple(self._spell(draft, path, rescored) for path, rescored in draft.paths)

    def _spell(self, draft: NBest, path: TokenHypothesis, rescored: Sequence[float]) -> Hypothesis:
        clip = draft.row.clip
        if clip.earlier is not None and draft.first_timestamp is not None:
            path = path.cut(whole_segments(path.tokens, draft.first_timestamp))
        frames = path.frames
        if draft.decoder:
            frames = draft.decoder[0].align(draft.decoder[1], path.tokens)
        times = in_seconds(frames, self.setup.model.frame_seconds, clip.seconds)
        spellers = self.spellers(clip.utterance.hotwords)
        return self.spell(path, times, draft.names, spellers, rescored)

    def spellers(self, hotwords: Sequence[str]) -> list[Speller]:
        return [graph._speller_for(hotwords) for graph in self.active(HotwordGraph).values()]

    def spell(
        self,
        path: TokenHypothesis,
        times: Sequence[tuple[float, float]],
        names: Sequence[str],
        spellers: Sequence[Speller],
        rescored: Sequence[float],
    ) -> Hypothesis:
        """`names` are those of the path's parts. The guard's is shown only if it is not 0."""
        columns = {name: at for at, name in enumerate(names) if name != _REPLAY}
        if any(path.parts[len(names) :]):
            columns["(guard)"] = len(names)
        found = detokenize(path, times, columns, self.setup.vocabulary)
        for speller in spellers:
            found = respell(found, speller.find(found.text))
        rescorers = dict(zip(self.active(Rescorer), rescored, strict=False))
        unused = dict.fromkeys(self.part_names(), 0.0)
        return replace(found, parts={**unused, **found.parts, **rescorers})

    def active(self, kind: Any) -> dict[str, Any]:
        return {name: x for name, x in self.scorers.items() if isinstance(x, kind) and x.weight}


def _frames(encoded: Encoded, rows: Sequence[DecodeRequest]) -> Encoded:
    places = [row.frames for row in rows]
    if places == list(range(len(encoded.lengths))):
        return encoded
    return select(encoded, torch.tensor(places, device=encoded.lengths.device))


def _row_after(draft: NBest) -> DecodeRequest:
    """For the search that goes on from a cut."""
    row = draft.row
    if row.limit is None or row.budget is None:
        return row
    return row._replace(limit=min(row.limit, row.budget - draft.steps))


def _feeders(draft: NBest, removed: int) -> frozenset[str]:
    """The scorers that gained by a loop. With them, the next search would only find another."""
    assert draft.best
    gains = [draft.best.gains[at] for at in draft.text_places(draft.best)[-removed:]]
    return frozenset(name for at, name in enumerate(draft.names) if sum(x[at] for x in gains) > 0)


def _decoded_on(cut: NBest, second: NBest) -> NBest:
    """The second search's paths that ended by themselves, or else the first's as they were cut."""
    paths = [
        (replace(path, stopped=True), rescored)
        for path, rescored in second.paths
        if not (path.stopped or path.truncated)
    ]
    return replace(replace(second, paths=paths) if paths else cut, steps=cut.steps + second.steps)


def _mean_log_prob(path: TokenHypothesis, ends_with_a_token: bool) -> float:
    if ends_with_a_token:
        return path.acoustic / (len(path.tokens) + 1)
    return fmean(path.log_probs) if path.tokens else 0.0
