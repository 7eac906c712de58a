"""One clip's vote: from the runs' rows to normalised words, and from the winners back to a text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from rapidfuzz.distance import Levenshtein

from asrdecode.core.hypothesis import Word, stored_fields
from asrdecode.harness.folder import Row
from asrdecode.metrics.scored_words import normalised_words
from asrdecode.metrics.spellings import sources
from asrdecode.metrics.voting import vote, word_network
from asrdecode.text.folding import has_turkish_case, with_turkish_case
from asrdecode.text.normalizers import Normalizer, get_normalizer
from asrdecode.text.scripts import join_words, units
from asrdecode.text.words import WORD


def clip_normalizer(name: str, rows: Sequence[Row]) -> Normalizer:
    """Give the normaliser that scores a clip, which under basic depends on its language."""
    normalize, lang = get_normalizer(name), rows[0].get("target_lang") or rows[0].get("lang")
    texts = "".join(f"{row['text']}{row['pred_text']}" for row in rows)
    if name == "basic" and has_turkish_case(lang, texts):
        return lambda text: normalize(with_turkish_case(text))
    return normalize


def voted_text(
    voters: Sequence[Row], normalize: Normalizer, alpha: float, null_confidence: float
) -> tuple[str, list[dict[str, Any]]]:
    """Give the text that wins, and its words. If it is one run's, it stays as that run wrote it."""
    ballots = [ballot_of(voter, normalize) for voter in voters]
    winners = vote(word_network(ballots), alpha, null_confidence)
    for voter, ballot in zip(voters, ballots, strict=True):
        if _texts(ballot) == _texts(winners):
            return voter["pred_text"], voter.get("words", [])
    if units(normalize(join_words(_texts(winners)))) != _texts(winners):
        winners = _respelt(winners, voters, normalize)
    return join_words(_texts(winners)), [
        asdict(word, dict_factory=stored_fields) for word in winners
    ]


def ballot_of(row: Row, normalize: Normalizer) -> list[Word]:
    """Give the words of a row's normalised text. Without times, each is at 0 and is sure."""
    return [
        Word(word["text"], word.get("start", 0), word.get("end", 0), word.get("confidence", 1))
        for word in normalised_words(row, normalize)
    ]


def _respelt(winners: Sequence[Word], voters: Sequence[Row], normalize: Normalizer) -> list[Word]:
    """Write each of the winners as the first run that has it does.

    Scoring normalises the result again, and the English rules turn "oh two" into 02, but 02 into 2.
    """
    respelt: dict[int, list[Word]] = {}  # by the winner's place
    for voter in voters:
        places = _places_among(units(normalize(voter["pred_text"])), _texts(winners))
        for written, stretch in _stretches(voter["pred_text"], normalize):
            first = places.get(stretch[0], -len(stretch))
            covered = [first + ahead for ahead in range(len(stretch))]
            if covered == list(map(places.get, stretch)) and respelt.keys().isdisjoint(covered):
                whole = replace(winners[first], end=winners[covered[-1]].end)
                respelt |= {place: [] for place in covered}
                respelt[first] = [replace(whole, text=text) for text in written]
    return [word for place, winner in enumerate(winners) for word in respelt.get(place, [winner])]


def _places_among(words: Sequence[str], winners: Sequence[str]) -> dict[int, int]:
    """Give the place among the winners of each of a run's words that has won."""
    blocks = Levenshtein.opcodes(words, winners).as_matching_blocks()
    return {block.a + ahead: block.b + ahead for block in blocks for ahead in range(block.size)}


def _stretches(text: str, normalize: Normalizer) -> Iterator[tuple[list[str], range]]:
    """Yield each run of words that is normalised as one, with its places in the normalised text."""
    written, start = WORD.findall(text), 0
    for source, places in groupby(sources(written, units(normalize(text)), normalize)):
        end = start + len(list(places))
        yield written[source.start : source.stop], range(start, end)
        start = end


def _texts(words: Sequence[Word]) -> list[str]:
    return [word.text for word in words]
