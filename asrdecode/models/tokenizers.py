"""The bytes that a transformers tokenizer's tokens write."""

import re
from collections.abc import Callable
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from asrdecode.core.vocabulary import Vocabulary

BYTE_OF = {shown: bytes([value]) for value, shown in bytes_to_unicode().items()}


def _vocabulary(tokenizer: Any, size: int, spell: Callable[[str], bytes]) -> Vocabulary:
    # The "special" flag will not do: Parakeet's control tokens lack it. Nor will "added", since
    # its digits are added tokens.
    added = {str(token) for token in tokenizer.added_tokens_decoder.values()}
    silent = {token for token in added if re.fullmatch(r"<.+>|\[[A-Z]+\]", token)} | {None}
    tokens = tokenizer.convert_ids_to_tokens(list(range(size)))
    return Vocabulary(tuple(b"" if token in silent else spell(token) for token in tokens))


def byte_level_vocabulary(tokenizer: Any, size: int) -> Vocabulary:
    """GPT-2's kind, in which each byte is shown as a printable character."""
    return _vocabulary(
        tokenizer, size, lambda token: b"".join(BYTE_OF.get(char, char.encode()) for char in token)
    )


def sentencepiece_bytes(piece: str) -> bytes:
    if re.fullmatch("<0x[0-9A-F]{2}>", piece):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()


def sentencepiece_vocabulary(tokenizer: Any, size: int) -> Vocabulary:
    return _vocabulary(tokenizer, size, sentencepiece_bytes)


def vocabulary_of(tokenizer: Any, size: int) -> Vocabulary:
    """For a family whose checkpoints come with any kind of tokenizer."""
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        byte_level = "ByteLevel" in repr(backend.decoder)
        return (byte_level_vocabulary if byte_level else sentencepiece_vocabulary)(tokenizer, size)

    def spell(token: str) -> bytes:
        if token == tokenizer.word_delimiter_token:
            return b" "
        if hasattr(tokenizer, "phone_delimiter_token"):  # each phone is written as a word
            return f" {token}".encode()
        return (token.lower() if tokenizer.do_lower_case else token).encode()

    return _vocabulary(tokenizer, size, spell)
