"""From a finished search to each clip's hypotheses, and from those to its attempt and result."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Attempt, Result, flags_of
from asrdecode.decoding.confidence.alternatives import Rivals
from asrdecode.decoding.detokenize import Detokenizer
from asrdecode.decoding.gaps import find_gaps
from asrdecode.decoding.request import Request
from asrdecode.guards.base import Cut, Guard
from asrdecode.models.base import Model
from asrdecode.search.backtrace import TokenHypothesis, Trellis
from asrdecode.search.base import Search

BARRED = "the scorers barred every transcript"
_ENTROPY_TOKENS = 32
_LIKELY_LANGUAGE = 0.02  # the least probability that is worth an attempt


class SearchOutput(NamedTuple):
    """What one search found for one request."""

    request: Request
    trellis: Trellis
    hypotheses: tuple[Hypothesis, ...]  # best first
    tokens: list[int]  # of the best, with a last segment that its window leaves to the next
    mean_log_prob: float  # of the best, before any cut
    cut: Cut | None
    language: str | None
    language_probs: Mapping[str, float]  # of the likely ones, if the model detected it
    no_speech_prob: float | None


def read_outputs(
    search: Search,
    trellises: Sequence[Trellis],
    requests: Sequence[Request],
    guard: Guard[Any] | None,
    detokenizer_for: Callable[[Request, str | None], Detokenizer],
) -> list[SearchOutput]:
    """Unroll each request's best paths, cut their loops, time them and write them as text.

    `detokenizer_for` is also told the language that the model has detected.
    """
    strategy, names, outputs = search.strategy, search.scorers.names, []
    decoder = None if search.head.frame_synchronous else search.head
    no_speech_probs = decoder.no_speech_probs() if decoder and not requests[0].final else None
    for row, request in enumerate(requests):
        trellis, seconds = trellises[row], request.clip.seconds
        # Equal samples are merged first, so all of them are needed.
        slots = trellis.best_slots(None if strategy.temperature else strategy.nbest)
        paths = _merged(map(trellis.hypothesis, slots))[: strategy.nbest]
        mean_log_prob = _mean_log_prob(paths[0], ends_by_token=bool(decoder)) if paths else 0.0
        cut = None
        if guard and paths:
            shortened = [_guarded(guard, path, search, seconds) for path in paths]
            cut = shortened[0][1] or _doubt(guard, paths[0], search)
            paths = _merged(path for path, _ in shortened)
        tokens = paths[0].tokens if paths else []
        if decoder:
            paths = [path.cut(decoder.settled(path.tokens)) for path in paths]
            paths = [path.timed(decoder.align(row, path.tokens)) for path in paths]
        language = decoder.languages[row] if decoder and decoder.languages else None
        detokenize = detokenizer_for(request, language)
        pieces = search.scorers.batch.vocabulary.pieces
        rivals = Rivals(trellis, slots[0], pieces) if paths and strategy.beam_size > 1 else None
        hypotheses = tuple(
            detokenize(path, names, seconds, rivals=rivals if path is paths[0] else None)
            for path in paths
        )
        probs = decoder.language_probs[row] if decoder and decoder.language_probs else {}
        likely = {
            name: prob
            for name, prob in probs.items()
            if prob >= _LIKELY_LANGUAGE or name == language
        }
        outputs.append(
            SearchOutput(
                request,
                trellis,
                hypotheses,
                tokens,
                mean_log_prob,
                cut,
                language or request.prompt.language,
                likely,
                no_speech_probs[row] if no_speech_probs else None,
            )
        )
    return outputs


def _merged(paths: Iterable[TokenHypothesis]) -> list[TokenHypothesis]:
    """Keep the first of the paths with equal tokens, which then counts for all."""
    distinct: dict[tuple[int, ...], TokenHypothesis] = {}
    for path in paths:
        first = distinct.get(tokens := tuple(path.tokens))
        distinct[tokens] = replace(first, count=first.count + path.count) if first else path
    return list(distinct.values())


def _mean_log_prob(path: TokenHypothesis, ends_by_token: bool) -> float:
    if ends_by_token:
        return path.acoustic / (len(path.emissions) + 1)
    return fmean([emission.log_prob for emission in path.emissions] or [0])


def _guarded(
    guard: Guard[Any], path: TokenHypothesis, search: Search, seconds: float
) -> tuple[TokenHypothesis, Cut | None]:
    """Give a stopped path without the tokens that the guard takes back, and where it was cut."""
    if not (path.stopped or path.truncated):
        return path, None
    places = _text_places(path, search)
    tokens = [path.emissions[place].token for place in places]
    log_probs = [path.emissions[place].log_prob for place in places]
    count = max(guard.keep(tokens, log_probs, seconds), 0)
    if count >= len(tokens):
        return path, None
    shortened = replace(path.cut(places[count]), stopped=True, truncated=False)
    return shortened, _cut_at(count, path, search)


def _doubt(guard: Guard[Any], path: TokenHypothesis, search: Search) -> Cut | None:
    """Give the place from which the guard doubts a path that ended by itself."""
    if path.stopped or path.truncated:
        return None
    tokens = [path.emissions[place].token for place in _text_places(path, search)]
    count = max(guard.trust(tokens), 0)
    return _cut_at(count, path, search) if count < len(tokens) else None


def _cut_at(count: int, path: TokenHypothesis, search: Search) -> Cut:
    emissions = [path.emissions[place] for place in _text_places(path, search)]
    tokens = [emission.token for emission in emissions]
    rewarded_by = frozenset(
        name
        for part, name in enumerate(search.scorers.names)
        if sum(emission.gains[part] for emission in emissions[count:]) > 0
    )
    return Cut(tokens[:count], tokens[count:], rewarded_by)


def _text_places(path: TokenHypothesis, search: Search) -> list[int]:
    """Give the places of a path's tokens that are text, since a guard sees no timestamps."""
    first_control = search.head.first_control or math.inf
    return [place for place, token in enumerate(path.tokens) if token < first_control]


