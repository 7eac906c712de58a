"""Whose fault a wrong transcript is: the search's if the reference outscores it, or the model's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.alignment import check_forceable, force
from asrdecode.decoding.nbest import requests_for
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.speech import SPEECH
from asrdecode.text.plain_words import split_words

_ROUNDING = 1e-3
_INTERVENED = {"loop", "no_speech", "token_limit"}  # the output is then not the search's choice


def find_faults(
    recognizer: Recognizer, utterances: Sequence[Utterance], wrong: Mapping[int, Result]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The fields to add to each row that can be judged. `wrong` is by index in `utterances`."""
    check_forceable(recognizer.model, "diagnose")
    longest = min(recognizer.model.max_seconds, recognizer.long_audio.above_seconds)
    judged = [
        at
        for at, result in wrong.items()
        if result.nbest and (result.duration or 0) <= longest and not _INTERVENED & {*result.flags}
    ]
    for listens in False, True:  # a reference is scored as its output was
        own = [at for at in judged if (SPEECH in wrong[at].nbest[0].parts) == listens]
        forced = _forced(recognizer, [utterances[at] for at in own], listens)
        for at, reference in ((own[place], found) for place, found in forced):
            missed = reference and _outranks(recognizer, reference, wrong[at].nbest[0])
            score = reference.score if reference else None
            yield at, {"reference_score": score, "fault": "search" if missed else "model"}


def _forced(
    recognizer: Recognizer, utterances: Sequence[Utterance], listens: bool
) -> Iterator[tuple[int, Hypothesis | None]]:
    searcher = replace(recognizer.searchers(recognizer.search), listens=listens)
    for batch in recognizer.encode(utterances, lambda *failure: None):
        texts = [each.text or "" for each in batch.utterances]
        forced = force(searcher, batch, requests_for(batch, recognizer.context), texts)
        yield from zip(batch.indices, forced, strict=True)


def _outranks(recognizer: Recognizer, reference: Hypothesis, output: Hypothesis) -> bool:
    """By the rule with which the search itself chooses."""
    if split_words(reference.text) == split_words(output.text):  # only the normaliser differs
        return False
    scores = torch.tensor([reference.score - _ROUNDING, output.score])
    lengths = torch.tensor([len(reference.tokens), len(output.tokens)])
    ranks = recognizer.search.rank(recognizer.model, scores, lengths)
    return bool(ranks[0] > ranks[1])
