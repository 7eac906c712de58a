"""Drafting a hotword list from the text of slides, an agenda or a paper."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.hotwords.pieces import pieces_of
from asrdecode.text.folded_bytes import pattern
from asrdecode.text.frequencies import WordFrequencies
from asrdecode.text.scripts import UNSPACED_LETTER

_ADDRESS = re.compile(r"\S*(?:://|www\.|@)\S*")
_WORD = re.compile(r"(?<![\w.])\.?[^\W\d_][^\W_]*(?:['’&-][^\W_]+)*[+#]*")
_POSSESSIVE = re.compile(r"['’]s$")
_SHORTEST, _LONGEST_NAME = 3, 3  # in letters, and in words


def draft_list(
    lines: Iterable[str], vocabulary: Vocabulary, words: WordFrequencies, below: float
) -> list[str]:
    """Give the lines of a list, with the terms that the text has most often first.

    A model is likely to miss a word that is rarer in its language than `below`, unless it has a
    token for the whole word. A name of several capitalised words is listed whole too.
    """
    openers = (piece for piece in vocabulary.pieces if piece.startswith(b" "))
    has_token = {piece.decode(errors="ignore").strip().casefold() for piece in openers}

    def is_hard(word: str) -> bool:
        rare = any(
            words.of(part) < below and part not in has_token and len(part) >= _SHORTEST
            for part in pattern(word).decode().split()
        )
        return rare and not UNSPACED_LETTER.search(word)

    spellings: dict[bytes, Counter[str]] = defaultdict(Counter)
    for line in lines:
        for name in _names(_ADDRESS.sub(" ; ", unicodedata.normalize("NFKC", line))):
            terms = [word for word in name if is_hard(word)]
            if terms and 1 < len(name) <= _LONGEST_NAME:
                terms.append(" ".join(name))
            for term in terms:
                spellings[pattern(term)][term] += 1

    draft, can_write = [], pieces_of(vocabulary).can_write
    for text in sorted(spellings, key=lambda text: -spellings[text].total()):
        counts = spellings[text]  # a heading in capitals says least about how a word is written
        term = max(counts, key=lambda spelling: (not spelling.isupper(), counts[spelling]))
        draft.append(term if can_write(text) else f"{term}  # add how it is said: {term} <- ...")
    return draft


def _names(line: str) -> Iterator[list[str]]:
    """List each run of capitalised words that only spaces part, and each other word alone."""
    runs, end, capital = list[tuple[int, str]](), 0, False
    for match in _WORD.finditer(line):
        word = _POSSESSIVE.sub("", match[0])
        goes_on = capital and word[0].isupper() and line[end : match.start()] == " "
        runs.append((runs[-1][0] if goes_on else match.start(), word))
        end, capital = match.start() + len(word), word[0].isupper()
    return ([word for _, word in run] for _, run in groupby(runs, key=lambda pair: pair[0]))
