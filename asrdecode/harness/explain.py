"""Why a search did not write what was wanted."""

from dataclasses import replace

import torch

from asrdecode.core.errors import InputError, check_number
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch, encode_batches, raise_error
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.forcing import bare_requests, check_forceable, force
from asrdecode.decoding.join import Piece, later, shifted
from asrdecode.decoding.longform.recordings import decode_recordings
from asrdecode.decoding.longform.segments import VadSegments
from asrdecode.decoding.results import BARRED, attempt_of
from asrdecode.decoding.retries.speech import SkippedSpeech
from asrdecode.harness.explanation import Explanation, Remedy
from asrdecode.harness.wanted import Goal
from asrdecode.recognizer import Audio, Recognizer, as_utterance
from asrdecode.scorers.constraints import TranscriptConstraint
from asrdecode.scorers.hotwords.lists import MAX_WEIGHT
from asrdecode.scorers.speech import SPEECH
from asrdecode.search.backtrace import NO_TOKEN, Trellis

# Multiples of a scorer's weight to search again with, nearest first.
_FACTORS = (1.25, 0.8, 1.5, 0.6, 2, 0.4, 2.5, 0.2, 3, 0, 4, 6)


def explain(
    recognizer: Recognizer,
    audio: Audio,
    *,
    phrase: str | None = None,
    reference: str | None = None,
    offset: float | None = None,
) -> Explanation:
    """Find out why a search did not write a phrase or a reference, and which weight would.

    It looks at the search alone, without the guard, the fallback or any pass, and lists the
    attempts that `transcribe` makes with them. With neither `phrase` nor `reference`, the reference
    is the utterance's own text. Of a long recording it examines one piece, cut as `transcribe`
    cuts it.

    Args:
        recognizer: The recogniser whose search is examined.
        audio: A file, mono samples at 16 kHz or an `Utterance`.
        phrase: Words that the output should hold. They are put where they fit best.
        reference: The whole text that the output should be.
        offset: A time in a long recording, in seconds, whose piece is examined. Without it, that is
            the piece with the phrase's nearest miss, or the first that differs from the reference.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model)
        >>> asrdecode.explain(recognizer, "call.wav", reference="ask ann").wanted.text.lower()
        'ask ann'
    """
    utterance = as_utterance(audio)
    if phrase is None and reference is None:
        reference = utterance.text
    check_forceable(recognizer.model, "explain")
    check_number("offset", offset, 0, or_none=True)
    goal = Goal(phrase, reference, recognizer.model.vocabulary)
    [clip] = recognizer.pipeline.inspect([utterance])
    if clip.error:
        raise InputError(clip.error)
    if offset is not None and offset > clip.seconds:
        raise InputError(f"offset={offset:g} is past the clip's end at {clip.seconds:.2f} s")
    if not recognizer.is_long(clip.seconds):
        return _explain(recognizer, clip, goal)

    if not isinstance(recognizer.long_audio, VadSegments):
        raise InputError("explain forces words without timestamps; use long_audio=vad")
    if not (pieces := _pieces(recognizer, clip, None if goal.whole else offset)):
        raise InputError(
            "the recording has no speech, so no search ran; try long_audio.threshold=0"
        )
    (clip, _), goal = goal.in_recording(pieces, offset)
    explanation = _explain(recognizer, clip, goal)
    return replace(
        explanation,
        output=later(explanation.output, clip.start),
        wanted=later(explanation.wanted, clip.start),
        piece=shifted((0, clip.seconds), clip.start),
    )


def _pieces(recognizer: Recognizer, recording: Clip, around: float | None) -> list[Piece]:
    """Give the pieces that `transcribe` decodes a recording in, each with its result.

    With a time to look `around`, the pieces that have no bearing on it get empty results.
    """

    def decode(clips: list[Clip]) -> dict[int, Result]:
        results = {clip.index: Result(clip.utterance.id) for clip in clips}
        if around is not None and len(clips) > 1:  # a piece alone may be there for the language
            clips = [clip for clip in clips if 0 <= around - clip.start < clip.seconds] or clips
        for batch in recognizer.pipeline.decode_pieces(clips):
            results |= batch.results
        return results

    [(_, pieces)] = decode_recordings([recording], recognizer.long_audio, recognizer.model, decode)
    if isinstance(pieces, Result):
        raise InputError(pieces.error)
    parts = []
    for clip, result in pieces:
        if not result.pieces:
            parts.append(Piece(clip, result))
        for start, end in result.pieces:  # it was cut again
            part = replace(clip.between(start, end), cut_costs=None)
            parts.append(Piece(part, *decode([part]).values()))
    return sorted(parts, key=lambda piece: piece.clip.start)


