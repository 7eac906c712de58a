"""Taking back the capital with which a model starts a piece in the middle of a sentence."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result
from asrdecode.models.base import Model
from asrdecode.text.words import WORD, respell

_MARKS = ",;:.?!\"'”’)"
_LONGER_NAME = re.compile(r"\w+ [A-Z][a-z]")  # as in "New York"


def without_stray_capitals(result: Result, model: Model) -> Result:
    """Put the first word of a piece in lower case, if it goes on a sentence and is no name.

    The recording's other uses of the word tell whether it is one, or else the model's tokens do.
    """
    best, cuts = result.nbest[0], [start for start, _ in result.pieces[1:]]
    matches = list(WORD.finditer(best.text))
    if len(matches) != len(best.words) or best.text.isupper():
        return result
    uses, first_words = Counter[str](), []
    for (before, word), match in zip(pairwise(best.words), matches[1:], strict=True):
        is_first = False
        while cuts and cuts[0] < (word.start + word.end) / 2:
            is_first, cuts = True, cuts[1:]
        if before.text[-1].isalnum() or before.text[-1] in ",;":
            if not is_first:
                uses[word.text.rstrip(_MARKS)] += 1
            elif not (word.evidence and word.evidence.boost):  # as a listed name has
                first_words.append(match)
    changes = [
        (match.start(), match.start() + 1, match[0][0].lower())
        for match in first_words
        if not _LONGER_NAME.match(best.text, match.start())
        and _is_common_word(match[0].rstrip(_MARKS), uses, model)
    ]
    return replace(result, nbest=(respell(best, changes), *result.nbest[1:]))


def _is_common_word(word: str, uses: Counter[str], model: Model) -> bool:
    if word.partition("'")[0] == "I" or word == word.lower() or word[1:] != word[1:].lower():
        return False
    if uses[word] or uses[word.lower()]:
        return uses[word.lower()] > uses[word]
    with suppress(InputError):  # a tokenizer has fewer and earlier tokens for the usual spelling
        lower, capital = model.tokenize(word.lower()), model.tokenize(word)
        return len(lower) < len(capital) or len(lower) == len(capital) == 1 and lower < capital
    return False
