"""The best way for a recogniser to write given words, in any case, punctuation and tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.decoding.searcher import DecodeRequest, Searcher
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.constraints import FewGaps, TranscriptConstraint
from asrdecode.search.strategies import Beam

_BEAMS = (16, 128)
_FORCED, _GAPS = "forced text", "few gaps"


def check_forceable(recognizer: Recognizer, asked_by: str) -> None:
    if getattr(recognizer.model, "timestamps", False):
        raise InputError(f"{asked_by} forces words without timestamps; use model.timestamps=false")


def first_search(recognizer: Recognizer) -> Searcher:
    """Without a guard or a fallback, which would hide where a path was lost."""
    return replace(recognizer._searcher(recognizer.search), guard=None)


@torch.inference_mode()
def force(
    recognizer: Recognizer,
    encoded: Encoded,
    rows: Sequence[DecodeRequest],
    texts: Sequence[str],
    any_will_do: bool = False,
) -> list[Hypothesis | None]:
    """With the recogniser's scorers. None for a row whose text the model cannot write."""
    plain, found = first_search(recognizer), dict[int, Hypothesis]()
    attends = plain.setup.kind == "attention"
    gaps = {_GAPS: FewGaps(plain.setup)} if attends else {}
    for width in _BEAMS[:1] if attends else _BEAMS:  # the others can stall on blanks
        search = Beam(
            beam_size=width,
            max_symbols=getattr(recognizer.search, "max_symbols", Beam.max_symbols),
            blank_penalty=getattr(recognizer.search, "blank_penalty", 0),
            merge=getattr(recognizer.search, "merge", Beam.merge),
            diversity_margin=1000,
            length_penalty=0,
        )
        left = [at for at in range(len(rows)) if at not in found]
        if not left or (found and any_will_do):
            break
        scorers = {
            **plain.scorers,
            _FORCED: TranscriptConstraint([texts[at] for at in left], plain.setup),
        }
        forced = replace(plain, search=search, scorers=scorers | gaps)
        for at, draft in zip(left, forced.drafts(encoded, [rows[at] for at in left]), strict=True):
            if draft.best:
                best = forced.hypotheses(encoded, draft)[0]
                tokens = tuple(replace(x, gains=_unforced(x.gains)) for x in best.tokens)
                found[at] = replace(best, tokens=tokens, parts=_unforced(best.parts))
    return [found.get(at) for at in range(len(rows))]


def _unforced(parts: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in parts.items() if name not in (_FORCED, _GAPS)}
