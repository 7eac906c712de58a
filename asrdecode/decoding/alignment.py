"""The best way for a recogniser to write given words, in any case, punctuation and tokens."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.detokenize import HIDDEN
from asrdecode.decoding.nbest import DecodeRequest
from asrdecode.decoding.searcher import Searcher
from asrdecode.models.base import Model
from asrdecode.scorers.constraints import FewGaps, TranscriptConstraint
from asrdecode.search.strategies import Beam, limits_of


def check_forceable(model: Model, asked_by: str) -> None:
    if getattr(model, "timestamps", False):
        raise InputError(f"{asked_by} forces words without timestamps; use model.timestamps=false")


@torch.inference_mode()
def force(
    searcher: Searcher,
    batch: EncodedBatch,
    requests: Sequence[DecodeRequest],
    texts: Sequence[str],
    any_will_do: bool = False,
    beam_size: int = 16,
) -> list[Hypothesis | None]:
    """With the searcher's scorers. None for a request whose text the model cannot write."""
    setup, found = searcher.setup, dict[int, Hypothesis]()
    check_forceable(setup.model, "align")
    settings = limits_of(searcher.strategy)
    settings.update(max_tokens=None, merge=getattr(searcher.strategy, "merge", Beam.merge))
    settings.update(speech_bonus=searcher.strategy.speech_bonus)
    stalls = setup.model.frame_synchronous  # on blanks, and then needs a wider beam
    gaps = {} if stalls else {f"{HIDDEN} gaps": FewGaps(setup)}
    for width in (beam_size, max(beam_size, 128)) if stalls else (beam_size,):
        left = [at for at in range(len(requests)) if at not in found]
        if not left or (found and any_will_do):
            break
        constraint = TranscriptConstraint([texts[at] for at in left], setup)
        scorers = {**searcher.scorers, HIDDEN: constraint, **gaps}
        beam = Beam(beam_size=width, diversity_margin=1000, length_penalty=0, **settings)
        forced = replace(searcher, strategy=beam, scorers=scorers, guard=None)
        for at, nbest in zip(left, forced.run(batch, [requests[at] for at in left]), strict=True):
            if nbest.best:
                found[at] = searcher.hypotheses(batch, nbest)[0]
    return [found.get(at) for at in range(len(requests))]
