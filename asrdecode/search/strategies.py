"""The settings of a search. The model's kind picks the algorithm."""

from dataclasses import dataclass

from asrdecode.core.errors import InputError, check_choice, check_integer, check_number

MAX_BEAM = 1024


@dataclass(frozen=True, kw_only=True)
class Strategy:
    max_symbols: int = 10
    """Transducers: the most tokens on one frame."""
    max_tokens: int | None = None
    """Attention: the most tokens in a transcript. None is as many as the model has room for."""
    blank_penalty: float = 0.0
    """CTC and transducers: taken off blank's logit. Above 0 it works against deletions."""

    def __post_init__(self) -> None:
        check_number("search.blank_penalty", self.blank_penalty, -1000, 1000)
        check_integer("search.max_symbols", self.max_symbols)
        if self.max_tokens is not None:
            check_integer("search.max_tokens", self.max_tokens)


@dataclass(frozen=True, kw_only=True)
class Greedy(Strategy):
    """Take the best token at each step."""


@dataclass(frozen=True, kw_only=True)
class _Ranked(Strategy):
    nbest: int = 1
    """The most hypotheses to return."""
    length_penalty: float | None = None
    """Attention: rank by score / ((5 + length) / 6) ** length_penalty; None is score / length."""

    def _check_ranking(self, width_name: str, width: int) -> None:
        check_integer(width_name, width, 1, MAX_BEAM)
        check_integer("search.nbest", self.nbest)
        if self.nbest > width:
            raise InputError(f"search.nbest ({self.nbest}) cannot exceed {width_name} ({width})")
        if self.length_penalty is not None:
            check_number("search.length_penalty", self.length_penalty, 0)


@dataclass(frozen=True, kw_only=True)
class Beam(_Ranked):
    """CTC prefix search, transducer modified beam search, or attention beam search."""

    beam_size: int = 4
    merge: str = "max"
    """Transducers: how paths to the same text and frame combine: max, logsumexp or none."""
    patience: float | None = None
    """Attention: stop once beam_size * patience hypotheses have ended. With None, stop once no
    live hypothesis outranks the `nbest` best that have ended."""
    diversity_margin: float = 12.0
    """How far behind the best a hypothesis may be and still be kept for its scorer key.
    At 0 pruning is by score alone."""
    skip_above: float | None = None
    """CTC, offline: pass over a frame that gives blank more than this probability, or gives it
    to the same label as the frame before. It saves steps, and can change the output."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ranking("search.beam_size", self.beam_size)
        check_choice("search.merge", self.merge, ("max", "logsumexp", "none"))
        check_number("search.diversity_margin", self.diversity_margin, 0, 1000)
        if self.skip_above is not None:
            check_number("search.skip_above", self.skip_above, 0.5, 1)
        if self.patience is not None:
            check_number("search.patience", self.patience, 1 / self.beam_size, 16)


@dataclass(frozen=True, kw_only=True)
class Sample(_Ranked):
    """Draw `best_of` transcripts from an attention model and rank them."""

    temperature: float = 0.5
    best_of: int = 5
    seed: int = 0
    """With the utterance's id, fixes the draws."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ranking("search.best_of", self.best_of)
        check_number("search.temperature", self.temperature, 0)
        check_integer("seed", self.seed, 0)
