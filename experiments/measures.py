"""What the study's tables can show: the harness's metrics, and some that are made from the rows."""

import re

import pandas as pd
from rapidfuzz.distance import Levenshtein

from asrdecode import Run, Sweep, read_manifest
from asrdecode.decoding.retries.grammar import DIGIT_NAMES
from asrdecode.text.normalizers import basic, get_normalizer

# A measure's heading and format. Those up to `wer` are made here.
MEASURES = {
    "false_per_100": ("False insertions per 100 clips", ".1f"),
    "search_ms": ("Search, ms per s of audio", ".1f"),
    "total_ms": ("All compute, ms per s of audio", ".0f"),
    "miscounted": ("Clips with a wrong number of words", ".0f"),
    "words_off": ("Words too many or too few", ".0f"),
    "broken": ("Right words made wrong", ".0f"),
    "slots_right": ("Every slot right", ".0f"),
    "slots_heard": ("Every slot in the free text", ".0f"),
    "digit_errors": ("Wrong digits", ".0f"),
    "wer": ("WER", ".2f"),
    "u_wer": ("U-WER", ".2f"),
    "b_wer": ("B-WER", ".1f"),
    "wer_change": ("WER change", "+z.2f"),
    "u_wer_change": ("U-WER change", "+z.2f"),
    "b_wer_change": ("B-WER change", "+z.1f"),
    "hotword_recall": ("Names recovered (%)", ".1f"),
    "confidence_ece": ("Confidences' ECE", ".3f"),
    "substitutions": ("Substituted", ".0f"),
    "deletions": ("Deleted", ".0f"),
    "insertions": ("Inserted", ".0f"),
    "loops": ("Loops left", ".0f"),
    "flagged_loop": ("Loops cut", ".0f"),
    "flagged_outside_grammar": ("Flagged as outside", ".0f"),
    "nonspeech_words_per_minute": ("Words a minute", ".2f"),
    "emission_delay_p50_ms": ("Shown after, ms", ".0f"),
    "final_delay_p50_ms": ("Final after, ms", ".0f"),
}
DIGITS = {"oh": "0", "o": "0"} | {name: str(digit) for digit, name in enumerate(DIGIT_NAMES)}


def with_measures(sweep: Sweep) -> pd.DataFrame:
    runs, clips = sweep.runs, sweep.utterances
    # Each digit is a word, since Whisper writes "six six six" as 666.
    said, written = (clips[key].fillna("").map(_digits_apart) for key in ("text", "pred_text"))
    off = (written.map(len) - said.map(len)).abs()
    slots = {
        name: _slots(run) for name, run in sweep.finished.items() if "grammar" in run.provenance
    }
    return runs.assign(
        label=sweep.names["method"],
        model=runs["model"].replace("default", None) if "model" in runs else None,  # of a vote
        set=sweep.names["dataset"].str.removesuffix(" (english)"),
        false_per_100=100 * runs["hotword_false_insertions"] / runs["utterances"],
        search_ms=1000 * runs.get("search_s", pd.NA) / runs["audio_s"],
        total_ms=1000 / pd.to_numeric(runs.get("rtfx", pd.NA)),
        miscounted=(off > 0).groupby(clips["run"]).sum(),
        words_off=off.groupby(clips["run"]).sum(),
        digit_errors=said.combine(written, Levenshtein.distance).groupby(clips["run"]).sum(),
        slots_right=pd.Series({name: right for name, (right, _) in slots.items()}, dtype=float),
        slots_heard=pd.Series({name: heard for name, (_, heard) in slots.items()}, dtype=float),
    )


def broken(sweep: Sweep, run: str, baseline: str) -> int:
    """Count the words that the baseline has right, and the run wrong."""
    before, after = (
        sweep.alignments(name).query("kind != 'insertion'") for name in (baseline, run)
    )
    right = [words["kind"].to_numpy() == "correct" for words in (before, after)]
    return int((right[0] & ~right[1]).sum())


def _digits_apart(text: str) -> list[str]:
    return [DIGITS.get(word, word) for word in re.findall(r"\d|[^\W\d]+(?:'\w+)?", text.lower())]


def _slots(run: Run) -> tuple[int, int]:
    """Count the clips whose slots are right, and those whose free text holds them all."""
    clips = read_manifest(run.config["data"]["path"])
    wanted = {clip.id: clip.fields.get("slots", {}) for clip in clips}
    names, english = (
        {name for slots in wanted.values() for name in slots},
        get_normalizer("english"),
    )
    right = heard = 0
    for row in run.rows():
        expected, predicted = wanted[row["id"]], row.get("pred_slots", {})
        right += expected == {name: basic(predicted[name]) for name in names & predicted.keys()}
        free = f" {english(row.get('unconstrained_text', ''))} "
        heard += all(f" {english(value)} " in free for value in expected.values())
    return right, heard
