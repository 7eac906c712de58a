"""A CTC model whose output was stored."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from asrdecode.core.errors import InputError, blamed_on, check_number, first_few
from asrdecode.core.hashing import value_hash
from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.core.scores import NEG_INF
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.data.utterance import Utterance
from asrdecode.models.base import Model, pad_clips
from asrdecode.models.ctc.blank import UnlistedBlank, blank_id, check_blank_occurs
from asrdecode.models.ctc.labels import labels_of, pieces_of, read_labels, read_sentencepiece
from asrdecode.models.tokenizers import letter_tokens


class StoredLogits(Model, CtcHead):
    """A CTC model of any toolkit, by its stored output. It takes logits in place of audio.

    A clip is an array or a tensor of `[frames, tokens]`, a .npy or .safetensors file of one, or an
    `Utterance` with such `logits`. Logits, log-probabilities and probabilities are all read.
    Frames with one value in every column are a batch's padding, and write nothing.

    Args:
        vocabulary: The tokens in the order of their ids, a map between the two, or a toolkit's
            file of them, such as a vocab.json, a tokens.txt or a SentencePiece .model.
        blank: The blank's id or its token. With first or last, it is that column of the logits,
            which the vocabulary does not list. By default it is the token with a usual name, such
            as `<blank>` or `<pad>`, or else whichever of those two columns looks like one in the
            first clips that are given together. That then holds for all clips.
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
        vocabulary: str | Path | Sequence[str] | Mapping[Any, Any],
        blank: int | str | None = None,
        frame_ms: float = 20,
        device: str = "cpu",
    ) -> None:
        check_number("model.frame_ms", frame_ms, 1)
        self.frame_seconds, self.device = frame_ms / 1000, torch.device(device)
        self._file = Path(vocabulary).expanduser() if isinstance(vocabulary, str | Path) else None
        labels = (
            read_labels(self._file) if self._file else labels_of("model.vocabulary", vocabulary)
        )
        if not labels.listed:
            raise InputError(f"{self._file or 'model.vocabulary'} must be a list of tokens")
        self._listed, self._blank_setting = len(labels.listed), blank
        self._labels = [*labels.listed, *labels.added]
        self.blank = blank_id(self._labels, labels.blank if blank is None else blank)
        self._blank_unlisted = self.blank == len(self._labels)
        self._labels[self.blank : self.blank + 1] = ["<blank>"]
        self.vocabulary = Vocabulary(tuple(pieces_of(self._labels)))
        self.name = f"logits of {self._file.name}" if self._file else "logits"
        self._blank_finder = None
        if self._blank_unlisted and blank is None:
            self._blank_finder = UnlistedBlank(self.vocabulary.pieces[:-1])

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
        """Give the time that a clip's frames cover.

        All clips are measured before any is read, so this is also where they show their blank.
        """
        _, scores, is_padding = self._frames(utterance)
        if self._blank_finder:
            self._blank_finder.count(scores[~is_padding])
        return round(len(scores) * self.frame_seconds, 6)

    def read_clip(self, utterance: Utterance) -> Tensor:
        """Give a clip's log-probabilities, with a column for each token of the vocabulary."""
        name, scores, is_padding = self._frames(utterance)
        scores = scores[~is_padding]
        if scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 0.02:
            scores = scores.log()
        log_probs, end = scores.log_softmax(1), self._blank_setting
        if self._blank_finder:
            end = self._blank_finder.end_for(name, log_probs)
        elif end is None:
            check_blank_occurs(name, log_probs, self.blank)
        if self._blank_unlisted and end == "first":
            log_probs = log_probs.roll(-1, 1)
        frames = torch.full((len(is_padding), len(self.vocabulary)), NEG_INF)
        frames[~is_padding, : log_probs.shape[1]] = log_probs
        frames[is_padding, self.blank] = 0  # which keeps the times of later frames
        return frames

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        """Pad what `read_clip` gave into a batch."""
        return pad_clips(waves, self.device)

    def _frames(self, utterance: Utterance) -> tuple[str, Tensor, Tensor]:
        """Give a clip's name, its scores less any padding at their end, and which else pad."""
        name, scores = self._scores(utterance)
        scores = scores.float() if isinstance(scores, Tensor) else Tensor(np.array(scores, "f"))
        best = scores.amax(1)
        is_padding = best == scores.amin(1)
        if not best[~is_padding].isfinite().all() or best.isposinf().any():
            raise InputError(f"{name}: some frames have NaN or no finite best score")
        if is_padding.all():
            raise InputError(f"{name}: holds only padding, with one value in every column")
        length = int((~is_padding).nonzero()[-1]) + 1
        return name, scores[:length], is_padding[:length]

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
