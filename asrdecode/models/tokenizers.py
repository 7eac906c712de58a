"""The bytes that a tokenizer's tokens write, and the tokens of a text."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from asrdecode.core.errors import InputError
from asrdecode.core.vocabulary import Vocabulary

_BYTE_OF = {shown: bytes([value]) for value, shown in bytes_to_unicode().items()}


def _vocabulary(tokenizer: Any, size: int, spell: Callable[[str], bytes]) -> Vocabulary:
    # The "special" flag will not do: Parakeet's control tokens lack it. Nor will "added", since
    # its digits are added tokens.
    added = {str(token) for token in tokenizer.added_tokens_decoder.values()}
    silent = {token for token in added if re.fullmatch(r"<.+>|\[[A-Z]+\]", token)} | {None}
    tokens = tokenizer.convert_ids_to_tokens(list(range(size)))
    return Vocabulary(tuple(b"" if token in silent else spell(token) for token in tokens))


def byte_level_bytes(token: str) -> bytes:
    """Spell a token of GPT-2's kind, in which each byte is shown as a printable character."""
    return b"".join(_BYTE_OF.get(char, char.encode()) for char in token)


def byte_level_vocabulary(tokenizer: Any, size: int) -> Vocabulary:
    return _vocabulary(tokenizer, size, byte_level_bytes)


def sentencepiece_bytes(piece: str) -> bytes:
    if re.fullmatch("<0x[0-9A-F]{2}>", piece):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()


def sentencepiece_vocabulary(tokenizer: Any, size: int) -> Vocabulary:
    return _vocabulary(tokenizer, size, sentencepiece_bytes)


def vocabulary_of(tokenizer: Any, size: int) -> Vocabulary:
    """Give the vocabulary of any kind of transformers tokenizer."""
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


def load_sentencepiece(content: bytes, complaint: str) -> Any:
    """Load the bytes of a SentencePiece .model file, or raise `complaint` as an `InputError`."""
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor()
    try:
        processor.load_from_serialized_proto(content)
    except RuntimeError as error:
        raise InputError(complaint) from error
    return processor


def sentencepiece_labels(processor: Any) -> list[str]:
    return processor.id_to_piece(list(range(len(processor))))


def letter_tokens(text: str, ids: Mapping[str, int]) -> list[int]:
    """Tokenize letter by letter, in the case that the model has. Other characters are left out."""
    letters = (char if char in ids else char.swapcase() for char in text)
    return [ids[letter] for letter in letters if letter in ids]
