"""The languages of a recording's pieces, which change only on good evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from asrdecode.core.result import Result
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.join import Piece

# A piece shows that its language is spoken if it is this sure, with more than a greeting's words.
_SURE, _LEAST_WORDS = 0.9, 6


def strays(pieces: Sequence[Piece]) -> dict[int, Clip]:
    """Give the pieces to decode again by their places, each with the language that it should have.

    Those are the pieces in a language that no piece shows to be spoken. Each takes that of the
    nearest piece which does show one. If none does, the language of most words counts.
    """
    detected = [piece for piece in pieces if piece.result.language_prob and piece.result.text]
    if not detected:
        return {}
    witnesses = [piece for piece in detected if _shows_its_language(piece.result)]
    if not witnesses:
        main = main_language(detected)
        witnesses = [piece for piece in detected if piece.result.language == main]
    spoken = {witness.result.language for witness in witnesses}
    clips = {}
    for place, (clip, result) in enumerate(pieces):
        if result.language_prob and result.text and result.language not in spoken:
            nearest = min(witnesses, key=lambda witness: abs(witness.clip.start - clip.start))
            clips[place] = replace(clip, language=nearest.result.language)
    return clips


def _shows_its_language(result: Result) -> bool:
    return (result.language_prob or 0) >= _SURE and len(result.words) >= _LEAST_WORDS


def superseding(new: Result, old: Result) -> Result:
    """Give a piece's result in its new language, after the attempts in the old one."""
    earlier = (replace(attempt, kept=False) for attempt in old.attempts)
    later = (
        replace(attempt, reason="language") if attempt.reason == "first" else attempt
        for attempt in new.attempts
    )
    return replace(new, attempts=(*earlier, *later))


def main_language(pieces: Sequence[Piece]) -> str | None:
    """Give the language that most of the pieces' words are in."""
    words = Counter[str | None]()
    for _, result in pieces:
        words[result.language] += len(result.words)
    return words.most_common(1)[0][0]
