"""What a search is asked for a clip, and the n-best list that it answers with."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from asrdecode.core.errors import InputError
from asrdecode.core.heads import Decoder, Prompt
from asrdecode.core.scores import NEG_INF, mask_undefined, ranked
from asrdecode.decoding.batches import Clip, EncodedBatch
from asrdecode.scorers.base import Rescorer
from asrdecode.search.backtrace import Emission, TokenHypothesis, Trellis
from asrdecode.search.base import Search


class DecodeRequest(NamedTuple):
    """A clip to search."""

    clip: Clip
    row: int  # of the encoder's output
    prompt: Prompt
    limit: int | None = None  # of an attention decoder's steps in one search
    budget: int | None = None  # and in both, if it is searched on from a cut
    prefix: tuple[int, ...] = ()  # tokens that it must begin with


def requests_for(
    batch: EncodedBatch, context: str | Callable[[Sequence[str]], str] | None
) -> list[DecodeRequest]:
    """A `context` that is no text makes one from an utterance's hotwords."""

    def prompt(clip: Clip) -> Prompt:
        text = context(clip.utterance.hotwords) if callable(context) else context or ""
        return Prompt(
            clip.language, text, clip.earlier or (), clip.earlier is not None, clip.target
        )

    return [DecodeRequest(clip, row, prompt(clip)) for row, clip in enumerate(batch.clips)]


@dataclass(frozen=True)
class NBest:
    """What a search found for a clip, before it is timed and detokenized."""

    request: DecodeRequest  # with the language that was detected
    decoder: tuple[Decoder, int] | None  # an attention model's, and the clip's place in it
    first_control: int | None
    trellis: Trellis
    names: Sequence[str]  # of the hypotheses' parts
    hypotheses: list[TokenHypothesis]  # best first
    steps: int
    mean_log_prob: float  # of the best, before any cut

    @property
    def best(self) -> TokenHypothesis | None:
        return self.hypotheses[0] if self.hypotheses else None

    @property
    def text(self) -> list[int]:
        """The best hypothesis's tokens, without control tokens."""
        return [x.token for x in self.text_of(self.best).values()] if self.best else []

    def text_of(self, hypothesis: TokenHypothesis) -> dict[int, Emission]:
        """Its emissions that are text, by their places."""
        first = self.first_control or math.inf
        return {at: x for at, x in enumerate(hypothesis.emissions) if x.token < first}


def merged(hypotheses: Iterable[TokenHypothesis]) -> list[TokenHypothesis]:
    """Of those with equal tokens the first stays, and counts for all."""
    distinct: dict[tuple[int, ...], TokenHypothesis] = {}
    for each in hypotheses:
        first = distinct.get(key := tuple(each.tokens))
        distinct[key] = replace(first, count=first.count + each.count) if first else each
    return list(distinct.values())


def best_hypotheses(
    search: Search, trellis: Trellis, rescorers: Collection[Rescorer], count: int
) -> list[TokenHypothesis]:
    """The `count` best, once rescorers have seen the search's list and equal samples are merged."""
    strategy = search.strategy
    slots = trellis.best_slots(None if strategy.temperature else strategy.nbest)
    found = merged(map(trellis.hypothesis, slots))
    if rescorers and found:
        found = rescored(found, rescorers, search.scorers.batch.vocabulary.decode)
        added, lengths = torch.tensor([(sum(x.rescored), len(x.emissions)) for x in found]).T
        rank = torch.tensor([x.rank for x in found]) + strategy.rank(search.head, added, lengths)
        order = ranked(mask_undefined(rank)[None])[0].tolist()
        found = [found[at] for at in order if rank[at] > NEG_INF]
    return found[:count]


def rescored(
    hypotheses: Sequence[TokenHypothesis],
    rescorers: Iterable[Rescorer],
    text_of: Callable[[list[int]], str],
) -> list[TokenHypothesis]:
    """The same hypotheses with each rescorer's weighted score."""
    for rescorer in rescorers:
        scores = [float(x) for x in rescorer.score([text_of(x.tokens) for x in hypotheses])]
        if len(scores) != len(hypotheses) or any(map(math.isnan, scores)):
            raise InputError(
                f"{type(rescorer).__name__}.score gave {scores} for {len(hypotheses)} texts; it "
                "must give a number for each, and -inf in place of NaN to rule one out"
            )
        pairs = zip(hypotheses, scores, strict=True)
        hypotheses = [replace(x, rescored=(*x.rescored, rescorer.weight * y)) for x, y in pairs]
    return list(hypotheses)
