"""The words that share a listed phrase's bonus, so that changing one into the phrase never pays.

If only "Richard" earned, the search would cut "Richardson" into "Richard Sin" to collect. So a
phrase's possessive, its plural and the longer words that hold it earn what it earns, and the model
alone chooses among them.
"""

import math
from collections.abc import Iterator, Mapping

from asrdecode.scorers.hotwords.automaton import Match
from asrdecode.scorers.hotwords.bonus import Bonus, first_prefixes, words_of
from asrdecode.scorers.hotwords.lists import Phrase
from asrdecode.text.folded_bytes import GAP, pattern
from asrdecode.text.frequencies import WordFrequencies

Shortlist = Mapping[Phrase, float]  # the phrases that a clip may hold, each with its bonus in nats

_SIBILANTS = (b"s ", b"x ", b"z ", b"ch ", b"sh ")  # which take "es"
_POSSESSIVE, _PLURALS = (b"'s",), {b"s": (b"'s", b"s", b"s'"), b"es": (b"'s", b"es", b"es'")}
_SHORTEST = 3  # letters of a word that longer ones hold, or of a singular
_ANOTHER_WORD = 10  # times as common as a phrase, its "plural" is no plural: "Doe" and "does"
_SINGULAR_SHARE = 0.8  # of a listed plural's bonus. The rest mends a missed "s"


def matches_of(
    phrases: Mapping[bytes, Phrase], bonus: Bonus, weight: float, shortlist: Shortlist | None = None
) -> dict[bytes, Match]:
    """Give each pattern that earns something: those of the phrases, and of their other forms.

    A phrase earns what the `shortlist` says, if there is one. It earns that letter by letter.
    """
    words, matches = bonus.words or WordFrequencies({}), dict[bytes, Match]()
    prefixes = bonus.of_prefixes(phrases) if bonus.schedule.greedy else {}

    def add(text: bytes, final: float, phrase: Phrase, family: bytes, plural: bytes = b"") -> None:
        letters = bonus.by_letters(text)
        factor = final / (letters[-1] or 1) if shortlist else phrase.weight_or(weight)
        along = [factor * earned for earned in letters]
        if prefixes and phrase.weight is None:
            starts = [weight * prefixes.get(prefix, 0) for prefix in first_prefixes(text)]
            along = [*map(min, along, starts), *along[len(starts) :]]
        lent = [bonus.schedule.lend * min(earned, final) for earned in along[:-1]]
        endings = _PLURALS.get(plural, _POSSESSIVE) if text[-1] == GAP else ()
        matches[text] = Match((*lent, final), endings, family)

    def earns(text: bytes, phrase: Phrase) -> float:
        if shortlist:
            return shortlist[phrase]
        deserved = bonus.deserved(text) if phrase.weight is None else math.inf
        return phrase.weight_or(weight) * min(bonus.by_letters(text)[-1], deserved)

    # A spoken form is respelled, which its plural and the words that hold it could not be.
    written = {
        text: phrase
        for text, phrase in phrases.items()
        if not phrase.spoken or text == pattern(phrase.written)
    }
    plurals = {text: _plural_ending(text, words) for text in written}
    covered = {text[:-1] + b"'s " for text in written}  # by the endings of another pattern
    covered |= {text[:-1] + plural + b" " for text, plural in plurals.items() if plural}
    for text, phrase in phrases.items():
        if text not in covered or phrase.weight is not None or phrase.spoken:
            add(text, earns(text, phrase), phrase, text, plurals.get(text, b""))

    for text in [text for text in written if text in matches and matches[text].bonuses[-1]]:
        for other, share in _relatives(text, words):
            deserved = math.inf if shortlist else weight * bonus.deserved(other, confusable=False)
            final, known = min(share * matches[text].bonuses[-1], deserved), matches.get(other)
            if known and other in phrases and phrases[other].weight is not None:
                continue
            if other not in covered and final > (known.bonuses[-1] if known else 0):
                add(other, final, written[text], matches[text].family, plurals.get(other, b""))
    return matches


def _plural_ending(text: bytes, words: WordFrequencies) -> bytes:
    """Give the ending of a pattern's English plural, or nothing if it has none."""
    if text[-1] != GAP or text.endswith(b"'s ") or not text[-2:-1].isalpha():
        return b""
    ending, last = b"es" if text.endswith(_SIBILANTS) else b"s", words_of(text)[-1]
    is_another_word = words.of(last + ending.decode()) > _ANOTHER_WORD * words.of(last) + 1e-5
    return b"" if is_another_word else ending


def _relatives(text: bytes, words: WordFrequencies) -> Iterator[tuple[bytes, float]]:
    """List the other patterns that the model may have had right, with their share of the bonus."""
    parts = words_of(text)
    first, last = parts[0], parts[-1]
    if text[0] != GAP or text[-1] != GAP:
        return
    for longer in words.starting_with(last) if len(last) >= _SHORTEST else ():
        yield pattern(" ".join([*parts[:-1], longer])), 1
    for longer in words.ending_with(first) if len(first) >= _SHORTEST else ():
        yield pattern(" ".join([longer, *parts[1:]])), 1
    singular = last.removesuffix("s").removesuffix("'")
    if (
        len(singular) >= _SHORTEST
        and 0 < words.of(singular) >= words.of(last) / 2
        and singular != last
    ):
        yield pattern(" ".join([*parts[:-1], singular])), _SINGULAR_SHARE
