"""A CTC model's labels, from the files that toolkits keep them in."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asrdecode.core.errors import InputError, blamed_on, first_few, log, os_errors
from asrdecode.core.textfile import numbered_lines
from asrdecode.data.manifest import read_json
from asrdecode.models.tokenizers import (
    byte_level_bytes,
    load_sentencepiece,
    sentencepiece_bytes,
    sentencepiece_labels,
)

_BEFORE_FAIRSEQS = ("<s>", "<pad>", "</s>", "<unk>")  # which its dictionaries leave out
_SPACES = ("|", "<space>", "<spc>", "[SPACE]")
_RARE_SPACES = ("<SPACE>", "<sp>", "<SP>", "<sep>", "<wb>")
_CONTROL = re.compile(r"<(?!0x).+>|\[[A-Z]+\]|#\d+|⁇|▁⁇▁")  # the last two are pyctcdecode's <unk>
_ID_FIRST = re.compile(r"(\d+)[ \t](.+)")
_NUMBERED = re.compile(r"(.+?)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)\s*")


class Labels(NamedTuple):
    """A vocabulary's tokens, in the order of their ids."""

    listed: Sequence[str]
    added: Sequence[str] = ()  # those that a tokenizer puts after them, which a network may lack
    blank: str | None = None  # where the toolkit's is not known by its name


def read_labels(path: Path) -> Labels:
    """Read a vocabulary file."""
    if path.suffix.lower() == ".model":
        return Labels(sentencepiece_labels(read_sentencepiece(path)))
    if path.suffix.lower() != ".json":
        return _text_labels(path)
    labels, beside = labels_of(path, read_json(path)), path.with_name("added_tokens.json")
    if path.name == "vocab.json" and beside.is_file():
        return _with_added(labels.listed, read_json(beside))
    return labels


def read_sentencepiece(path: Path) -> Any:
    with os_errors(path):
        return load_sentencepiece(path.read_bytes(), f"{path} is not a SentencePiece model")


def labels_of(place: object, vocab: Any) -> Labels:
    """Read a list of tokens, a map between tokens and ids, or a toolkit's object that holds one."""
    if isinstance(vocab, Mapping):
        if isinstance(vocab.get("model"), Mapping) and "vocab" in vocab["model"]:
            return _tokenizer_labels(place, vocab)
        if isinstance(vocab.get("labels"), list):  # pyctcdecode's alphabet.json
            return labels_of(place, vocab["labels"])
        kinds = {*map(type, vocab.values())}
        if kinds == {dict}:  # MMS has one for each language
            if len(vocab) > 1:
                languages = first_few([*vocab])
                raise InputError(f"{place} has a vocabulary each for {languages}; keep one")
            return labels_of(place, *vocab.values())
        if kinds <= {int}:
            return Labels(_by_id(place, list(vocab.items())))
        if kinds == {str} and all(str(key).isdecimal() for key in vocab):
            return Labels(_by_id(place, [(label, int(key)) for key, label in vocab.items()]))
    elif isinstance(vocab, Sequence) and {*map(type, vocab)} <= {str}:
        return Labels(vocab)
    raise InputError(f'{place} must map each token to its id, as in {{"a": 5}}, or list them')


def _tokenizer_labels(place: object, tokenizer: Mapping[str, Any]) -> Labels:
    """Read a tokenizer.json, in which a Unigram model lists each token with its score."""
    with blamed_on(f"{place}: not a tokenizer.json"):
        vocab = tokenizer["model"]["vocab"]
        if isinstance(vocab, list):
            vocab = [label for label, _ in vocab]
        added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}
        return _with_added(labels_of(place, vocab).listed, added)


def _with_added(listed: Sequence[str], ids: Mapping[str, int]) -> Labels:
    added = (label for label in ids if ids[label] >= len(listed))
    return Labels(listed, sorted(added, key=ids.__getitem__))


def _text_labels(path: Path) -> Labels:
    """Read a token from each line, which may also have its id, its score or its count."""
    with os_errors(path):
        lines = [(number, line.rstrip("\n")) for number, line in numbered_lines(path)]
    while lines and not lines[-1][1]:
        lines.pop()
    for number, line in lines[1:]:
        if not line:
            raise InputError(f"{path}, line {number}: an empty line would shift all later ids")
    matches = [match for _, line in lines if (match := _NUMBERED.fullmatch(line))]
    ids_first = [match for _, line in lines if (match := _ID_FIRST.fullmatch(line))]
    if len(matches) < len(ids_first) == len(lines):
        return Labels(_by_id(path, [(pair[2].strip() or " ", int(pair[1])) for pair in ids_first]))
    if not matches or len(matches) < len(lines) / 2:
        return Labels([line.strip() or line[:1] for _, line in lines])
    for number, line in lines:
        if not _NUMBERED.fullmatch(line):
            raise InputError(f"{path}, line {number}: {line!r} lacks the number that others have")
    if path.suffix.lower() == ".vocab":  # SentencePiece's, whose numbers are scores
        return Labels([match[1] for match in matches])
    pairs = [(match[1].strip() or " ", float(match[2])) for match in matches]
    if _are_counts(path, [number for _, number in pairs]):
        labels = [*_BEFORE_FAIRSEQS, *(label for label, _ in pairs)]
        return Labels(labels, blank="<ctc_blank>" if "<ctc_blank>" in labels else "<s>")
    labels = _by_id(path, pairs)
    while labels and re.fullmatch(r"#\d+", labels[-1]):  # k2's disambiguation symbols
        labels.pop()
    return Labels(labels)


def _are_counts(path: Path, numbers: Sequence[float]) -> bool:
    """Say whether a file is a dictionary of fairseq, by its name or by its falling numbers."""
    if sorted(numbers) == list(range(len(numbers))):
        return False
    return path.match("dict.*.txt") or numbers == sorted(numbers, reverse=True)


def _by_id(place: object, pairs: Sequence[tuple[str, float]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[1])
    for index, (label, number) in enumerate(ordered):
        if number != index:
            raise InputError(
                f"{place}: ids must count from 0, and {label!r} has {number:g} where {index} is due"
            )
    return [label for label, _ in ordered]


def pieces_of(labels: Sequence[str]) -> list[bytes]:
    """Give the bytes that each label writes. The labels show how their toolkit marks words."""
    for mark in "@@", "</w>":
        if sum(label.endswith(mark) for label in labels) > 1:
            raise InputError(
                f"tokens that end in {mark} do not mark where a word starts, which scorers need"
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
