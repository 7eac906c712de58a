"""A CTC model's labels, from the files that toolkits keep them in."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, first_few, log, os_errors
from asrdecode.core.textfile import numbered_lines
from asrdecode.data.manifest import read_json
from asrdecode.models.tokenizers import (
    byte_level_bytes,
    load_sentencepiece,
    sentencepiece_bytes,
    sentencepiece_labels,
)

BLANKS = ("<blank>", "<blk>", "<ctc_blank>", "<pad>", "[PAD]", "<eps>", "")  # the likeliest first
_SPACES = ("|", "<space>", "<spc>", "[SPACE]")
_RARE_SPACES = ("<SPACE>", "<sp>", "<SP>", "<sep>", "<wb>")
_CONTROL = re.compile(r"<(?!0x).+>|\[[A-Z]+\]|#\d+")
_NUMBERED = re.compile(r"(.+?)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)\s*")


def read_labels(path: Path) -> list[str]:
    """Read a vocabulary file's labels, in the order of their ids."""
    if path.suffix.lower() == ".model":
        return sentencepiece_labels(read_sentencepiece(path))
    if path.suffix.lower() == ".json":
        return _json_labels(path)
    with os_errors(path):
        lines = [(number, line.rstrip("\n")) for number, line in numbered_lines(path)]
    while lines and not lines[-1][1]:
        lines.pop()
    for number, line in lines[1:]:
        if not line:
            raise InputError(f"{path}, line {number}: an empty line would shift all later ids")
    pairs = [match for _, line in lines if (match := _NUMBERED.fullmatch(line))]
    if not pairs or len(pairs) < len(lines) / 2:
        return [line.strip() or line[:1] for _, line in lines]
    for number, line in lines:
        if not _NUMBERED.fullmatch(line):
            raise InputError(f"{path}, line {number}: {line!r} lacks the number that others have")
    if path.suffix.lower() == ".vocab":  # SentencePiece's, whose numbers are scores
        return [pair[1] for pair in pairs]
    labels = _by_id(path, [(pair[1].strip() or " ", float(pair[2])) for pair in pairs])
    while re.fullmatch(r"#\d+", labels[-1]):  # k2's disambiguation symbols are no outputs
        labels.pop()
    return labels


def read_sentencepiece(path: Path) -> Any:
    with os_errors(path):
        return load_sentencepiece(path.read_bytes(), f"{path} is not a SentencePiece model")


def added_labels(path: Path, after: int) -> list[str]:
    """Read the labels that transformers keeps beside a vocab.json, which a network may lack."""
    added = path.with_name("added_tokens.json")
    if path.name != "vocab.json" or not added.is_file():
        return []
    ids = read_json(added)
    return sorted((label for label in ids if ids[label] >= after), key=ids.get)


def _json_labels(path: Path) -> list[str]:
    """Read a list of labels, or a map to their ids, which MMS nests under a language."""
    vocab = read_json(path)
    if isinstance(vocab, dict) and {*map(type, vocab.values())} == {dict}:
        if len(vocab) > 1:
            raise InputError(f"{path} has a vocabulary each for {first_few([*vocab])}; keep one")
        [vocab] = vocab.values()
    if isinstance(vocab, list) and {*map(type, vocab)} <= {str}:
        return vocab
    if not isinstance(vocab, dict) or not {*map(type, vocab.values())} <= {int}:
        raise InputError(f'{path} must map each token to its id, as in {{"a": 5}}, or list them')
    return _by_id(path, list(vocab.items()))


def _by_id(path: Path, pairs: Sequence[tuple[str, float]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[1])
    for index, (label, number) in enumerate(ordered):
        if number != index:
            raise InputError(
                f"{path}: ids must count from 0, and {label!r} has {number:g} where {index} is due"
            )
    return [label for label, _ in ordered]


def pieces_of(labels: Sequence[str]) -> list[bytes]:
    """Give the bytes that each label writes. The labels show how their toolkit marks words."""
    if sum(label.endswith("@@") for label in labels) > 1:
        raise InputError(
            "tokens that end in @@ do not mark where a word starts, which scorers need"
        )
    byte_level = "Ġ" in labels or sum(label.startswith("Ġ") for label in labels) > 1
    word_piece = sum(label.startswith("##") for label in labels) > 1
    has_space = byte_level or any(label[:1] in ("▁", " ") for label in labels)

    def spell(label: str) -> bytes:
        if label in _SPACES and not (label == "|" and has_space):
            return b" "
        if _CONTROL.fullmatch(label):
            return b""
        if byte_level:
            return byte_level_bytes(label)
        if word_piece and not has_space:
            return (label[2:] if label.startswith("##") else f" {label}").encode()
        return sentencepiece_bytes(label)

    pieces = list(map(spell, labels))
    if any(b" " in piece for piece in pieces):
        return pieces
    # With no usual mark between words, a rarer one or a leading underscore is the mark.
    if rare_space := next((label for label in _RARE_SPACES if label in labels), None):
        pieces[labels.index(rare_space)] = b" "
    pieces = [re.sub(b"^_", b" ", piece) for piece in pieces]
    if all(piece.isascii() and b" " not in piece for piece in pieces):
        log.warning("no token of the vocabulary parts words; name that one | or <space>")
    return pieces