def _explain(recognizer: Recognizer, clip: Clip, goal: Goal) -> Explanation:
    [batch] = encode_batches(recognizer.model, [clip], 1, clip.seconds, raise_error)
    [result] = recognizer.decode(batch)
    batch = replace(batch, clips=[replace(clip, language=result.language)])  # the one that won
    output, trellis = _search(recognizer, batch)
    if output is None:
        raise InputError(BARRED)
    if goal.met_by(output):
        return Explanation(output, output, True, None, {}, attempts=result.attempts)

    texts = goal.candidates(output)
    rows, speech_bonus = batch.select([0] * len(texts)), SPEECH in output.parts
    forced = force(recognizer.pipeline, rows, texts, speech_bonus=speech_bonus, any_will_do=True)
    wanted = max(filter(None, forced), key=lambda path: path.score, default=None)
    if wanted is None:
        raise InputError(
            f"the model cannot write {goal.text!r} for this clip: it lacks one of the characters, "
            "or the clip is too short for so much text"
        )
    text = TranscriptConstraint(
        [goal.as_written(wanted)], recognizer.pipeline.searcher.prepared().setup
    )
    reached, ended = _follow(text, trellis)
    lost_at = None if ended else _tokens_within(text, wanted, reached)
    word_end = text.spelled.find(b" ", reached + 1)

    def remedy(name: str, weight: float) -> Remedy:
        keeps = weight if ended else None
        for other in _other_weights(output, wanted, name, weight):
            best, again = _search(recognizer.with_scorer(name, weight=other), batch)
            wins = best is not None and goal.met_by(best)
            further, finished = _follow(text, again)
            if keeps is None and (wins or finished or 0 <= word_end <= further):
                keeps = other
            if wins:
                return Remedy(weight, keeps, other)
        return Remedy(weight, keeps, None)

    weights = {name: scorer.weight for name, scorer in recognizer.scorers.items() if scorer.weight}
    remedies = {name: remedy(name, weight) for name, weight in weights.items()}
    return Explanation(output, wanted, False, lost_at, remedies, attempts=result.attempts)


def _other_weights(output: Hypothesis, wanted: Hypothesis, name: str, weight: float) -> list[float]:
    """List weights to try: the usual multiples, then those from which the wanted path would win."""
    lead = wanted.parts[name] - output.parts[name]
    even = 1 + (output.score - wanted.score) / lead if lead > 0 else 0
    far = [even * more for more in (1.05, 1.5, 2) if even * more > max(_FACTORS)]
    weights = (weight * factor for factor in (*_FACTORS, *far))
    return [float(f"{other:.3g}") for other in weights if other <= MAX_WEIGHT]


@torch.inference_mode()
def _search(recognizer: Recognizer, batch: EncodedBatch) -> tuple[Hypothesis | None, Trellis]:
    """Search without a guard, a fallback or a pass, which would hide where a path was lost."""
    pipeline, model = recognizer.pipeline, recognizer.model
    [request] = bare_requests(pipeline, batch)
    [output] = pipeline.searcher.run(batch.encoded, [request])
    if output.hypotheses and (retry := SkippedSpeech(model).propose([attempt_of(output, model)])):
        [output] = pipeline.searcher.run(batch.encoded, [retry])
    hypotheses = pipeline.rescoring.ranked(output.hypotheses, request.search, model)
    return next(iter(hypotheses), None), output.trellis


def _follow(text: TranscriptConstraint, trellis: Trellis) -> tuple[int, bool]:
    """Give the furthest position in the text that the beam held, and whether it ended with all."""
    parents, tokens = (field.to(text.first.device) for field in trellis.pointers[:2])
    position, reached = text.first.expand(parents.shape[1]), int(text.first)
    for parent, token in zip(parents, tokens, strict=True):
        position = position[parent]
        position = torch.where(token == NO_TOKEN, position, text.advance(position, token))
        reached = max(reached, int(position.max()))
    ended = position[trellis.best_slots(len(position))]
    return reached, bool(text.final[ended].isfinite().any())


def _tokens_within(text: TranscriptConstraint, wanted: Hypothesis, reached: int) -> int:
    """Count the wanted tokens that end no later than a position in the text."""
    position = text.first
    for count, token in enumerate(wanted.tokens):
        position = text.advance(position, torch.full_like(position, token.id))
        if position > reached:
            return count
    return len(wanted.tokens)
