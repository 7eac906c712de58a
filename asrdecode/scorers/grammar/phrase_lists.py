"""The texts that a list of phrases allows, as a graph that shares their starts and ends."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from asrdecode.text.folding import unquoted_words
from asrdecode.text.plain_words import fold
from asrdecode.text.scripts import unspaced_edges
from asrdecode.text.spoken import spoken_forms, without_accents

END = 0  # the node at which every text ends

Arc = tuple[str, int, float]  # a character, or "" to end; the next node; and the cost


class PhraseList(NamedTuple):
    """The texts that some phrases allow."""

    nodes: list[tuple[Arc, ...]]  # each node's arcs. The last node is the start
    listed: dict[str, str]  # the phrase, by each text that is another way to write it


def phrase_list(costs: Mapping[str, float]) -> PhraseList:
    """Allow each phrase as it is written, as it is said, and without accents or apostrophes at the
    ends of words, which not every model writes."""
    by_text, listed, exact = dict[str, float](), dict[str, str](), set[str]()
    for phrase, cost in costs.items():
        folded = " ".join(fold(phrase).split())
        words = " ".join(unquoted_words(folded))
        exact.add(words)
        forms = {folded, words, *spoken_forms(phrase)}
        if not words and len(forms) > 1:  # a symbol, which is said and not skipped
            forms.remove("")
        for form in {*forms, *map(without_accents, forms)}:
            before, after = (False, False) if form.isascii() else unspaced_edges(form)
            text = f"{'' if before else ' '}{form}{'' if after else ' '}"
            by_text[text] = min(by_text.get(text, cost), cost)
            if form != words:
                listed.setdefault(form, words)
    return PhraseList(_graph(by_text), {form: listed[form] for form in listed.keys() - exact})


def _graph(costs: Mapping[str, float]) -> list[tuple[Arc, ...]]:
    """Build the smallest graph for these texts. A cost is paid as early as it is certain."""
    numbers: dict[tuple[Arc, ...], int] = {(): END}
    tails = {"": END}

    def node(arcs: tuple[Arc, ...]) -> int:
        return numbers.setdefault(arcs, len(numbers))

    def tail(text: str) -> int:
        if text not in tails:
            tails[text] = node(((text[0], tail(text[1:]), 0.0),))
        return tails[text]

    def branch(texts: list[str], depth: int) -> tuple[list[Arc], float]:
        """Give the arcs for texts that agree up to `depth`, and their lowest cost."""
        arcs: list[Arc] = []
        for char, alike in groupby(texts, lambda text: text[depth : depth + 1]):
            first, *others = alike
            if others:
                below, cost = branch([first, *others], depth + 1)
                arcs.append((char, node(tuple(below)), cost))
            else:
                arcs.append((char, tail(first[depth + 1 :]), costs[first]))
        lowest = min(cost for _, _, cost in arcs)
        return [(char, target, cost - lowest) for char, target, cost in arcs], lowest

    start, lowest = branch(sorted(costs), 0)
    return [*numbers, tuple((char, target, cost + lowest) for char, target, cost in start)]
