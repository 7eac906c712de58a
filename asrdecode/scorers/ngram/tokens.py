"""How an ARPA file names a model's tokens.

Ours is `id:piece`, such as `279:▁the`, which lets a wrong tokenizer be caught for certain. NeMo's
is the one character `chr(id + 100)`.
"""

import re
from bisect import bisect_right
from collections.abc import Collection
from itertools import pairwise
from typing import Literal

from asrdecode.core.errors import InputError
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.ngram.table import Table

Form = Literal["words", "tokens", "NeMo tokens", "letters", "subwords"]

UNITS = ("auto", "words", "tokens")
_NEMO_OFFSET = 100
_BETWEEN_WORDS = {"|", "▁", "_", "<space>", "<sp>", "<SPACE>"}
_MOST_LETTERS = 300
_FIRST_CJK = 0x2E80


def token_name(token: int, vocabulary: Vocabulary) -> str:
    """Give a token's name in our ARPA files."""
    piece = vocabulary.pieces[token].decode(errors="backslashreplace").replace(" ", "▁")
    # Escape by a fixed list: what counts as printable changes with Python's version.
    return f"{token}:" + re.sub(r"[\0- \x7f-\xa0]", lambda char: f"\\x{ord(char[0]):02x}", piece)


def form_of(table: Table, unit: str, source: object) -> Form:
    """Tell what the entries of an LM are. `unit` is one of UNITS."""
    words = table.real_words
    if unit == "words":
        return "words"
    if all(re.match(r"[0-9]{1,9}:.", word) for word in words):
        return "tokens"
    if _are_letters(words):
        return "letters"
    if sum(word.startswith("▁") for word in words) > len(words) / 10:
        return "subwords"
    coded = all(len(word) == 1 and ord(word) >= _NEMO_OFFSET for word in words)
    # An LM over Chinese characters looks the same, but has none of the low code points.
    if coded and (unit == "tokens" or ord(min(words)) < _FIRST_CJK):
        return "NeMo tokens"
    if unit == "tokens":
        raise InputError(
            f"lm.unit is tokens, but {source} holds words such as {max(words, key=len)!r}; leave "
            "lm.unit out, or build a token LM with `asrdecode lm unit=tokens model=MODEL`"
        )
    return "words"


def _are_letters(words: Collection[str]) -> bool:
    """Whether an LM's entries are the letters of an alphabet.

    NeMo's names are single characters too, but from "d" on, and not all are letters.
    """
    letters = {*words} - _BETWEEN_WORDS
    if not 10 <= len(letters) <= _MOST_LETTERS or max(map(len, letters)) > 1:
        return False
    spaced = len(letters) < len(words) and all(char.isalpha() or char in "'-" for char in letters)
    return spaced or ord(min(letters)) < _NEMO_OFFSET and ord(max(letters)) < _FIRST_CJK


def _by_text(table: Table, form: Form, vocabulary: Vocabulary, source: object) -> dict[int, int]:
    """Match tokens to an LM whose entries are their texts. Letters may be in either case."""
    texts = [piece.decode(errors="replace") for piece in vocabulary.pieces]
    named = {
        " " if name in _BETWEEN_WORDS else name.replace("▁", " "): word
        for name, word in table.real_words.items()
    }
    named = {name.swapcase(): word for name, word in named.items() if form == "letters"} | named
    words = {token: named[text] for token, text in enumerate(texts) if text in named}
    if form == "letters":
        fits = 2 * len(words) > sum(map(bool, texts))
    else:
        fits = len({*words.values()}) >= 0.9 * len(table.real_words)
    if not fits:
        raise InputError(
            f"{source} is an LM over {form}, which are not this model's tokens; use a word LM, or "
            "build one for this model with `asrdecode lm unit=tokens model=MODEL`"
        )
    return words


def token_words(table: Table, form: Form, vocabulary: Vocabulary, source: object) -> dict[int, int]:
    """Give the LM's word for each token that it has, or refuse an LM made for another tokenizer."""
    if form in ("letters", "subwords"):
        return _by_text(table, form, vocabulary, source)
    nemo = form == "NeMo tokens"
    words = {
        ord(name) - _NEMO_OFFSET if nemo else int(name.partition(":")[0]): word
        for name, word in table.real_words.items()
    }
    if max(words) >= len(vocabulary):
        cause = f"it has token {max(words)}, and this model has only {len(vocabulary)} tokens"
    elif nemo:
        cause = _implausible(table, words, vocabulary)
    else:
        pairs = (
            (table.words[word], token_name(token, vocabulary)) for token, word in words.items()
        )
        cause = next((f"it has {a} where this model has {b}" for a, b in pairs if a != b), "")
    if cause:
        raise InputError(
            f"{source} is a token LM made for another tokenizer: {cause}; build one for this model "
            "with `asrdecode lm unit=tokens model=MODEL`, or use a word LM, which suits every model"
        )
    return words


def _implausible(table: Table, words: dict[int, int], vocabulary: Vocabulary) -> str:
    """Say why a NeMo LM seems made for another tokenizer, or give an empty text.

    NeMo's names hold ids alone, so it judges by what the ids would write with this vocabulary.
    """
    pieces = {word: vocabulary.pieces[token] for token, word in words.items()}
    parts, silent = _parts(vocabulary), [word for word, piece in pieces.items() if not piece]
    if len(silent) > len(parts) + len(pieces) / 100:  # one may be a tokenizer's <unk>
        return f"{len(silent)} of its tokens are control tokens of this model"
    last = next(part for part in parts if max(words) in part)
    if len(words) >= 20 and max(words) < last.stop / 3:
        return f"its tokens stop at {max(words)}, and this model has {len(vocabulary)}"

    # A tokenizer hardly ever writes two tokens where it has one for both, or mixes two languages'.
    known = [set(vocabulary.pieces[part.start : part.stop]) for part in parts]
    starts = [part.start for part in parts]
    part_of = {word: bisect_right(starts, token) - 1 for token, word in words.items()}
    size = len(table.words)
    keys = table.keys[1 + size : 1 + sum(table.counts[:2])]
    pairs = [divmod(key - size, size) for key in keys[:: 1 + len(keys) // 50_000].tolist()]
    joined = [(a, b) for a, b in pairs if pieces.get(a) and pieces.get(b)]
    needless = sum(
        pieces[a] + pieces[b] in known[part_of[a]]
        if part_of[a] == part_of[b]
        else not pieces[b].startswith(b" ")
        for a, b in joined
    )
    if needless > 5 + len(joined) / 1000:
        return f"{needless} of its 2-grams are pairs that this model writes as one token, or never"
    return ""


def _parts(vocabulary: Vocabulary) -> list[range]:
    """Give the ids of each language's tokenizer.

    An aggregate of them shows by having pieces twice, and each part starts with an <unk> of its
    own, which writes nothing.
    """
    pieces = vocabulary.pieces
    written = [piece for piece in pieces if len(piece) > 1]  # a byte may be there twice anyway
    if len(set(written)) == len(written):
        return [range(len(pieces))]
    inner = range(1, len(pieces) - 1)
    starts = [token for token in inner if not pieces[token] and pieces[token + 1]]
    return [range(*ends) for ends in pairwise([0, *starts, len(pieces)])]
