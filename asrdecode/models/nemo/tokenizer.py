"""A NeMo checkpoint's tokens, from its SentencePiece models alone.

The vocab.txt beside a model leaves out <unk>, which is id 0, so each of its lines is off by one.
It is never read.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from asrdecode.core.errors import InputError
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.models.nemo.archive import member
from asrdecode.models.tokenizers import (
    letter_tokens,
    load_sentencepiece,
    sentencepiece_bytes,
    sentencepiece_labels,
)
from asrdecode.text.languages import codes_for


class Part(NamedTuple):
    """A SentencePiece model. An aggregate tokenizer has one for each language."""

    file: str
    processor: Any
    first: int  # the id of its first piece


def tokenizer_nodes(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Give the config's entry for each SentencePiece model, by language. A lone one has none."""
    node = config.get("tokenizer")
    if not node:
        return {}
    return node["langs"] if str(node.get("type")).lower() == "agg" else {"": node}


class NemoTokenizer:
    """A checkpoint's SentencePiece models, or without any the letters that its config lists."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path = path
        self.parts: dict[str, Part] = {}
        self.pieces: list[str] = []
        for language, node in tokenizer_nodes(config).items():
            part = self.parts[language] = Part(*_read(path, node), len(self.pieces))
            self.pieces += sentencepiece_labels(part.processor)
        if not self.parts:
            self.pieces = list(config.get("labels") or config["decoder"]["vocabulary"])

    def check_size(self, size: int, rounded_to: int = 1) -> None:
        """Refuse a network whose `size` outputs, less blank and durations, are not the pieces."""
        if -(-len(self.pieces) // rounded_to) * rounded_to != size:
            files = " and ".join(part.file for part in self.parts.values()) or "the list of labels"
            raise InputError(
                f"{self.path}: {files} has {len(self.pieces)} pieces, but the network was trained "
                f"on {size}; pack it with the tokenizer that it was trained with"
            )

    def vocabulary(self, outputs: int) -> Vocabulary:
        """Give what each output writes: nothing for a control token, or past the last piece."""
        written = [
            b"" if re.fullmatch("<(?!0x).+>", piece) else sentencepiece_bytes(piece)
            for piece in self.pieces
        ]
        return Vocabulary((*written, *[b""] * (outputs - len(written))))

    def encode(self, text: str, language: str | None = None) -> list[int]:
        """Tokenize by the language's part, or else by the one that spells the text best."""
        if not self.parts:
            return letter_tokens(text, {char: self.pieces.index(char) for char in self.pieces})
        named = [self.parts[code] for code in codes_for(language, self.parts)] if language else []
        if language and not named and len(self.parts) > 1:
            raise InputError(f"{self.path} has no tokenizer for {language!r}, but {[*self.parts]}")

        def cost(part: Part) -> tuple[int, int]:
            ids = part.processor.encode(text)
            return ids.count(part.processor.unk_id()), len(ids)

        part = min(named or self.parts.values(), key=cost)
        return [part.first + token for token in part.processor.encode(text)]


def _read(path: Path, node: Mapping[str, Any]) -> tuple[str, Any]:
    """Give the file's name and the SentencePiece model of one entry of the config."""
    if str(node.get("type")).lower() != "bpe":
        raise InputError(
            f"{path}: its tokenizer is of type {node.get('type')}; only SentencePiece (bpe) loads"
        )
    # An old checkpoint has the path on the machine that trained it, and that file's name inside.
    name = Path(str(node.get("model_path") or "tokenizer.model").removeprefix("nemo:")).name
    with member(path, name) as file:
        complaint = f"{path}: {name} is damaged, or is not a SentencePiece model"
        return name, load_sentencepiece(file.read(), complaint)
