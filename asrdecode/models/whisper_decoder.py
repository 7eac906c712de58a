"""What Whisper's decoder has beyond others: timestamp tokens and a no-speech probability."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core import states as trees
from asrdecode.models.transformer_decoder import Audio, Transformer, TransformerDecoder, forward
from asrdecode.search.pruning import NEG_INF

_LATEST_OPENING = 50  # frames. The first timestamp is within a second of the start


class Controls(NamedTuple):
    start: int
    no_speech: int
    no_timestamps: int  # the timestamps follow it, one for each frame


class WhisperDecoder(TransformerDecoder):
    def __init__(
        self,
        transformer: Transformer,
        audio: Audio,
        lengths: Tensor,
        prompts: Sequence[list[int]],
        controls: Controls,
        languages: Sequence[str | None],
    ) -> None:
        super().__init__(transformer, audio, lengths, prompts)
        self.controls, self.languages = controls, languages

    def no_speech_probs(self) -> list[float]:
        """Whisper writes its no-speech token in place of the language."""
        openings = [prompt[: prompt.index(self.controls.start) + 1] for prompt in self.prompts]
        hidden = forward(self.transformer, self.audio, *self.right_aligned(openings))
        logits = self.transformer.logits(hidden[:, -1]).float()
        return logits.softmax(1)[:, self.controls.no_speech].tolist()


class Stamps(NamedTuple):
    """Of each hypothesis, `[batch, beam]`."""

    fed: Tensor  # tokens, from the prompt's last on
    after_text: Tensor  # the last token that was fed is text
    latest: Tensor  # the last timestamp


class TimestampDecoder(WhisperDecoder):
    """Writes segments, each of text between an opening and a closing timestamp.

    A cache is the transformer's and `Stamps`.
    """

    first_timestamp: int

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.first_timestamp = self.controls.no_timestamps + 1

    def start(self, beam: int) -> tuple[Any, Tensor]:
        cache, tokens = super().start(beam)
        zeros = torch.zeros_like(tokens)
        return (cache, Stamps(zeros, zeros.bool(), zeros)), tokens

    def step(self, cache: Any, tokens: Tensor) -> tuple[Any, Tensor]:
        inner, log_probs = super().step(cache[0], tokens)
        first, (fed, after_text, latest) = self.first_timestamp, cache[1]
        opening, stamp = fed == 0, tokens >= first
        closed, opened = stamp & after_text, stamp & ~after_text
        latest = torch.where(stamp, tokens, latest)
        text, stamps = log_probs[:, :, :first], log_probs[:, :, first:]

        # Time runs forward. A segment may open where the last one closed, and cannot be empty.
        ids = torch.arange(first, log_probs.shape[2], device=self.device)
        too_early = ids < (latest + ~closed)[:, :, None]
        too_late = opening[:, :, None] & (ids > first + _LATEST_OPENING)
        stamps.masked_fill_(too_early | too_late | opened[:, :, None], NEG_INF)
        text[:, :, : self.eos].masked_fill_(closed[:, :, None], NEG_INF)
        text[:, :, self.controls.no_timestamps] = NEG_INF
        # A timestamp's probability is spread over neighbouring times, so their sum competes.
        due = opening | (stamps.logsumexp(2) > text.amax(2))
        text.masked_fill_(due[:, :, None], NEG_INF)
        return (inner, Stamps(fed + 1, ~opening & ~stamp, latest)), log_probs.log_softmax(2)

    def reorder(self, cache: Any, parents: Tensor) -> Any:
        stamps = Stamps(*(trees.take(field, parents) for field in cache[1]))
        return super().reorder(cache[0], parents), stamps

    def keep(self, cache: Any, utterances: Tensor) -> Any:
        return super().keep(cache[0], utterances), trees.select(cache[1], utterances)

    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """The text is aligned without its timestamps, each of which is at the time it names."""
        first, prompt = self.first_timestamp, self.prompts[utterance]
        plain = [*prompt[prompt.index(self.controls.start) :], self.controls.no_timestamps]
        spans = iter(self.align_after(plain, utterance, [x for x in tokens if x < first]))
        return [next(spans) if x < first else (x - first, x - first) for x in tokens]
