"""Adapting the encoder to a speaker at test time, with no labels."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from asrdecode.core.devices import tf32_only_if_asked
from asrdecode.core.errors import InputError, check_integer, check_number
from asrdecode.core.heads import Encoded, Prompt
from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.core.result import RUN_ON_FLAGS, Attempt, Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.ensemble import is_doubtful
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Memory, Retry
from asrdecode.models.base import Model
from asrdecode.models.shifted import Place, Shifted, norm_weights
from asrdecode.scorers.base import Setup
from asrdecode.scorers.defaults import likest_family

Shifts = dict[Place, Tensor]

_FULL_DOUBT = 0.3  # the expected share of wrong words from which a step has its full size
_LEAST_SHARE = 0.5  # of its letters that a text must keep, or the model has collapsed to blanks
_MOST_DEFLATIONS = 25
_LETTER_TEMPERATURE = 2.5  # SUTA's, since a model of letters is sure of almost every one


class Adaptation(Memory, ABC):
    """A policy that tunes the encoder's layer norms on a group's audio, and decodes it again.

    Subclass it, and define `loss`. At a doubtful clip it takes that clip and the group's next ones,
    up to `seconds` in all. A step moves each scale and bias by `rate`, against the sign of the
    loss's gradient on that audio. The group's next stretch starts from the checkpoint's values
    again, so a long group cannot drift. The model itself is never changed.

    A clip without a doubtful word keeps its text. If the adapted model loses half a text or begins
    to loop, that clip and the rest of the stretch keep their unadapted texts.

    Args:
        rate: How far a step moves each value, where three words in ten seem to be wrong. With less
            doubt the step shrinks in proportion, since there is less to gain and more to break.
        steps: How many steps are taken. Each costs about two passes of the encoder.
        seconds: The most audio that is tuned on together, unless one clip is longer.

    Examples:
        >>> class Margin(asrdecode.Adaptation):
        ...     def loss(self, log_probs, tokens):
        ...         best = log_probs.topk(2).values.exp()
        ...         return (best[:, 1] - best[:, 0]).sum()
        >>> result = asrdecode.Recognizer(model, retries=[Margin()]).transcribe("call.wav")
    """

    _setup: Setup
    _teacher: Any  # a recogniser, which writes the texts to learn from
    _confidence: float  # the mean of the clip's unadapted words
    _inflation: float  # of their odds by tuning, or 0 until that is known

    def __init__(self, rate: float = 0.0015, steps: int = 1, seconds: float = 60) -> None:
        check_number("adapt.rate", rate, 0, 1)
        check_integer("adapt.steps", steps, 1, 1000)
        check_number("adapt.seconds", seconds, 0)
        self.rate, self.steps, self.seconds = rate, steps, seconds

    @abstractmethod
    def loss(self, log_probs: Tensor, tokens: Sequence[Token]) -> Tensor:
        """Give the number to lower, from the `n` tokens that the model writes for a clip and what
        it predicts in their places, `[n, vocab]`. Sum over the tokens, so that each counts."""

    def augment(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        """Give the samples that the predictions come from, as many as the clip has. By default
        they are the clip's own."""
        return wave

    def prepare(self, setup: Setup) -> Retry:
        """Give the policy for a model, or refuse one whose encoder cannot be tuned."""
        if obstacle := adaptation_obstacle(setup.model):
            raise InputError(f"{setup.model!r} cannot be adapted, since {obstacle}; use adapt=none")
        prepared = copy.copy(self)
        prepared._setup = setup
        prepared._teacher = setup.recognizer(setup.model, language=setup.language)
        return prepared

    def start(self) -> None:
        """Begin a group with the checkpoint's weights."""
        self._encoder: Model | None = None
        self._clips_left = 0  # of the stretch that the encoder was tuned on
        self._is_tried = False  # on the clip that is being decoded

    def first(self, request: Request) -> Request:
        """Give a clip's later requests, such as those for its views, the adapted encoder."""
        return replace(request, encoder=self._encoder) if self._is_tried else request

    def judge(self, attempt: Attempt) -> Attempt:
        """Take back the certainty that tuning has added, which the model has not earned.

        The odds of an adapted text's words are divided by one number for the clip, at which their
        mean confidence is that of the unadapted text.
        """
        if not (self._is_tried and self._encoder and attempt.result.words):
            return attempt
        self._inflation = self._inflation or _inflation(attempt.result.words, self._confidence)
        nbest = tuple(_deflated(hypothesis, self._inflation) for hypothesis in attempt.result.nbest)
        return replace(attempt, result=replace(attempt.result, nbest=nbest))

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        """Ask for a search of a doubtful clip's adapted frames, and first tune if that is due."""
        request = attempts[0].request
        if self._is_tried or not is_doubtful(attempts[0].result):
            return None
        if not self._clips_left:
            clips = self._stretch_from(request.clip)
            with self._setup.encoding():
                self._encoder, self._clips_left = self._tuned(clips), len(clips)
        self._is_tried, self._inflation = True, 0.0
        self._confidence = fmean(word.confidence for word in attempts[0].result.words)
        return replace(request, encoder=self._encoder, reason="adapt") if self._encoder else None

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        """Keep the adapted text, unless the model has collapsed."""
        if _has_collapsed(attempts[-1].result, attempts[0].result):
            self._encoder = None
            return attempts[0]
        return attempts[-1]

    def remember(self, result: Result) -> None:
        """Count a clip of the stretch as done."""
        self._clips_left, self._is_tried = max(self._clips_left - 1, 0), False

    def _stretch_from(self, clip: Clip) -> list[Clip]:
        clips, room = [clip], self.seconds - clip.seconds
        while (following := clips[-1].next_clip) and not following.error:
            if following.seconds > min(room, self._setup.model.max_seconds):
                break
            clips.append(following)
            room -= following.seconds
        return clips

    @tf32_only_if_asked()
    @torch.inference_mode(False)
    def _tuned(self, clips: Sequence[Clip]) -> Model | None:
        """Take the steps on these clips, one of which is in memory at a time."""
        model, generator = self._setup.model, torch.Generator().manual_seed(0)
        shifts = {
            place: torch.zeros_like(weight, dtype=torch.float32, requires_grad=True)
            for place, weight in norm_weights(model).items()
        }
        for _ in range(self.steps):
            words = [word for clip in clips for word in self._learn_from(clip, shifts, generator)]
            if not words:
                return None
            doubt = fmean(1 - word.confidence for word in words)
            rate = self.rate * min(doubt / _FULL_DOUBT, 1)
            shifts = {
                place: (shift.detach() - rate * shift.grad.nan_to_num().sign()).requires_grad_()
                for place, shift in shifts.items()
                if shift.grad is not None  # a decoder's norms have none
            }
        return Shifted(model, {place: shift.detach() for place, shift in shifts.items()})

    @torch.enable_grad()
    def _learn_from(self, clip: Clip, shifts: Shifts, generator: torch.Generator) -> Sequence[Word]:
        """Add the gradient of a clip's loss to the shifts, and give the words that it has."""
        model = self._setup.model
        try:
            wave = model.read_clip(clip.utterance)
        except InputError:  # its own result will say so
            return ()
        encoded = Shifted(model, shifts).encode([wave])
        batch = EncodedBatch([replace(clip, group=None)], Encoded(*map(Tensor.detach, encoded)))
        [result] = self._teacher.decode(batch)
        if not result.text or "loop" in result.flags:
            return ()
        if (heard := self.augment(wave, generator)) is not wave:
            encoded = Shifted(model, shifts).encode([heard])
        tokens = result.nbest[0].tokens
        prompt = Prompt(result.language, target_language=clip.target)
        loss = self.loss(_predictions(model, encoded, prompt, tokens), tokens)
        if not loss.requires_grad:
            raise InputError(f"{model!r} cannot be adapted, since its encode has no gradients")
        loss.backward(inputs=list(shifts.values()))
        return result.words


