"""What every model has, whatever its kind."""

import hashlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.errors import InputError
from asrdecode.core.hashing import source_hash, value_hash
from asrdecode.core.heads import Encoded, Head
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.data.audio import audio_seconds, load_audio
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import without_clicks

_SHORTEST = 1600  # samples. Shorter clips are padded with silence, since encoders need a few frames


class CachedEncoder(ABC):
    """An encoder that was trained to see a chunk and the frames before it, and keeps those.

    A cache is a state whose tensors have a row for each stream.
    """

    lookaheads: Sequence[int]
    """Those that it may use, the default first. A chunk has one frame more than its look-ahead."""
    margin: int
    """The samples past a frame's start that `embed` needs for it."""

    @abstractmethod
    def embed(self, waves: Sequence[Tensor]) -> Encoded:
        """Give subsampled features, in which no frame depends on audio more than 2 frames back."""

    @abstractmethod
    def empty_cache(self, lookahead: int) -> Any:
        """Give the cache of one new stream."""

    @abstractmethod
    def step(self, embedded: Encoded, cache: Any, lookahead: int) -> tuple[Tensor, Any]:
        """Give the frames to search, and the next cache. Only a last chunk may be partial."""


class Model(Head, ABC):
    """A speech recogniser's network: an encoder, and one head for a search to read.

    Subclass it together with `CtcHead`, `TransducerHead` or `AttentionHead`. Set `vocabulary` and
    `frame_seconds`, and define `encode`. A model knows nothing of search.

    Examples:
        >>> class SaysYes(asrdecode.Model, asrdecode.CtcHead):
        ...     vocabulary, blank, frame_seconds = asrdecode.Vocabulary((b"", b" yes")), 0, 1.0
        ...
        ...     def encode(self, waves):
        ...         frames = torch.tensor([0.1, 0.9]).log().repeat(len(waves), 1, 1)
        ...         return asrdecode.Encoded(frames, torch.ones(len(waves), dtype=torch.long))
        >>> asrdecode.Recognizer(SaysYes()).transcribe("call.wav").text
        'yes'
    """

    vocabulary: Vocabulary
    """What each token writes."""
    frame_seconds: float
    """The time from one encoded frame to the next."""
    max_seconds: float = 120.0
    """The longest clip that it takes. A longer one is decoded in pieces."""
    sample_rate = 16_000
    """The rate of the samples that `encode` gets. A network that wants another resamples there."""
    device = torch.device("cpu")
    """Where its frames are, and so where the search runs."""
    precision = "float32"
    """The `dtype` that it runs in, for a run's provenance."""
    revision: str | None = None
    """The version of its weights, for a run's provenance."""
    calibrated: Mapping[str, tuple[float, float]] = {}
    """Scorers' default weights for this model, for greedy search and for beam search. For those
    that it lacks, it borrows a like model's, with a warning."""
    greedy_threshold: float = -0.25
    """The mean log-probability below which beam search tends to do better than greedy search."""
    detects_language = False
    """Whether its decoder finds the language when it is told none."""
    reads_audio = True
    """Whether its clips are audio. If not, they are never cut into pieces, and cannot stream."""
    gives_times = True
    """Whether its tokens have times. If not, each word has those of its whole clip or piece."""
    time_bias = 0.0, 0.0
    """The seconds by which its words' starts and ends come late. They are taken off words' times,
    and tokens keep their frames."""
    reads_padding = False
    """Whether its search also reads the frames past a clip's length."""
    writes_timestamps = False
    """Whether it can write timestamps, one for each frame, from the token `first_timestamp` on."""
    first_timestamp: int
    """The token for the time 0, in a model that writes timestamps."""
    has_ctc_head = False
    """Whether it is a hybrid, whose `ctc_log_probs` has its vocabulary and its blank."""
    cached_encoder: CachedEncoder | None = None
    """An encoder that streams with caches. Without one, streams go through a sliding buffer."""

    @abstractmethod
    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        """Encode mono clips, which are on the CPU. No clip's frames may depend on the others."""

    @cached_property
    def name(self) -> str:
        """What runs and reports call it. The default is the name of its class."""
        return f"{type(self).__module__}.{type(self).__qualname__}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def identity(self) -> str:
        """Give a digest that changes whenever the model does, for the cache and for resuming.

        The default covers the weights of the `nn.Module`s among its attributes, the attributes
        that are numbers or texts, and the source files of its own classes and of the modules'.
        """
        digest = hashlib.sha256()
        classes = set(inspect.getmro(type(self)))
        for network in _own_networks(self):
            classes.update(map(type, network.modules()))
            for tensor in network.state_dict().values():
                digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        settings = {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, int | float | str) and name != "name"
        }
        return value_hash([digest.hexdigest(), sorted(map(source_hash, classes)), settings])

    def tokenize(self, text: str) -> list[int]:
        """Give the tokens that the model would write for `text`, from the start of a word.

        Only LMs over tokens, the internal LM and `CanaryBoost` need it.
        """
        raise InputError(f"this needs the model's tokens, and {self!r} does not define tokenize")

    def language_code(self, language: str) -> str | None:
        """Give the model's own name for a language, or raise an `InputError` if it lacks that one.

        A model that is not told the language gives None.
        """
        return None

    def target_code(self, language: str) -> str | None:
        """Give the model's own name for a language to translate into, or raise an `InputError`."""
        raise InputError(f"the row asks for a translation into {language!r}; {self!r} makes none")

    def ctc_log_probs(self, encoded: Encoded) -> Encoded:
        """Give what a hybrid's CTC head makes of the frames that `encode` gave."""
        raise InputError(f"{self!r} has no CTC head")

    def as_draft(self) -> "Model":
        """Give the model that drafts in this one's place for speculative decoding.

        The default is itself. A faster one may be less exact, since a draft changes no transcript.
        """
        return self

    def clip_seconds(self, utterance: Utterance) -> float:
        """Give a clip's length. Override this and `read_clip` for input that is not audio."""
        return audio_seconds(utterance, self.sample_rate)

    def read_clip(self, utterance: Utterance) -> Tensor:
        """Give what `encode` gets for a clip.

        Clicks are cut off, since a model that scales its input to one would lose quiet speech.
        """
        samples = without_clicks(load_audio(utterance, self.sample_rate))
        return long_enough(torch.from_numpy(samples))


