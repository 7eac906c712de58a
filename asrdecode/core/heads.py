"""What a search asks of each kind of model.

Kinds are told apart here and nowhere else. Other code reads a head's traits, or looks its `kind`
up in a table.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.core.vocabulary import Vocabulary

Kind = Literal["ctc", "transducer", "attention"]
ALL_KINDS = ("ctc", "transducer", "attention")


class Encoded(NamedTuple):
    """An encoder's output for a batch of clips.

    Args:
        frames: The padded frames, `[batch, time, features]`. A CTC model's features are
            log-probabilities over its vocabulary.
        lengths: How many frames of each clip hold audio, `[batch]`.

    Examples:
        >>> encoded = asrdecode.Encoded(torch.zeros(2, 50, 8), torch.tensor([50, 31]))
        >>> encoded.frames[1, : encoded.lengths[1]].shape
        torch.Size([31, 8])
    """

    frames: Tensor
    lengths: Tensor


class Prompt(NamedTuple):
    """What an attention model is told about one utterance before it writes.

    Args:
        language: The model's own code for the language, or None if it is not known.
        context: Text that counts as said before the clip.
        earlier: The tokens that the model wrote for the windows before this one.
        timestamps: Whether the clip is a window of a recording, to be written in timed segments.
        target_language: The model's own code for the language to translate into, or None.
        languages: The codes that a model may choose from if it has no `language`. Empty is all.

    Examples:
        >>> [batch] = asrdecode.Recognizer(whisper).encode(["call.wav"])
        >>> prompt = asrdecode.Prompt(whisper.language_code("en"), context="ask ann")
        >>> decoder = whisper.decoder(batch.encoded, [prompt])
    """

    language: str | None = None
    context: str = ""
    earlier: tuple[int, ...] = ()
    timestamps: bool = False
    target_language: str | None = None
    languages: tuple[str, ...] = ()


class Head:
    """The part of a model that a search reads."""

    kind: ClassVar[Kind]
    """The kind of model, which picks the search: ctc, transducer or attention."""
    frame_synchronous: ClassVar[bool] = True
    """Whether its search moves through the frames, and so can wait on blanks and can stream."""
    can_loop: ClassVar[bool] = True
    """Whether it reads its own output, so that a guard has something to watch."""
    first_control: int | None = None
    """This token and all above it are not text, as timestamps are not, and no scorer sees them."""

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> "Decoder | None":
        """Give the decoder for this batch, or None if the search reads the head itself."""
        return None

    def check_frames(self, encoded: Encoded, vocabulary: Vocabulary) -> None:
        """Raise an `InputError` for encoder output that its search would misread."""

    def path_log_probs(
        self, encoded: Encoded, prompt: Prompt, tokens: Tensor, frames: Tensor
    ) -> Tensor:
        """Give the log-probabilities, `[n, vocab]`, from which a path chose each of its tokens.

        `encoded` is one clip's, and the `n` `tokens` were written at these `frames`. Gradients
        flow back to `encoded`.
        """
        raise NotImplementedError


class CtcHead(Head):
    """The head of a CTC model, whose encoded frames are float32 log-probabilities.

    Subclass it together with `Model`, and set `blank` to the id of the blank token.

    Examples:
        >>> class Uniform(asrdecode.Model, asrdecode.CtcHead):
        ...     vocabulary, blank, frame_seconds = asrdecode.Vocabulary((b"", b" a")), 0, 0.02
        ...
        ...     def encode(self, waves):
        ...         lengths = torch.tensor([len(wave) // 320 for wave in waves])
        ...         logits = torch.zeros(len(waves), int(lengths.max()), 2)
        ...         return asrdecode.Encoded(logits.log_softmax(2), lengths)
        >>> result = asrdecode.Recognizer(Uniform()).transcribe("call.wav")
    """

    kind, can_loop = "ctc", False
    blank: int
    """The id of the blank token."""

    def check_frames(self, encoded: Encoded, vocabulary: Vocabulary) -> None:
        """Refuse frames that are not log-probabilities over the vocabulary."""
        name, size = type(self).__name__, encoded.frames.shape[-1]
        if size != len(vocabulary) or not 0 <= self.blank < size:
            raise InputError(
                f"{name}.encode gave {size} scores a frame, for a vocabulary of {len(vocabulary)} "
                f"tokens with blank at {self.blank}; frames are [batch, time, vocabulary]"
            )
        if (encoded.frames[encoded.lengths > 0, :1].logsumexp(2).abs() > 0.1).any():
            raise InputError(f"{name}.encode must give log-probabilities; apply log_softmax")

    def path_log_probs(
        self, encoded: Encoded, prompt: Prompt, tokens: Tensor, frames: Tensor
    ) -> Tensor:
        """Give the frames of the tokens, as they are."""
        return encoded.frames[0, frames]


class TransducerHead(Head, ABC):
    """The predictor and the joint of an RNN-T (Graves, 2012) or a TDT (Xu et al., 2023).

    Subclass it together with `Model`, and set `blank` to the id of the blank token. The predictor's
    state is a tensor or nested tuples of tensors, each with one row per hypothesis.

    Examples:
        >>> [batch] = asrdecode.Recognizer(model).encode(["call.wav"])
        >>> predicted, state = model.start_predictor(1)
        >>> log_probs, durations = model.joint(batch.encoded.frames[:, 0], predicted)
        >>> log_probs.shape == (1, len(model.vocabulary))
        True
    """

    kind = "transducer"
    blank: int
    """The id of the blank token."""
    durations: tuple[int, ...] = (0,)
    """The frames that a step can move on. An RNN-T is a TDT whose only duration is 0."""

    @abstractmethod
    def start_predictor(self, rows: int) -> tuple[Tensor, Any]:
        """Give the predictor's output and state before any token."""

    @abstractmethod
    def predict(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        """Give the predictor's output and state after `tokens`, `[rows]`."""

    @abstractmethod
    def joint(self, frames: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """Give float32 log-probabilities of the tokens, `[rows, vocab]`, and of the `durations`."""

    def path_log_probs(
        self, encoded: Encoded, prompt: Prompt, tokens: Tensor, frames: Tensor
    ) -> Tensor:
        """Give the joint's output for each token's frame and the tokens before it."""
        steps = [self.start_predictor(1)]
        for token in tokens[:-1]:
            steps.append(self.predict(steps[-1][1], token[None]))
        predicted = torch.cat([output for output, _ in steps])
        return self.joint(encoded.frames[0, frames], predicted)[0]


class AttentionHead(Head, ABC):
    """The head of a model that writes one token after another, such as Whisper.

    Subclass it together with `Model`. It makes a `Decoder` for each batch.

    Examples:
        >>> [batch] = asrdecode.Recognizer(whisper).encode(["call.wav"])
        >>> isinstance(whisper.decoder(batch.encoded, [asrdecode.Prompt()]), asrdecode.Decoder)
        True
    """

    kind, frame_synchronous = "attention", False

    @abstractmethod
    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> "Decoder":
        """Give a `Decoder` that has read this batch's frames and a prompt for each utterance."""

    def path_log_probs(
        self, encoded: Encoded, prompt: Prompt, tokens: Tensor, frames: Tensor
    ) -> Tensor:
        """Feed the decoder all tokens in one call, and give what it predicts before each."""
        decoder = self.decoder(encoded, [prompt])
        cache, first = decoder.start(1)
        return decoder.step(cache, torch.cat([first[0], tokens[:-1]])[None, None])[1][0, 0]


class Decoder(Head, ABC):
    """An autoregressive decoder that has read one batch's audio and prompts.

    The search holds its cache and never looks inside. For CUDA graphs, a cache is nested tuples of
    tensors whose shapes change only in `reserve`.

    Examples:
        >>> [batch] = asrdecode.Recognizer(whisper).encode(["call.wav"])
        >>> decoder = whisper.decoder(batch.encoded, [asrdecode.Prompt()])
        >>> cache, tokens = decoder.start(beam=2)
        >>> cache, log_probs = decoder.step(cache, tokens[:, :, None])
        >>> log_probs.shape == (1, 2, 1, len(whisper.vocabulary))
        True
    """

    kind, frame_synchronous = "attention", False
    eos: int
    """The token that ends a transcript."""
    token_limits: Tensor
    """The tokens that fit after each prompt, `[batch]`."""
    max_steps: int
    """A number that no limit exceeds, whatever the batch."""
    languages: Sequence[str | None] = ()
    """The language of each utterance, as told or as detected."""
    language_probs: Sequence[Mapping[str, float]] = ()
    """For each utterance that was told none, the languages' probabilities, the likeliest first."""

    @abstractmethod
    def start(self, beam: int) -> tuple[Any, Tensor]:
        """Give a cache for `beam` hypotheses an utterance, and the tokens to feed first.

        The tokens are `[batch, beam]`.
        """

    @abstractmethod
    def step(self, cache: Any, tokens: Tensor) -> tuple[Any, Tensor]:
        """Feed each hypothesis `n` tokens, `[batch, beam, n]`.

        It gives the new cache, and the float32 log-probabilities of what follows each of the
        tokens, `[batch, beam, n, vocab]`. The built-in searches feed one token at a time.
        """

    @abstractmethod
    def reorder(self, cache: Any, parents: Tensor) -> Any:
        """Make each slot go on from the slot that `parents`, `[batch, beam]`, names."""

    @abstractmethod
    def select(self, cache: Any, utterances: Tensor) -> Any:
        """Drop all other utterances from the cache."""

    def reserve(self, cache: Any, tokens: int) -> Any:
        """Give a cache with room for so many tokens in all, for a decoder whose `step` grows it.

        A CUDA graph cannot change a shape, so this is called between its replays.
        """
        return cache

    def rewind(self, cache: Any, counts: Tensor) -> Any:
        """Forget the last `counts`, `[batch]`, tokens that each utterance was fed.

        It takes back the rejected end of a draft. A decoder that does not define it refuses.
        """
        raise InputError(f"{type(self).__name__} cannot rewind")

    @abstractmethod
    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """Give the frames at which the tokens of a finished transcript start and end."""

    def settled(self, tokens: Sequence[int]) -> int:
        """Say how many of a finished transcript's tokens stay. The next window redoes the rest."""
        return len(tokens)

    def no_speech_probs(self) -> list[float] | None:
        """Give the probability that each utterance holds no speech, if the model can tell."""
        return None


HEADS: dict[str, type[Head]] = {
    head.kind: head for head in (CtcHead, TransducerHead, AttentionHead)
}


def require_kind(what: str, kinds: Collection[str], model: Head | type[Head]) -> None:
    """Refuse `what` for a model, or a model's class, that is not of one of `kinds`."""
    if model.kind not in kinds:
        name = getattr(model, "__name__", model)
        served = f"works with {' and '.join(kinds)} models" if kinds else "serves no kind of model"
        raise InputError(f"{what} {served}, and {name} is of the kind {model.kind}")
