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


def word_network(transcripts: Sequence[Sequence[Word]]) -> list[Slot]:
    """Each transcript is aligned in turn with the slots of those before it."""
    slots: list[Slot] = []
    for count, words in enumerate(transcripts):
        slots = _joined(slots, words, count)
    return slots


def _joined(slots: list[Slot], words: Sequence[Word], earlier: int) -> list[Slot]:
    texts, gaps = [word.text for word in words], _GAP * np.arange(len(words) + 1)
    costs, moves = gaps, []
    for slot in slots:
        own = [word.text for word in slot if word]
        alike = cdist(own, texts, scorer=Levenshtein.normalized_similarity).max(0)
        swap = _GAP if None in slot else _SWAP  # or a word would rather have a slot of its own
        swapped = costs[:-1] + np.where(alike == 1, 0, swap - (_LIKENESS * alike).astype(int))
        skipped = costs + (0 if None in slot else _GAP)
        entered = np.minimum(skipped, np.append(skipped[0], swapped))
        costs = np.minimum.accumulate(entered - gaps) + gaps
        paired = np.append(False, costs[1:] == swapped)
        moves.append(np.where(paired, 0, np.where(costs == skipped, 1, 2)).astype(np.int8))
    joined: list[Slot] = []
    row, column = len(slots), len(words)
    while row or column:
        move = moves[row - 1][column] if row else 2
        row, column = row - (move != 2), column - (move != 1)
        slot = [None] * earlier if move == 2 else slots[row]
        joined.append([*slot, None if move == 1 else words[column]])
    return joined[::-1]


def vote(slots: Sequence[Slot], alpha: float, null_confidence: float) -> list[Word]:
    """A word scores `alpha` times its share of the votes, and the rest times its best confidence.
    Of equals, the earlier system's wins."""
    chosen = []
    for slot in slots:
        ballots: dict[str | None, list[Word | None]] = defaultdict(list)
        for word in slot:
            ballots[word.text if word else None].append(word)
        scores = [
            alpha * len(own) / len(slot)
            + (1 - alpha) * max(x.confidence if x else null_confidence for x in own)
            for own in ballots.values()
        ]
        winners = [*ballots.values()][int(np.argmax(scores))]
        chosen += sorted(filter(None, winners), key=lambda word: -word.confidence)[:1]
    return chosen
