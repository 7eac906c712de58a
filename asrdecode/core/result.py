"""What a recogniser gives for a clip, and the attempts that led to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from asrdecode.core import markup
from asrdecode.core.hypothesis import Hypothesis, Word

FLAGS = ("loop", "token_limit", "fallback", "no_speech", "no_text")
RUN_ON_FLAGS = frozenset({"loop", "token_limit"})  # of a text that did not end by itself
Span = tuple[float, float]  # a start and an end, in seconds
# The fields of an attempt that only the attempt loop needs. They hold on to audio and scorers.
LOOP_FIELDS = ("request", "result", "cut", "sources")


def flags_of(hypotheses: Sequence[Hypothesis], *raised: str) -> tuple[str, ...]:
    """Give the flags that were `raised` and those of the hypotheses, in the order of FLAGS."""
    flags = list(raised)
    if any(hypothesis.looped for hypothesis in hypotheses):
        flags.append("loop")
    if any(hypothesis.truncated for hypothesis in hypotheses):
        flags.append("token_limit")
    return tuple(dict.fromkeys([*(flag for flag in FLAGS if flag in flags), *flags]))


@dataclass(frozen=True)
class Attempt:
    """One search of one clip: why it was made, and what came of it.

    A `Retry` policy is shown attempts, and `Result.attempts` lists them all afterwards. There, the
    last four fields are None.

    Args:
        search: The name of the strategy's class in lower case, such as greedy, beam or sample.
        temperature: The temperature of sampling, or 0 for any other search.
        text: The best transcript of this search.
        steps: The steps that the search took to decide on it.
        mean_log_prob: The mean acoustic log-probability of the tokens, without any scorer's gain.
        compression_ratio: The text's size over its size after zlib. Repetition makes it high.
        entropy: The entropy of the last 32 tokens in nats, or None if there are no more than 32.
            Repetition makes it low.
        no_speech_prob: The probability that the clip holds no speech, if the model gives one.
        faults: What a policy found wrong with it. A fallback's are loop, repetitive, unsure,
            token_limit and no_text.
        kept: Whether this attempt became the result, or a part of it.
        drops_earlier: Whether it was kept at so high a temperature that the next window of a long
            recording starts without the earlier text.
        start: Where its audio begins in the recording, in seconds.
        end: Where its audio ends.
        reason: Why it was made: first, speech_bonus, loop, language, hotwords, fallback,
            more_steps, grammar, recut, or what a policy of your own gave.
        parts: The score of the best transcript, by the scorers that this search had.
        limit: The most tokens that it was allowed to write, or None.
        silent: Whether the clip was judged to hold no speech. None is no verdict.
        language: The language that the model was told, or detected.
        language_probs: If it detected that, the probabilities of the likely languages, best first.
        request: The `Request` that it answers.
        result: The `Result` that the clip gets if this attempt is kept.
        cut: The `Cut` where the guard shortened or doubted the best transcript, or None.
        sources: The places in `Result.attempts` of the searches that `result` comes from. A policy
            that merges attempts joins these.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, fallback=asrdecode.Escalate())
        >>> first = recognizer.transcribe("call.wav").attempts[0]
        >>> first.reason, first.search
        ('first', 'greedy')
    """

    search: str
    temperature: float
    text: str
    steps: int
    mean_log_prob: float
    compression_ratio: float
    entropy: float | None
    no_speech_prob: float | None
    faults: tuple[str, ...] = ()
    kept: bool = False
    drops_earlier: bool = False
    start: float = 0.0
    end: float = 0.0
    reason: str = "first"
    parts: Mapping[str, float] = field(default_factory=dict)
    limit: int | None = None
    silent: bool | None = None
    language: str | None = None
    language_probs: Mapping[str, float] = field(default_factory=dict)
    request: Any = field(default=None, repr=False, compare=False)
    result: Any = field(default=None, repr=False, compare=False)
    cut: Any = field(default=None, repr=False, compare=False)
    sources: Any = field(default=None, repr=False, compare=False)

    def lead_over(self, other: "Attempt") -> float:
        """Give how much higher it scores than another attempt on the same audio.

        Only the parts that both searches had count. A bonus that one alone could earn says nothing
        about which text fits the audio better.
        """
        shared = (name for name in self.parts if name in other.parts)
        return sum(self.parts[name] - other.parts[name] for name in shared)


@dataclass(frozen=True)
class Result:
    """What a recogniser gives for one clip: its n-best list, or the reason why it failed.

    Args:
        id: The utterance's id. For a bare file it is the path.
        nbest: The hypotheses, best first. It is empty if the clip failed.
        duration: The clip's length in seconds.
        error: Why the clip failed, or None.
        flags: What was unusual, out of loop, token_limit, fallback, no_speech, no_text (speech
            that gave no text), untimed (a model that gives no word times), outside_grammar,
            not_rescored and, in an alignment, not_said.
        attempts: Every search that was made for it, in order.
        language: The language of the speech, as the model was told it or detected it. Of a long
            recording it is that of most words, and `attempts` has each piece's.
        gaps: The start and the end, in seconds, of each stretch that has a voice and no words. In
            a long recording, any changing sound counts.
        pieces: The start and the end of each piece that it was decoded in, if it was cut.
        slots: With a grammar, the text of each of its rules that was used.
        unconstrained: With a grammar, the text that the search finds without it. That is also the
            `text` of a clip outside the grammar.
        language_prob: The probability that `language` is right, or None if it was not detected.

    Examples:
        >>> good, bad = asrdecode.Recognizer(model).transcribe_all(["call.wav", "absent.wav"])
        >>> good.id, good.error, bad.nbest
        ('call.wav', None, ())
    """

    id: str
    nbest: tuple[Hypothesis, ...] = ()
    duration: float | None = None
    error: str | None = None
    flags: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    language: str | None = None
    gaps: tuple[tuple[float, float], ...] = ()
    pieces: tuple[tuple[float, float], ...] = ()
    slots: Mapping[str, str] | None = None
    unconstrained: str | None = None
    language_prob: float | None = None

    @property
    def text(self) -> str:
        """The text of the best hypothesis. It is empty if the clip failed."""
        return self.nbest[0].text if self.nbest else ""

    @property
    def words(self) -> tuple[Word, ...]:
        """The words of the best hypothesis, with their times."""
        return self.nbest[0].words if self.nbest else ()

    def _repr_html_(self) -> str:
        notes = "; ".join(filter(None, [self.id, self.error, *self.flags]))
        hypotheses = (hypothesis._repr_html_() for hypothesis in self.nbest)
        return markup.block(markup.paragraph(notes), *hypotheses)
