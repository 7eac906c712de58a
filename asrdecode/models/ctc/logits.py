"""A CTC model whose output was stored."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import pad

from asrdecode.core.errors import InputError, blamed_on, check_number, first_few
from asrdecode.core.hashing import value_hash
from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.core.scores import NEG_INF
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.data.utterance import Utterance
from asrdecode.models.base import Model, pad_clips
from asrdecode.models.ctc.labels import (
    BLANKS,
    added_labels,
    pieces_of,
    read_labels,
    read_sentencepiece,
)
from asrdecode.models.tokenizers import letter_tokens

_ENDS = {"first": 0, "last": -1}
_ENOUGH_FRAMES = 25  # to judge from a clip which token is its blank


class StoredLogits(Model, CtcHead):
    """A CTC model of any toolkit, by its stored output. It takes logits in place of audio.

    A clip is an array or a tensor of `[frames, tokens]`, a .npy or .safetensors file of one, or an
    `Utterance` with such `logits`. Logits, log-probabilities and probabilities are all read.

    Args:
        vocabulary: The tokens in the order of their ids, or a vocab.json, a tokens.txt or a
            SentencePiece .model or .vocab file.
        blank: The blank's id or its token. With first or last, it is that column of the logits,
            which the vocabulary does not list. By default it is the token with a usual name, such
            as `<blank>` or `<pad>`, or else whichever of those two columns looks like one.
        frame_ms: The length of a frame, from which word times are counted.
        device: Where the search runs.

    Examples:
        >>> stored = asrdecode.StoredLogits(["<blank>", "|", "a", "n"])
        >>> logits = 10 * torch.eye(4)[[2, 3, 0, 3, 1]]
        >>> asrdecode.Recognizer(stored).transcribe(logits).text
        'ann'
    """

    max_seconds = math.inf
    reads_audio = False

    def __init__(
        self,
        vocabulary: str | Path | Sequence[str],
        blank: int | str | None = None,
        frame_ms: float = 20,
        device: str = "cpu",
    ) -> None:
        check_number("model.frame_ms", frame_ms, 1)
        self.frame_seconds, self.device = frame_ms / 1000, torch.device(device)
        self._file = Path(vocabulary).expanduser() if isinstance(vocabulary, str | Path) else None
        labels: Any = read_labels(self._file) if self._file else vocabulary
        if not isinstance(labels, Sequence) or {*map(type, labels)} != {str}:
            raise InputError(f"{self._file or 'model.vocabulary'} must be a list of tokens")
        self._listed, self._blank_setting = len(labels), blank
        self._labels = [*labels, *(added_labels(self._file, len(labels)) if self._file else ())]
        self.blank = self._find_blank(blank)
        self._blank_unlisted = self.blank == len(self._labels)
        self._labels[self.blank : self.blank + 1] = ["<blank>"]
        self.vocabulary = Vocabulary(tuple(pieces_of(self._labels)))
        self.name = f"logits of {self._file.name}" if self._file else "logits"

    def _find_blank(self, blank: int | str | None) -> int:
        """Give the blank's id, which is one past the labels if they do not list it."""
        labels = self._labels
        if blank is None:
            named = [labels.index(name) for name in BLANKS if name in labels]
            if named:
                return named[0]
            return 0 if labels[0] in ("-", "_") else len(labels)
        if blank in _ENDS:
            end = _ENDS[str(blank)] % len(labels)
            return end if labels[end] in (*BLANKS, "-", "_") else len(labels)
        if type(blank) is int and 0 <= blank <= len(labels):
            return blank
        if blank not in labels:
            raise InputError(
                f"model.blank must be first, last, a token, or an id up to {len(labels)}, "
                f"not {blank!r}"
            )
        return labels.index(str(blank))

    def identity(self) -> str:
        """Give a digest of the vocabulary and the settings."""
        return value_hash([self._labels, self._blank_setting, self.frame_seconds])

    def tokenize(self, text: str) -> list[int]:
        """Give the tokens of a text, by a SentencePiece model or else letter by letter."""
        if self._file and self._file.suffix.lower() == ".model":
            if not hasattr(self, "_processor"):
                self._processor = read_sentencepiece(self._file)
            return self._processor.encode(text)
        pieces = self.vocabulary.pieces
        ids = {piece.decode(errors="replace"): token for token, piece in enumerate(pieces)}
        if max(map(len, ids)) > 1:
            raise InputError("this needs the model's tokenizer; give its .model as the vocabulary")
        return letter_tokens(text, ids)

    def clip_seconds(self, utterance: Utterance) -> float:
        """Give the time that a clip's frames cover."""
        return round(len(self._scores(utterance)[1]) * self.frame_seconds, 6)

    def read_clip(self, utterance: Utterance) -> Tensor:
        """Give a clip's log-probabilities, with a column for each token of the vocabulary."""
        name, scores = self._scores(utterance)
        scores = scores.float() if isinstance(scores, Tensor) else Tensor(np.array(scores, "f"))
        if not scores.amax(1).isfinite().all():
            raise InputError(f"{name}: some frames have NaN or no finite best score")
        if scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 0.02:
            scores = scores.log()
        log_probs = scores.log_softmax(1)
        shares = log_probs.exp().mean(0)
        if self._blank_unlisted and self._blank_is_first(name, shares):
            log_probs = log_probs.roll(-1, 1)
        guessed = not self._blank_unlisted and self._blank_setting is None
        implausible = shares[self.blank] < 0.005 and shares.max() > 0.3
        if guessed and implausible and len(scores) >= _ENOUGH_FRAMES:
            raise InputError(
                f"{name}: token {self.blank} is taken for blank and hardly occurs, while token "
                f"{int(shares.argmax())} has {shares.max():.0%} of the frames; set model.blank"
            )
        return pad(log_probs, (0, len(self.vocabulary) - len(shares)), value=NEG_INF)

    def _blank_is_first(self, name: str, shares: Tensor) -> bool:
        if self._blank_setting is not None:
            return self._blank_setting == "first"
        first, last = shares[[0, -1]].tolist()
        if max(first, last) < max(0.1, 3 * min(first, last)):
            raise InputError(f"{name}: cannot tell which column is blank; set model.blank")
        return first > last

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        """Pad what `read_clip` gave into a batch."""
        return pad_clips(waves, self.device)

    def _scores(self, utterance: Utterance) -> tuple[str, Any]:
        """Give a clip's name for messages, and its scores, whose shape has been checked."""
        source = utterance.audio if utterance.logits is None else utterance.logits
        name = str(source) if isinstance(source, str | Path) else utterance.id
        with blamed_on(f"{name}: not readable as logits"):
            scores = _read(Path(source)) if isinstance(source, str | Path) else source
            scores = scores.detach().cpu() if isinstance(scores, Tensor) else np.asarray(scores)
        scores = scores[0] if scores.ndim == 3 and len(scores) == 1 else scores
        real = (
            scores.is_floating_point() if isinstance(scores, Tensor) else scores.dtype.kind == "f"
        )
        if scores.ndim != 2 or not real or not len(scores):
            raise InputError(
                f"{name}: logits are floating-point numbers of [frames, tokens], not "
                f"{scores.dtype} of {list(scores.shape)}"
            )
        self._check_size(name, *scores.shape)
        if utterance.offset is None or utterance.audio is not None and source is utterance.logits:
            return name, scores  # beside audio, an offset is into that
        first = round(utterance.offset / self.frame_seconds)
        count = round((utterance.duration or 0) / self.frame_seconds) or len(scores) - first
        if first >= len(scores) or first + count > len(scores) + 0.1 / self.frame_seconds:
            raise InputError(f"{name}: the clip runs past the last of its {len(scores)} frames")
        return name, scores[first : first + count]

    def _check_size(self, name: str, frames: int, columns: int) -> None:
        sizes = len(self._labels), len(self._labels) if self._blank_unlisted else self._listed
        if columns in sizes and self.blank < columns:
            return
        hint = ""
        if frames in sizes:
            hint = "; they look transposed, and must be [frames, tokens]"
        elif columns == sizes[0] + 1 and not self._blank_unlisted:
            hint = "; if the one more is blank, give model.blank=first or last"
        elif columns == sizes[0] - 1 and self._blank_unlisted:
            hint = "; if one of those tokens is blank, give its id as model.blank"
        raise InputError(
            f"{name} has {columns} scores a frame, and {self._file or 'the vocabulary'} has "
            f"{self._listed} tokens{' and a blank' if self._blank_unlisted else ''}{hint}"
        )


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, "r")
    if path.suffix.lower() != ".safetensors":
        raise InputError(
            f"{path}: model=logits reads .npy and .safetensors files, which a manifest names as "
            '"logits_filepath". A pickle, such as a .pt file, could run code, and is never read'
        )
    with safe_open(path, "pt") as file:
        names = file.keys()
        usual = [name for name in ("logits", "log_probs") if name in names]
        if len(names) == 1:
            usual = names
        if not usual:
            raise InputError(f"{path} holds {first_few(names)}; name the one to read 'logits'")
        return file.get_tensor(usual[0])
