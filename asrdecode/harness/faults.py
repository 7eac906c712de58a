"""Whose fault a wrong transcript is: the search's if the reference outscores it, or the model's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from asrdecode.core.heads import AttentionHead
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.alignment import check_forceable, force
from asrdecode.decoding.batches import Failure
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.ngram.spelling import split_words
from asrdecode.search.autoregressive import length_normalised
from asrdecode.search.strategies import Greedy

_ROUNDING = 1e-3
_INTERVENED = {"loop", "no_speech", "token_limit"}  # the output is then not the search's choice


def find_faults(
    recognizer: Recognizer, utterances: Sequence[Utterance], wrong: Mapping[int, Result]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The fields to add to each row that can be judged. `wrong` is by index in `utterances`."""
    check_forceable(recognizer, "diagnose")
    longest = min(recognizer.model.max_seconds, recognizer.long_audio.above_seconds)
    judged = [
        at
        for at, result in wrong.items()
        if result.nbest and (result.duration or 0) <= longest and not _INTERVENED & {*result.flags}
    ]
    for batch in recognizer._encode([utterances[at] for at in judged]):
        if isinstance(batch, Failure):
            continue
        texts = [clip.utterance.text or "" for clip in batch.clips]
        forced = force(recognizer, batch.encoded, recognizer._rows(batch.clips), texts)
        for clip, reference in zip(batch.clips, forced, strict=True):
            output = wrong[judged[clip.index]].nbest[0]
            missed = reference and _outranks(recognizer, reference, output)
            yield (
                judged[clip.index],
                {
                    "reference_score": reference.score if reference else None,
                    "fault": "search" if missed else "model",
                },
            )


def _outranks(recognizer: Recognizer, reference: Hypothesis, output: Hypothesis) -> bool:
    """By the rule with which the search itself chooses."""
    if split_words(reference.text) == split_words(output.text):  # only the normaliser differs
        return False
    ranks = torch.tensor([reference.score - _ROUNDING, output.score])
    search = recognizer.search
    if isinstance(recognizer.model, AttentionHead) and not isinstance(search, Greedy):
        lengths = torch.tensor([len(reference.tokens), len(output.tokens)])
        ranks = length_normalised(ranks, lengths, getattr(search, "length_penalty", None))
    return bool(ranks[0] > ranks[1])