def attempt_of(output: SearchOutput, model: Model) -> Attempt:
    """Measure what a search found, and give it the result that the clip would get."""
    request, vocabulary = output.request, model.vocabulary
    if not output.hypotheses:
        barred = Result(request.clip.utterance.id, (), request.clip.seconds, BARRED)
        return replace(failed_attempt(request, barred), steps=output.trellis.steps)
    # The recogniser's scorers have a part in every hypothesis, even where a retry left them out.
    parts = output.hypotheses[0].parts
    searched = ("acoustic", "(guard)", *request.scorers)
    written = b"".join(vocabulary.pieces[token] for token in output.tokens)
    return _attempt(
        request,
        _result_of(output, model.gives_times),
        text=vocabulary.decode(output.tokens),
        steps=output.trellis.steps,
        mean_log_prob=output.mean_log_prob,
        compression_ratio=compression_ratio(written),
        entropy=tail_entropy(output.tokens),
        no_speech_prob=output.no_speech_prob,
        parts={name: score for name, score in parts.items() if name in searched},
        language=output.language,
        language_probs=output.language_probs,
        cut=output.cut,
    )


def failed_attempt(request: Request, failure: Result) -> Attempt:
    nothing = {"entropy": None, "no_speech_prob": None, "compression_ratio": 0.0}
    return _attempt(request, failure, text="", steps=0, mean_log_prob=0.0, **nothing)


def _attempt(request: Request, result: Result, **measures: Any) -> Attempt:
    return Attempt(
        search=type(request.search).__name__.lower(),
        temperature=request.search.temperature,
        start=round(request.clip.start, 3),
        end=round(request.clip.start + (request.clip.stands_for or request.clip.seconds), 3),
        reason=request.reason,
        limit=request.limit,
        request=request,
        result=result,
        **measures,
    )


def _result_of(output: SearchOutput, timed: bool) -> Result:
    """Give the result with a search's hypotheses, and the flags and gaps that they call for."""
    clip, hypotheses = output.request.clip, output.hypotheses
    best, flags = hypotheses[0], []
    if not best.text:
        flags.append("no_text" if clip.has_voice else "no_speech")
    elif not timed:
        flags.append("untimed")
    gaps = () if "no_speech" in flags or "untimed" in flags else find_gaps(clip, best.words)
    if gaps:
        flags.append("no_text")
    return Result(
        clip.utterance.id,
        hypotheses,
        clip.seconds,
        flags=flags_of([best], *flags),
        language=output.language,
        gaps=gaps,
        language_prob=output.language_probs.get(output.language or ""),
    )


def compression_ratio(text: bytes) -> float:
    encoded = text.decode(errors="replace").strip().encode()
    return len(encoded) / len(zlib.compress(encoded))


def tail_entropy(tokens: Sequence[int]) -> float | None:
    if len(tokens) <= _ENTROPY_TOKENS:
        return None
    shares = [count / _ENTROPY_TOKENS for count in Counter(tokens[-_ENTROPY_TOKENS:]).values()]
    return sum(share * math.log(1 / share) for share in shares)
