"""Word-level voting among transcripts: ROVER (Fiscus, 1997)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from asrdecode.core.hypothesis import Word

Slot = list[Word | None]  # what each system has at one place
# sclite's costs, in thousandths. Of alignments that tie, that of like spellings wins.
_GAP, _SWAP, _LIKENESS = 3000, 4000, 20
_PAIR, _SKIP_SLOT, _NEW_SLOT = range(3)  # the moves of an alignment


def word_network(transcripts: Sequence[Sequence[Word]]) -> list[Slot]:
    """Align each transcript in turn with the slots of those before it."""
    slots: list[Slot] = []
    for count, words in enumerate(transcripts):
        slots = _joined(slots, words, count)
    return slots


def _joined(slots: list[Slot], words: Sequence[Word], earlier: int) -> list[Slot]:
    """Add a transcript's words to the slots of `earlier` systems, by the cheapest alignment."""
    texts, gaps = [word.text for word in words], _GAP * np.arange(len(words) + 1)
    costs, moves = gaps, []
    for slot in slots:
        rivals = [word.text for word in slot if word]
        alike = cdist(rivals, texts, scorer=Levenshtein.normalized_similarity).max(0)
        swap = _GAP if None in slot else _SWAP  # or a word would rather have a slot of its own
        swapped = costs[:-1] + np.where(alike == 1, 0, swap - (_LIKENESS * alike).astype(int))
        skipped = costs + (0 if None in slot else _GAP)
        entered = np.minimum(skipped, np.append(skipped[0], swapped))
        costs = np.minimum.accumulate(entered - gaps) + gaps
        paired = np.append(False, costs[1:] == swapped)
        unpaired = np.where(costs == skipped, _SKIP_SLOT, _NEW_SLOT)
        moves.append(np.where(paired, _PAIR, unpaired).astype(np.int8))
    joined: list[Slot] = []
    row, column = len(slots), len(words)
    while row or column:
        move = moves[row - 1][column] if row else _NEW_SLOT
        members: Slot = [None] * earlier
        word = None
        if move != _NEW_SLOT:
            row -= 1
            members = slots[row]
        if move != _SKIP_SLOT:
            column -= 1
            word = words[column]
        joined.append([*members, word])
    return joined[::-1]


def vote(slots: Sequence[Slot], alpha: float, null_confidence: float) -> list[Word]:
    """Choose each slot's word, or no word. Of equals, the earlier system's wins.

    A word scores `alpha` times its share of the votes, and the rest times its best confidence.
    """
    chosen = []
    for slot in slots:
        ballots: dict[str | None, list[Word | None]] = defaultdict(list)
        for word in slot:
            ballots[word.text if word else None].append(word)
        scores = [
            alpha * len(votes) / len(slot)
            + (1 - alpha) * max(word.confidence if word else null_confidence for word in votes)
            for votes in ballots.values()
        ]
        winners = [*ballots.values()][int(np.argmax(scores))]
        chosen += sorted(filter(None, winners), key=lambda word: -word.confidence)[:1]
    return chosen
