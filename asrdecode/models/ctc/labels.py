"""A CTC model's labels, from the files that toolkits keep them in."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, blamed_on, first_few, log, os_errors
from asrdecode.core.textfile import numbered_lines
from asrdecode.data.manifest import parse_json
from asrdecode.models.tokenizers import BYTE_OF, sentencepiece_bytes

BLANKS = ("<blank>", "<blk>", "<ctc_blank>", "<pad>", "[PAD]", "<eps>", "")  # the likeliest first
_SPACES = ("|", "<space>", "<spc>", "[SPACE]")
_CONTROL = re.compile(r"<(?!0x).+>|\[[A-Z]+\]|#\d+")
_NUMBERED = re.compile(r"(.+?)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)\s*")


def read_labels(path: Path) -> list[str]:
    """In the order of their ids."""
    if path.suffix.lower() == ".model":
        processor = sentencepiece(path)
        return processor.id_to_piece(list(range(len(processor))))
    if path.suffix.lower() == ".json":
        return _json_labels(path)
    with os_errors(path):
        lines = [(number, line.rstrip("\n")) for number, line in numbered_lines(path)]
    while lines and not lines[-1][1]:
        lines.pop()
    for number, line in lines[1:]:
        if not line:
            raise InputError(f"{path}, line {number}: an empty line would shift all later ids")
    pairs = [found for _, line in lines if (found := _NUMBERED.fullmatch(line))]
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


def sentencepiece(path: Path) -> Any:
    from sentencepiece import SentencePieceProcessor

    with os_errors(path):
        proto = path.read_bytes()
    with blamed_on(f"{path} is not a SentencePiece model"):
        processor = SentencePieceProcessor()
        processor.load_from_serialized_proto(proto)
    return processor


def added_labels(path: Path, after: int) -> list[str]:
    """Those that transformers keeps beside a vocab.json. A network may or may not have them."""
    added = path.with_name("added_tokens.json")
    if path.name != "vocab.json" or not added.is_file():
        return []
    ids = _read_json(added)
    return sorted((label for label in ids if ids[label] >= after), key=ids.get)


def _read_json(path: Path) -> Any:
    with os_errors(path):
        return parse_json(str(path), "".join(line for _, line in numbered_lines(path)))


def _json_labels(path: Path) -> list[str]:
    found = _read_json(path)
    if isinstance(found, dict) and found and all(isinstance(x, dict) for x in found.values()):
        if len(found) > 1:
            raise InputError(f"{path} has a vocabulary each for {first_few([*found])}; keep one")
        [found] = found.values()
    if isinstance(found, list) and all(isinstance(label, str) for label in found):
        return found
    if not isinstance(found, dict) or not all(type(x) is int for x in found.values()):
        raise InputError(f'{path} must map each token to its id, as in {{"a": 5}}, or list them')
    return _by_id(path, list(found.items()))


def _by_id(path: Path, pairs: Sequence[tuple[str, float]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[1])
    for wanted, (label, found) in enumerate(ordered):
        if found != wanted:
            raise InputError(
                f"{path}: ids must count from 0, and {label!r} has {found:g} where {wanted} is due"
            )
    return [label for label, _ in ordered]


def pieces_of(labels: Sequence[str]) -> list[bytes]:
    """What each label writes. The labels show how their toolkit marks words."""
    if sum(label.endswith("@@") for label in labels) > 1:
        raise InputError(
            "tokens that end in @@ do not mark where a word starts, which scorers need"
        )
    byte_level = "Ġ" in labels or sum(label.startswith("Ġ") for label in labels) > 1
    word_piece = sum(label.startswith("##") for label in labels) > 1
    has_space = byte_level or any(label[:1] in ("▁", " ") for label in labels)

    def piece(label: str) -> bytes:
        if label in _SPACES and not (label == "|" and has_space):
            return b" "
        if _CONTROL.fullmatch(label):
            return b""
        if byte_level:
            return b"".join(BYTE_OF.get(char, char.encode()) for char in label)
        if word_piece and not has_space:
            return (label[2:] if label.startswith("##") else f" {label}").encode()
        return sentencepiece_bytes(label)

    pieces = list(map(piece, labels))
    if all(x.isascii() and b" " not in x for x in pieces):
        log.warning("no token of the vocabulary parts words; name that one | or <space>")
    return pieces
