"""The settings of a search, and which algorithm serves them for each kind of model.

Types of strategy are told apart here and nowhere else.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from asrdecode.core.errors import InputError, check_choice, check_flag, check_integer, check_number
from asrdecode.core.heads import Encoded, Head, require_kind
from asrdecode.core.scores import NEG_INF
from asrdecode.scorers.base import Setup
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.search.autoregressive import AttentionBeam, AttentionGreedy, AttentionSampling
from asrdecode.search.base import Search
from asrdecode.search.beam import BeamSearch
from asrdecode.search.ctc import CtcBeam, CtcGreedy
from asrdecode.search.sampling import CtcSampling, TransducerSampling
from asrdecode.search.transducer import TransducerBeam, TransducerGreedy

MAX_BEAM = 1024
_TWINS = 4  # the slots that it takes to hold one text, with its other spellings and alignments
# The settings that the built-in searches read for only one kind of model.
READ_BY_KIND = {
    "max_symbols": "transducer",
    "merge": "transducer",
    "speech_bonus": "transducer",
    "skip_above": "ctc",
    "max_tokens": "attention",
    "patience": "attention",
    "length_penalty": "attention",
}


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """The settings of a search, and the way from them to the algorithm.

    A subclass is a frozen dataclass whose fields are its settings. It names a `Search` for each
    kind of model that it serves in `searches`, and any other kind is refused.

    Args:
        max_symbols: For transducers, the most tokens on one frame.
        max_tokens: For attention models, the most tokens in a transcript. None is as many as the
            model has room for.
        blank_penalty: For CTC models and transducers, what is taken off blank's logit. Above 0 it
            works against deletions.

    Examples:
        >>> class CtcOnly(asrdecode.Strategy):
        ...     searches = {"ctc": asrdecode.Greedy.searches["ctc"]}
        >>> try:
        ...     asrdecode.Recognizer(whisper, CtcOnly())
        ... except asrdecode.InputError as error:
        ...     print(str(error).partition(",")[0])
        the search CtcOnly works with ctc models
    """

    searches: ClassVar[Mapping[str, type[Search]]] = {}
    """The algorithm for each of "ctc", "transducer" and "attention" that it serves."""
    max_symbols: int = 10
    max_tokens: int | None = None
    blank_penalty: float = 0.0

    # What a strategy without these settings counts as.
    beam_size, nbest, temperature, speech_bonus = 1, 1, 0.0, 0.0

    def __post_init__(self) -> None:
        check_number("search.blank_penalty", self.blank_penalty, -1000, 1000)
        check_integer("search.max_symbols", self.max_symbols)
        check_integer("search.max_tokens", self.max_tokens, or_none=True)

    @property
    def width(self) -> int:
        """How many hypotheses the search holds for each utterance."""
        return self.beam_size

    def prepare(self, setup: Setup) -> "Strategy":
        """Give the strategy that serves `setup`. It is called for each batch, so it must be quick
        after its first call."""
        return self

    def build(self, head: Any, encoded: Encoded, scorers: ScorerSet) -> Search:
        """Give the search for one batch, or raise an `InputError` if there is none for `head`."""
        require_kind(f"the search {type(self).__name__}", self.searches, head)
        search = self.searches[head.kind]
        if issubclass(search, BeamSearch) and not isinstance(self, Beam):
            raise InputError(f"{type(self).__name__} runs a BeamSearch, so it must subclass Beam")
        return search(head, encoded, scorers, self)

    def check(self, model: Head | type[Head], streams: bool = False) -> None:
        """Refuse a model that it cannot serve, offline or in a stream. This needs no weights."""
        if type(self).build is Strategy.build:
            require_kind(f"the search {type(self).__name__}", self.searches, model)
        if self.blank_penalty:
            require_kind("search.blank_penalty", ("ctc", "transducer"), model)
        for name in _idle_settings(self, model):
            require_kind(f"search.{name}", [READ_BY_KIND[name]], model)
        if streams and self.nbest > 1:
            raise InputError("a stream hands out one transcript; use search.nbest=1")

    def rank(self, head: Head, score: Tensor, length: Tensor) -> Tensor:
        """Give what finished hypotheses with these scores and numbers of tokens are sorted by."""
        return score

    def whole_beam(self) -> "Strategy":
        """Give the same strategy with every hypothesis in its n-best list, for a second pass."""
        if "nbest" not in self.__dataclass_fields__:
            return self
        return replace(self, nbest=self.width)  # type: ignore[call-arg]

    def escalated(self) -> "Strategy":
        """Give the strategy that a fallback turns to where greedy search fails."""
        return self


@dataclass(frozen=True, kw_only=True)
class Greedy(Strategy):
    """Greedy search, which takes the best token at each step. It has the arguments of `Strategy`.

    A transducer is decoded by label looping (Bataev et al., 2024). For CTC models and transducers,
    acoustic scores alone decide between blank and a token, and scorers have a say in which token.

    Examples:
        >>> result = asrdecode.Recognizer(model, asrdecode.Greedy()).transcribe("call.wav")
        >>> len(result.nbest)
        1
    """

    searches = {"ctc": CtcGreedy, "transducer": TransducerGreedy, "attention": AttentionGreedy}

    def escalated(self) -> Strategy:
        """Give the default beam with the same limits. A subclass gives itself."""
        return Beam(**limits_of(self)) if type(self) is Greedy else self


@dataclass(frozen=True, kw_only=True)
class _Ranked(Strategy):
    """A strategy that ends with several hypotheses, and ranks them."""

    nbest: int = 1
    length_penalty: float | None = None

    def _check_ranking(self, width_name: str, width: int) -> None:
        """Refuse a bad width, `nbest` or `length_penalty`."""
        check_integer(width_name, width, 1, MAX_BEAM)
        check_integer("search.nbest", self.nbest)
        if self.nbest > width:
            raise InputError(f"search.nbest ({self.nbest}) cannot exceed {width_name} ({width})")
        check_number("search.length_penalty", self.length_penalty, 0, or_none=True)

    def rank(self, head: Head, score: Tensor, length: Tensor) -> Tensor:
        """Give what finished hypotheses are sorted by, with the length penalty.

        Only an attention model's score is divided by its length, and not if gains have made it
        positive: dividing would then favour short texts.
        """
        if head.frame_synchronous:
            return score
        penalty = self.length_penalty
        divisor = length.clamp(min=1) if penalty is None else ((5 + length) / 6) ** penalty
        return torch.where(score > 0, score, score / divisor)


@dataclass(frozen=True, kw_only=True)
class Beam(_Ranked):
    """Beam search, by the algorithm that suits the kind of model.

    A CTC model gets prefix search (Hannun et al., 2014). A transducer gets the modified beam search
    of k2 (after Graves, 2012), with a TDT's durations (Xu et al., 2023). An attention model gets
    label-synchronous search. It also has the arguments of `Strategy`.

    Args:
        beam_size: How many hypotheses are kept.
        nbest: The most hypotheses to return. They differ in more than case and punctuation.
        length_penalty: For attention models, hypotheses are ranked by
            `score / ((5 + length) / 6) ** length_penalty`, or with None by `score / length`.
        merge: For transducers, how paths to the same text and frame combine: logsumexp, max or
            none.
        patience: For attention models, the search stops once `beam_size * patience` hypotheses have
            ended. With None, it stops once no live hypothesis outranks the `nbest` best that have.
        diversity_margin: How far behind the best a hypothesis may be and still be kept for its
            scorer's key. At 0, pruning is by score alone.
        skip_above: For offline CTC search, a frame is passed over if it gives more than this
            probability to blank, or to the same label as the frame before. It saves steps, and can
            change the output.
        speech_bonus: For transducers, what a text earns for each second of voice that its tokens
            keep up with. Offline, only a clip whose best text leaves out some voice is searched
            with it.
        compiled: Whether the steps run as compiled code, which gives the same results faster.
            With None they do wherever that can serve: on a CPU, for a CTC model or an offline
            transducer, with the built-in hotword graph, n-gram LMs, length bonus and guard.

    Examples:
        >>> search = asrdecode.Beam(beam_size=8, nbest=3)
        >>> result = asrdecode.Recognizer(model, search).transcribe("call.wav")
        >>> ranked = [(hypothesis.score, hypothesis.text) for hypothesis in result.nbest]
    """

    searches = {"ctc": CtcBeam, "transducer": TransducerBeam, "attention": AttentionBeam}
    beam_size: int = 4
    merge: str = "logsumexp"
    patience: float | None = None
    diversity_margin: float = 8.0
    skip_above: float | None = None
    speech_bonus: float = 10.0
    compiled: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ranking("search.beam_size", self.beam_size)
        check_choice("search.merge", self.merge, ("max", "logsumexp", "none"))
        check_number("search.diversity_margin", self.diversity_margin, 0, 1000)
        check_number("search.speech_bonus", self.speech_bonus, 0, 1000)
        check_flag("search.compiled", False if self.compiled is None else self.compiled)
        check_number("search.skip_above", self.skip_above, 0.5, 1, or_none=True)
        check_number("search.patience", self.patience, 1 / self.beam_size, 16, or_none=True)

    def prune(self, scores: Tensor, parents: Tensor, tokens: Tensor) -> Tensor:
        """Override this for another pruning rule. It then serves all three kinds of model.

        The arguments are `[batch, candidates]`: each candidate's whole score, the slot that it
        goes on from, and the token that it writes, or -1 for none. The result is a priority for
        each. The `beam_size` highest survive with their own scores, and `-inf` drops a candidate.
        """
        return scores

    @property
    def has_own_pruning(self) -> bool:
        """Whether `prune` is overridden. If not, a search can spare itself some candidates."""
        return type(self).prune is not Beam.prune

    def check(self, model: Head | type[Head], streams: bool = False) -> None:
        """Refuse what `Strategy.check` does, and `skip_above` in a stream."""
        super().check(model, streams)
        if streams and self.skip_above is not None and model.kind == "ctc":
            raise InputError("a stream must read every frame; use search.skip_above=null")


@dataclass(frozen=True, kw_only=True)
class Sample(_Ranked):
    """Ancestral sampling, which draws transcripts from any kind of model.

    They are ranked as `Beam` ranks its own, and `nbest` and `length_penalty` mean the same. It also
    has the arguments of `Strategy`.

    Args:
        temperature: What the log-probabilities are divided by. At 0 it is greedy search.
        best_of: How many transcripts are drawn. Equal ones are merged, and keep their `count`.
        seed: With an utterance's id, it fixes the draws.
        top_k: Only so many of the likeliest tokens can be drawn.
        top_p: Only the fewest tokens that hold this much of the probability can be drawn (Holtzman
            et al., 2020).
        epsilon: No token that is less likely than this can be drawn, unless it is the likeliest
            (Hewitt et al., 2022).

    Examples:
        >>> search = asrdecode.Sample(temperature=0.7, best_of=4, nbest=4)
        >>> result = asrdecode.Recognizer(whisper, search).transcribe("call.wav")
        >>> sum(hypothesis.count for hypothesis in result.nbest)
        4
    """

    searches = {
        "ctc": CtcSampling,
        "transducer": TransducerSampling,
        "attention": AttentionSampling,
    }
    temperature: float = 0.5
    best_of: int = 5
    seed: int = 0
    top_k: int | None = None
    top_p: float | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ranking("search.best_of", self.best_of)
        check_number("search.temperature", self.temperature, 0)
        check_integer("seed", self.seed, 0)
        check_integer("search.top_k", self.top_k, or_none=True)
        check_number("search.top_p", self.top_p, 0, 1, or_none=True)
        check_number("search.epsilon", self.epsilon, 0, 1, or_none=True)

    def check(self, model: Head | type[Head], streams: bool = False) -> None:
        """Refuse what `Strategy.check` does, and a stream."""
        super().check(model, streams)
        if streams:
            raise InputError("a stream does not sample; use search=beam or search=greedy")

    @property
    def width(self) -> int:
        """How many transcripts are drawn for each utterance, which at temperature 0 is one."""
        return self.best_of if self.temperature else 1

    def filter_logits(self, logits: Tensor) -> Tensor:
        """Set the tokens that must not be drawn to `-inf`. Override this for another rule.

        `logits`, `[rows, vocab]`, have the scorers' gains in them and are divided by the
        temperature. They are not normalised.
        """
        if self.top_k:
            least = logits.topk(min(self.top_k, logits.shape[1])).values[:, -1:]
            logits = logits.masked_fill(logits < least, NEG_INF)
        if self.top_p is not None:
            ordered = logits.sort(1, descending=True).values
            last = (ordered.softmax(1).cumsum(1)[:, :-1] < self.top_p).sum(1, keepdim=True)
            logits = logits.masked_fill(logits < ordered.gather(1, last), NEG_INF)
        if self.epsilon:
            least = logits.logsumexp(1, keepdim=True) + math.log(self.epsilon)
            logits = logits.masked_fill(logits < least.minimum(logits.amax(1, True)), NEG_INF)
        return logits

    def escalated(self) -> Strategy:
        """Raise an `InputError`, since a fallback sets its own temperatures."""
        raise InputError("a fallback sets its own temperatures; use search=beam or search=greedy")


def limits_of(strategy: Strategy) -> dict[str, Any]:
    """Give the settings that every strategy has, by name."""
    return {field.name: getattr(strategy, field.name) for field in fields(Strategy)}


def is_read(name: str, model: Head | type[Head]) -> bool:
    """Say whether the built-in searches read this setting of `READ_BY_KIND` for a model."""
    return READ_BY_KIND[name] == model.kind


def without_idle_settings(strategy: Strategy, model: Head | type[Head]) -> Strategy:
    """Give the strategy with defaults for what only another kind of model reads, for a sweep."""
    defaults = {name: getattr(type(strategy), name) for name in _idle_settings(strategy, model)}
    return replace(strategy, **defaults) if defaults else strategy


def _idle_settings(strategy: Strategy, model: Head | type[Head]) -> list[str]:
    """List the settings that are on, are not the default, and do nothing for this model.

    A subclass may read anything. The limits are left out, so that one can cap a set of models.
    """
    if type(strategy) not in (Beam, Sample):
        return []
    return [
        name
        for name, value in vars(strategy).items()
        if name in READ_BY_KIND.keys() - limits_of(strategy) and not is_read(name, model)
        if value and value != getattr(type(strategy), name)
    ]


def for_constraints(strategy: Strategy, width: int) -> Strategy:
    """Give a strategy of this width for a search under a grammar or another constraint.

    It ranks by the plain score, since a score per token would reward going round a loop.
    """
    if isinstance(strategy, Beam):
        return replace(strategy, beam_size=width, length_penalty=0)
    if width == 1:
        return strategy
    return Beam(beam_size=width, length_penalty=0, **limits_of(strategy))


def for_a_longer_list(strategy: Strategy, wanted: int) -> Strategy | None:
    """Give a beam that is wide enough to end with so many different texts, if this is a beam."""
    if not isinstance(strategy, Beam):
        return None
    width = min(_TWINS * wanted, MAX_BEAM)
    return replace(strategy, beam_size=width, nbest=width) if width > strategy.nbest else None


def at_least_as_wide(strategy: Strategy, beam_size: int) -> Strategy:
    """Give greedy search or a beam as a beam of at least this size. Any other stays as it is."""
    beam = strategy.escalated() if isinstance(strategy, Greedy) else strategy
    if not isinstance(beam, Beam):
        return strategy
    return replace(beam, beam_size=max(beam.beam_size, beam_size))


def has_speech_bonus(strategy: Strategy, head: Head) -> bool:
    """Whether this search may add the speech bonus, which is for a transducer's beam.

    Only a beam weighs writing against skipping, and a CTC beam gains nothing by the bonus.
    """
    return bool(strategy.speech_bonus) and strategy.beam_size > 1 and head.kind == "transducer"