def _with_odds_over(confidence: float, divisor: float) -> float:
    return confidence / (confidence + divisor * (1 - confidence))


def _inflation(words: Sequence[Word], mean: float) -> float:
    """Give the least divisor of these words' odds at which their mean confidence is `mean`."""
    for divisor in (1.25**power for power in range(_MOST_DEFLATIONS)):
        if fmean(_with_odds_over(word.confidence, divisor) for word in words) <= mean:
            break
    return divisor


def _deflated(hypothesis: Hypothesis, divisor: float) -> Hypothesis:
    words = (
        replace(word, confidence=_with_odds_over(word.confidence, divisor))
        for word in hypothesis.words
    )
    return replace(hypothesis, words=tuple(words))


def _predictions(model: Model, encoded: Encoded, prompt: Prompt, tokens: Sequence[Token]) -> Tensor:
    ids = torch.tensor([token.id for token in tokens], device=model.device)
    frames = ids.new_tensor([round(token.start / model.frame_seconds) for token in tokens])
    return model.path_log_probs(encoded, prompt, ids, frames.minimum(encoded.lengths - 1))


def adaptation_obstacle(model: Model) -> str | None:
    """Say why a model cannot be adapted, or give None if it can."""
    if not model.reads_audio:
        return "it reads no audio"
    if getattr(model, "timestamps", False):
        return "it writes timestamps"
    if model.precision == "int8":
        return "speed=fast or dtype=int8 has no gradients"
    return None if norm_weights(model) else "it has no layer norms"


def _has_collapsed(adapted: Result, plain: Result) -> bool:
    runs_on = RUN_ON_FLAGS & {*adapted.flags} - {*plain.flags}
    return bool(runs_on) or len(adapted.text) < _LEAST_SHARE * len(plain.text)


class EntropyMinimization(Adaptation):
    """Adaptation that makes the model surer of each token of its text.

    It is the entropy term of SUTA (Lin et al., 2022, arXiv 2203.14222), taken where the model
    wrote a token, so that it serves every kind of model. It has the arguments of `Adaptation`.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, retries=[asrdecode.EntropyMinimization()])
        >>> result = recognizer.transcribe("call.wav")
    """

    def loss(self, log_probs: Tensor, tokens: Sequence[Token]) -> Tensor:
        """Give the sum of the predictions' entropies."""
        if likest_family(self._setup) == "wav2vec2":
            log_probs = (log_probs / _LETTER_TEMPERATURE).log_softmax(1)
        return -(log_probs.exp() * log_probs.nan_to_num(neginf=0)).sum()
