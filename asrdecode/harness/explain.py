"""Why a search did not write what was wanted."""

from dataclasses import replace
from difflib import SequenceMatcher

import torch

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.script import join_words
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.decoding.alignment import check_forceable, force
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.gaps import search_without_skips
from asrdecode.decoding.nbest import requests_for
from asrdecode.harness.explanation import Explanation, Remedy
from asrdecode.metrics.phrases import units
from asrdecode.recognizer import Audio, Recognizer, as_utterance
from asrdecode.scorers.constraints import TranscriptConstraint
from asrdecode.scorers.hotwords.lists import MAX_WEIGHT
from asrdecode.scorers.ngram.spelling import split_words
from asrdecode.scorers.speech import SPEECH
from asrdecode.search.backtrace import NO_TOKEN, Trellis

# Multiples of a scorer's weight to search again with, nearest first.
_FACTORS = (1.25, 0.8, 1.5, 0.6, 2, 0.4, 2.5, 0.2, 3, 0, 4, 6)
_PLACES = 6  # to try a phrase in


def explain(
    recognizer: Recognizer, audio: Audio, *, phrase: str | None = None, reference: str | None = None
) -> Explanation:
    """Find out why a search did not write a phrase or a reference, and which weight would.

    It looks at the search alone, without the guard, the fallback or any pass. With neither `phrase`
    nor `reference`, the reference is the utterance's own text.

    Args:
        recognizer: The recogniser whose search is examined.
        audio: A file, mono samples at 16 kHz or an `Utterance`, no longer than the model's window.
        phrase: Words that the output should hold. They are put where they fit best.
        reference: The whole text that the output should be.

    Example:
        >>> recognizer = asrdecode.Recognizer(model)
        >>> asrdecode.explain(recognizer, "call.wav", reference="ask ann").wanted.text.lower()
        'ask ann'
    """
    utterance = as_utterance(audio)
    if phrase is None and reference is None:
        reference = utterance.text
    check_forceable(recognizer.model, "explain")
    goal = _Goal(phrase, reference, recognizer.model.vocabulary)
    [batch] = recognizer.encode([utterance])
    output, trellis = _search(recognizer, batch)
    if output is None:
        raise InputError("the scorers barred every transcript")
    if goal.met_by(output):
        return Explanation(output, output, True, None, {})

    texts = goal.candidates(output)
    searcher = replace(recognizer.searchers(recognizer.search), listens=SPEECH in output.parts)
    requests = requests_for(batch, recognizer.context) * len(texts)
    forced = force(searcher, batch, requests, texts, any_will_do=True)
    wanted = max(filter(None, forced), key=lambda each: each.score, default=None)
    if wanted is None:
        raise InputError(
            f"the model cannot write {goal.text!r} for this clip: it lacks one of the characters, "
            "or the clip is too short for so much text"
        )
    text = TranscriptConstraint([goal.as_written(wanted)], searcher.setup)
    reached, ended = _follow(text, trellis)
    lost_at = None if ended else _tokens_within(text, wanted, reached)
    word_end = text.spelled.find(b" ", reached + 1)

    def remedy(name: str, weight: float) -> Remedy:
        keeps = weight if ended else None
        for other in _other_weights(output, wanted, name, weight):
            best, again = _search(recognizer.with_scorer(name, weight=other), batch)
            wins = best is not None and goal.met_by(best)
            further, finished = _follow(text, again)
            if keeps is None and (wins or finished or 0 <= word_end <= further):
                keeps = other
            if wins:
                return Remedy(weight, keeps, other)
        return Remedy(weight, keeps, None)

    weights = {name: scorer.weight for name, scorer in recognizer.scorers.items() if scorer.weight}
    remedies = {name: remedy(name, weight) for name, weight in weights.items()}
    return Explanation(output, wanted, False, lost_at, remedies)


def _other_weights(output: Hypothesis, wanted: Hypothesis, name: str, weight: float) -> list[float]:
    """The usual multiples, then higher ones from that at which the two paths would score alike."""
    lead = wanted.parts[name] - output.parts[name]
    even = 1 + (output.score - wanted.score) / lead if lead > 0 else 0
    far = [even * more for more in (1.05, 1.5, 2) if even * more > max(_FACTORS)]
    weights = (weight * factor for factor in (*_FACTORS, *far))
    return [float(f"{each:.3g}") for each in weights if each <= MAX_WEIGHT]


class _Goal:
    def __init__(self, phrase: str | None, reference: str | None, vocabulary: Vocabulary) -> None:
        if (phrase is None) == (reference is None):
            raise InputError("say what was wanted with either phrase= or reference=")
        self.whole, self.text = phrase is None, str(reference if phrase is None else phrase)
        self.words, self.vocabulary = _words(self.text), vocabulary
        if not self.whole and not self.words:
            raise InputError(f"a phrase needs a letter or a digit, and {phrase!r} has none")

    def as_written(self, found: Hypothesis) -> str:
        """Before any respelling."""
        return self.vocabulary.decode(token.id for token in found.tokens)

    def met_by(self, found: Hypothesis) -> bool:
        size = len(self.words)
        return any(
            words == self.words
            or not self.whole
            and any(words[at : at + size] == self.words for at in range(len(words)))
            for words in (_words(found.text), _words(self.as_written(found)))
        )

    def candidates(self, output: Hypothesis) -> list[str]:
        """The reference, or the output with the phrase in place of the words most like it."""
        if self.whole:
            return [self.text]
        words, letters = _words(self.as_written(output)), "".join(self.words)
        spans = [
            (start, end)
            for start in range(len(words) + 1)
            for end in range(start, min(start + len(self.words) + 3, len(words)) + 1)
        ]
        spans.sort(key=lambda x: -SequenceMatcher(None, letters, "".join(words[slice(*x)])).ratio())
        return [join_words([*words[:a], *self.words, *words[b:]]) for a, b in spans[:_PLACES]]


def _words(text: str) -> list[str]:
    return units(" ".join(split_words(text)))


@torch.inference_mode()
def _search(recognizer: Recognizer, batch: EncodedBatch) -> tuple[Hypothesis | None, Trellis]:
    """Without a guard, a fallback or a pass, which would hide where a path was lost."""
    searcher = replace(recognizer.searchers(recognizer.search), guard=None)
    [nbest] = search_without_skips(searcher, batch, requests_for(batch, recognizer.context))
    return next(iter(searcher.hypotheses(batch, nbest)), None), nbest.trellis


def _follow(text: TranscriptConstraint, trellis: Trellis) -> tuple[int, bool]:
    """The furthest position in the text that the beam held, and whether it ended with all of it."""
    parents, tokens = (x.to(text.first.device) for x in trellis.pointers[:2])
    position, reached = text.first.expand(parents.shape[1]), int(text.first)
    for parent, token in zip(parents, tokens, strict=True):
        position = position[parent]
        position = torch.where(token == NO_TOKEN, position, text.advance(position, token))
        reached = max(reached, int(position.max()))
    ended = position[trellis.best_slots(len(position))]
    return reached, bool(text.complete[ended].any())


def _tokens_within(text: TranscriptConstraint, wanted: Hypothesis, reached: int) -> int:
    position = text.first
    for count, token in enumerate(wanted.tokens):
        position = text.advance(position, torch.full_like(position, token.id))
        if position > reached:
            return count
    return len(wanted.tokens)
