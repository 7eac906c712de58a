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
    """The lines of a list, with the terms that the text has most often first.

    A model is likely to miss a word that is rarer in its language than `below`, unless it has a
    token for the whole word. A name of several capitalised words is listed whole too.
    """
    whole = {
        x.decode(errors="ignore").strip().casefold() for x in vocabulary.pieces if x[:1] == b" "
    }

    def is_hard(word: str) -> bool:
        parts = pattern(word).decode().split()
        rare = any(words.of(x) < below and x not in whole and len(x) >= _SHORTEST for x in parts)
        return rare and not UNSPACED_LETTER.search(word)

    spellings: dict[bytes, Counter[str]] = defaultdict(Counter)
    for line in lines:
        for name in _names(_ADDRESS.sub(" ; ", unicodedata.normalize("NFKC", line))):
            hard = [word for word in name if is_hard(word)]
            for term in hard + [" ".join(name)] * (bool(hard) and 1 < len(name) <= _LONGEST_NAME):
                spellings[pattern(term)][term] += 1

    found, can_write = [], pieces_of(vocabulary).can_write
    for text in sorted(spellings, key=lambda each: -spellings[each].total()):
        own = spellings[text]  # a heading in capitals says least about how a word is written
        term = max(own, key=lambda each: (not each.isupper(), own[each]))
        found.append(term if can_write(text) else f"{term}  # add how it is said: {term} <- ...")
    return found


def _names(line: str) -> Iterator[list[str]]:
    """Each run of capitalised words that only spaces part, and each other word alone."""
    runs, end, capital = list[tuple[int, str]](), 0, False
    for match in _WORD.finditer(line):
        word = _POSSESSIVE.sub("", match[0])
        goes_on = capital and word[0].isupper() and line[end : match.start()] == " "
        runs.append((runs[-1][0] if goes_on else match.start(), word))
        end, capital = match.start() + len(word), word[0].isupper()
    return ([word for _, word in run] for _, run in groupby(runs, key=lambda each: each[0]))
