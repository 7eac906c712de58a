"""ORC-WER and MIMO-WER (von Neumann et al. 2023) of a row with speakers' turns, by meeteval."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from math import prod
from typing import Any

from asrdecode.core.errors import needs_extra, warn_once
from asrdecode.text.normalizers import Normalizer
from asrdecode.text.scripts import units

MEETING_RATES = ("orc", "mimo")
_MOST_STATES, _MOST_STEPS = 3e7, 2e9  # about 500 MB, and a few seconds
_MOST_SPEAKERS = 10  # that meeteval takes

Turn = Mapping[str, Any]  # its `speaker` and `text`


def speaker_turns(segments: object) -> list[Turn] | None:
    """Give a row's `segments` in the order of their starts, if each has a speaker and a text."""
    if not isinstance(segments, list) or not segments:
        return None
    if not all(isinstance(turn, dict) and turn.get("speaker") is not None for turn in segments):
        return None
    if not all(isinstance(turn.get("text"), str) for turn in segments):
        return None
    turns = segments
    if all(isinstance(turn.get("start"), int | float) for turn in segments):
        turns = sorted(segments, key=lambda turn: turn["start"])
    keys = "start", "end", "speaker", "text"
    return [{key: turn[key] for key in keys if key in turn} for turn in turns]


def meeting_errors(row: Mapping[str, Any], normalize: Normalizer) -> dict[str, int]:
    """Count both kinds of errors. A kind that cannot be counted is marked as skipped.

    The output is one stream, unless the row's `pred_segments` give one for each speaker.
    """
    turns = _normalised(row["segments"], normalize)
    output = row.get("pred_segments") or [{"speaker": "", "text": row["pred_text"]}]
    streams = [" ".join(texts) for texts in _by_speaker(_normalised(output, normalize))]
    counts = {"turn_words": sum(len(text.split()) for _, text in turns)}
    if not turns or not streams:
        errors = counts["turn_words"] + sum(len(stream.split()) for stream in streams)
        return counts | {f"{name}_errors": errors for name in MEETING_RATES}
    if not find_spec("meeteval"):
        warn_once(f"ORC-WER and MIMO-WER are left out: each {needs_extra('meetings')}")
        return counts | {f"{name}_skipped": 1 for name in MEETING_RATES}
    from meeteval.wer import mimo_word_error_rate

    # ORC keeps the order of all turns, so it is MIMO with a single speaker.
    for name, speakers in ("orc", [[text for _, text in turns]]), ("mimo", _by_speaker(turns)):
        if _is_tractable(speakers, streams):
            rate = mimo_word_error_rate(
                speakers, streams, reference_sort=False, hypothesis_sort=False
            )
            counts[f"{name}_errors"] = int(rate.errors)
        else:
            counts[f"{name}_skipped"] = 1
            warn_once(
                f"{name.upper()}-WER is left out, since its exact search would take too long for "
                "a row's many turns and speakers; cut the recordings into shorter rows"
            )
    return counts


def _normalised(turns: Sequence[Turn], normalize: Normalizer) -> list[tuple[str, str]]:
    """Give the speaker and the words of each turn that has any."""
    texts = ((str(turn["speaker"]), " ".join(units(normalize(turn["text"])))) for turn in turns)
    return [(speaker, text) for speaker, text in texts if text]


def _by_speaker(turns: Sequence[tuple[str, str]]) -> list[list[str]]:
    texts = defaultdict(list)
    for speaker, text in turns:
        texts[speaker].append(text)
    return list(texts.values())


def _is_tractable(speakers: Sequence[Sequence[str]], streams: Sequence[str]) -> bool:
    """Whether the search is small enough. It grows exponentially with speakers and streams."""
    if max(len(speakers), len(streams)) > _MOST_SPEAKERS:
        return False
    states = prod(len(turns) + 1 for turns in speakers)
    states *= prod(len(stream.split()) + 1 for stream in streams)
    turn_lengths = sum(len(" ".join(turns).split()) / len(turns) for turns in speakers)
    return states <= _MOST_STATES and states * turn_lengths * len(streams) <= _MOST_STEPS
