"""The best way for a model to write given words, in any case, punctuation and tokens."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.detokenize import HIDDEN
from asrdecode.decoding.pipeline import Pipeline
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.results import attempt_of
from asrdecode.decoding.retries.hotwords import ShortlistHotwords
from asrdecode.decoding.retries.speech import with_speech_bonus
from asrdecode.models.base import Model
from asrdecode.scorers.constraints import FewGaps, TranscriptConstraint
from asrdecode.search.strategies import Beam, Strategy, limits_of

_WIDE_BEAM = 128  # for a search that has stalled on blanks


def check_forceable(model: Model, asked_by: str) -> None:
    if getattr(model, "timestamps", False):
        raise InputError(f"{asked_by} forces words without timestamps; use model.timestamps=false")


@torch.inference_mode()
def force(
    pipeline: Pipeline,
    batch: EncodedBatch,
    texts: Sequence[str],
    *,
    beam_size: int = 16,
    speech_bonus: bool = False,
    any_will_do: bool = False,
) -> list[Hypothesis | None]:
    """Give the best path for each row's text, with all scorers' parts, or None if there is none.

    With `any_will_do`, one path is enough to spare the other rows a second, wider search.
    """
    model, searcher = pipeline.model, pipeline.searcher.with_fixed_weights()
    check_forceable(model, "align")
    setup = searcher.prepared().setup
    transcript = partial(TranscriptConstraint, setup=setup)
    few_gaps = {} if model.frame_synchronous else {f"{HIDDEN} gaps": FewGaps(setup)}
    requests = []
    for request, text in zip(bare_requests(pipeline, batch), texts, strict=True):
        scorers = {**request.scorers, HIDDEN: PerClip(transcript, text), **few_gaps}
        request = replace(request, scorers=scorers, final=True)
        requests.append(
            with_speech_bonus(request, model.frame_seconds) if speech_bonus else request
        )

    paths: dict[int, Hypothesis] = {}
    widths = [beam_size, max(beam_size, _WIDE_BEAM)] if model.frame_synchronous else [beam_size]
    for width in widths:
        rows = [row for row in range(len(requests)) if row not in paths]
        if not rows or (paths and any_will_do):
            break
        beam = _forcing_beam(searcher.search, width)
        forced = [replace(requests[row], search=beam) for row in rows]
        outputs = searcher.run(batch.select(rows).encoded, forced)
        for row, output in zip(rows, outputs, strict=True):
            if hypotheses := pipeline.rescoring.ranked(output.hypotheses, beam, model):
                paths[row] = hypotheses[0]
    return [paths.get(row) for row in range(len(requests))]


def bare_requests(pipeline: Pipeline, batch: EncodedBatch) -> list[Request]:
    """Give each row's request without a guard, and with the shortlists that its clip gets.

    A forced text then earns from hotwords what it would have earned in the clip's own search.
    """
    searcher = pipeline.searcher
    policy = next(policy for policy in pipeline.policies if isinstance(policy, ShortlistHotwords))
    requests: dict[Clip, Request] = {}
    for row, clip in enumerate(batch.clips):
        if clip not in requests:
            given = replace(pipeline.request(clip), guard=None)
            requests[clip] = first = policy.first(given)
            if first is not given:
                [output] = searcher.run(batch.select([row]).encoded, [first])
                second = policy.propose([attempt_of(output, pipeline.model)])
                requests[clip] = replace(first, scorers=(second or first).scorers)
    return [requests[clip] for clip in batch.clips]


def _forcing_beam(search: Strategy, width: int) -> Beam:
    """Give a beam that scores paths as `search` does, and keeps them however unlikely they are."""
    limits = limits_of(search)
    limits["max_tokens"] = None
    merge = getattr(search, "merge", Beam.merge)
    return Beam(beam_size=width, diversity_margin=1000, length_penalty=0, merge=merge, **limits)
