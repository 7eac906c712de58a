"""Whose fault a wrong transcript is: the search's if the reference outscores it, or the model's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.forcing import check_forceable, force
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.speech import SPEECH
from asrdecode.text.plain_words import split_words

_ROUNDING = 1e-3
_INTERVENED = {"loop", "no_speech", "token_limit"}  # the output is then not the search's choice


def find_faults(
    recognizer: Recognizer, utterances: Sequence[Utterance], wrong: Mapping[int, Result]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the fields to add to each row that can be judged. `wrong` is by utterance's index."""
    check_forceable(recognizer.model, "diagnose")
    outputs = {
        index: result.nbest[0]
        for index, result in wrong.items()
        if result.nbest
        and not recognizer.is_long(result.duration or 0)
        and _INTERVENED.isdisjoint(result.flags)
    }
    # All clips are encoded together again, since in another batch their frames would round apart.
    for encoded in recognizer.encode(utterances, lambda *failure: None) if outputs else ():
        for speech_bonus in False, True:  # a reference is scored as its output was
            rows = [
                row
                for row, index in enumerate(encoded.indices)
                if index in outputs and (SPEECH in outputs[index].parts) == speech_bonus
            ]
            if not rows:
                continue
            batch = encoded.select(rows)
            heard = [replace(clip, language=wrong[clip.index].language) for clip in batch.clips]
            batch = replace(batch, clips=heard)  # in the language that won
            texts = [utterance.text or "" for utterance in batch.utterances]
            references = force(recognizer.pipeline, batch, texts, speech_bonus=speech_bonus)
            for index, reference in zip(batch.indices, references, strict=True):
                missed = reference and _outranks(recognizer, reference, outputs[index])
                score = reference.score if reference else None
                yield index, {"reference_score": score, "fault": "search" if missed else "model"}


def _outranks(recognizer: Recognizer, reference: Hypothesis, output: Hypothesis) -> bool:
    """Say whether the reference beats the output, by the rule with which the search chooses."""
    if split_words(reference.text) == split_words(output.text):  # only the normaliser differs
        return False
    scores = torch.tensor([reference.score - _ROUNDING, output.score])
    lengths = torch.tensor([len(reference.tokens), len(output.tokens)])
    ranks = recognizer.search.rank(recognizer.model, scores, lengths)
    return bool(ranks[0] > ranks[1])