class ModelWrapper(Model):
    """A model that is another one, but for what a subclass overrides.

    The encoder cache is one. To change what an attention model predicts, override `decoder`.

    Args:
        model: The model to wrap. It stays at hand as `self.model`.

    Examples:
        >>> class Quieter(asrdecode.ModelWrapper):
        ...     def encode(self, waves):
        ...         return self.model.encode([wave / 10 for wave in waves])
        >>> result = asrdecode.Recognizer(Quieter(model)).transcribe("call.wav")
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        for name in {*vars(Head), *vars(Model)} - {"identity", "as_draft"}:
            if name[0] != "_" and getattr(type(self), name) is getattr(Model, name):
                vars(self)[name] = getattr(model, name)

    def __getattr__(self, name: str) -> Any:
        if name == "model":  # as while it is being copied
            raise AttributeError(name)
        return getattr(self.model, name)

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        """Give the wrapped model's frames."""
        return self.model.encode(waves)

    def identity(self) -> str:
        """Give a digest that covers both the wrapped model and this wrapper."""
        return value_hash([self.model.identity(), super().identity()])


def long_enough(wave: Tensor, samples: int = _SHORTEST) -> Tensor:
    return nn.functional.pad(wave, (0, max(samples - len(wave), 0)))


def pad_clips(clips: Sequence[Tensor], device: torch.device) -> Encoded:
    """Make a batch of the frames of clips that were encoded one at a time."""
    lengths = torch.tensor([len(clip) for clip in clips], device=device)
    return Encoded(pad_sequence(list(clips), batch_first=True).to(device), lengths)


def networks(model: Model) -> list[nn.Module]:
    """List the modules that a model holds, and those of any model that it wraps."""
    wrapped = networks(model.model) if isinstance(model, ModelWrapper) else []
    return wrapped + _own_networks(model)


def weights_of(model: Model) -> set[nn.Parameter]:
    return {weight for network in networks(model) for weight in network.parameters()}


def count_weights(model: Model) -> int:
    """Count a model's weights, with those that are held in 8 bits and so are no parameters."""
    layers = {layer for network in networks(model) for layer in network.modules()}
    rounded = sum(getattr(layer, "rounded_weights", 0) for layer in layers)
    return rounded + sum(weight.numel() for weight in weights_of(model))


def _own_networks(model: Model) -> list[nn.Module]:
    return [part for part in (model, *vars(model).values()) if isinstance(part, nn.Module)]


def check_model(model: Model) -> None:
    """Check a user's model for the mistakes that would give wrong numbers and no error."""
    required = ["vocabulary", "frame_seconds"]
    if model.frame_synchronous:
        required.append("blank")
    for name in required:
        if not hasattr(model, name):
            raise InputError(f"{model!r} must set {name}")
    if model.sample_rate != Model.sample_rate:
        raise InputError(f"{model!r} gets audio at 16 kHz; resample it in encode")
    if any(network.training for network in networks(model)):
        raise InputError(
            f"{model!r} is in training mode, so dropout is on; call eval() on its network"
        )
