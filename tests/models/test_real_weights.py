"""Published checkpoints: against transformers' own decoding, and with hotwords."""

import itertools
import shutil
import statistics
import subprocess
from pathlib import Path

import oracles
import pytest
import tiny
from rapidfuzz.distance import Levenshtein

import asrdecode
from asrdecode.data.audio import load_audio

pytestmark = pytest.mark.weights

WHISPER, WAV2VEC2 = "openai/whisper-base", "facebook/wav2vec2-base-960h"
DEMO = Path(asrdecode.__file__).parent / "demo" / "manifest.jsonl"


@pytest.fixture(scope="module", params=[WHISPER, "nvidia/parakeet-tdt-0.6b-v3", WAV2VEC2])
def pretrained(request):
    return asrdecode.load_model(request.param, device="cpu")


@pytest.fixture(params=["synthetic", "librispeech"])
def clips(request):
    if request.param == "synthetic":
        manifest = DEMO
    else:
        manifest = request.getfixturevalue("shared_data") / "librispeech" / "manifest.jsonl"
    short = (clip for clip in asrdecode.read_manifest(manifest) if 2 < clip.duration < 6)
    return list(itertools.islice(short, 3))


@pytest.mark.parametrize(("dtype", "letters"), [("bfloat16", 0), ("int8", 2)])
def test_a_lower_precision_hears_nearly_the_same(dtype, letters):
    clips = list(asrdecode.read_manifest(DEMO))[9:11]
    exact, rounded = (
        asrdecode.load_model(WAV2VEC2, device="cpu", dtype=precision)
        for precision in ("float32", dtype)
    )
    for [ours], [theirs] in zip(
        *(tiny.decode(model, utterances=clips) for model in (rounded, exact)), strict=True
    ):
        # In int8, a made-up name's letters are near ties, which go by the CPU's instructions.
        assert Levenshtein.distance(ours.text, theirs.text) <= letters
        assert ours.score != theirs.score


def test_whisper_as_a_draft_hears_nearly_the_same_and_leaves_the_model_as_it_was():
    model, clips = asrdecode.load_model(WHISPER, device="cpu"), asrdecode.read_manifest(DEMO)
    clips = list(clips)[8:11]
    before = tiny.decode(model, asrdecode.Greedy(), utterances=clips)
    drafts = tiny.decode(model.as_draft(), asrdecode.Greedy(), utterances=clips)
    assert tiny.decode(model, asrdecode.Greedy(), utterances=clips) == before
    for [draft], [exact] in zip(drafts, before, strict=True):
        assert Levenshtein.normalized_distance(draft.text, exact.text) < 0.1


def test_greedy_gives_the_tokens_that_transformers_gives(pretrained, clips):
    ours = [tiny.ids(best) for [best] in tiny.decode(pretrained, utterances=clips, language="en")]
    assert len(ours) == 3 and all(ours)
    assert ours == [oracles.greedy_tokens(pretrained, load_audio(clip, 16_000)) for clip in clips]


def test_whispers_words_leave_out_the_silence_before_them(shared_data):
    utterances = asrdecode.read_manifest(shared_data / "librispeech" / "manifest.jsonl")
    clips = [clip for clip in utterances if 2 < clip.duration < 6][:3]
    whisper, wav2vec2 = (asrdecode.load_model(name, device="cpu") for name in (WHISPER, WAV2VEC2))

    def best_of(model, clips):
        return [best for [best] in tiny.decode(model, utterances=clips, language="en")]

    by_ctc = best_of(wav2vec2, clips)
    # Tokens keep their frames, so no change to a model's time bias moves this.
    assert min(best.tokens[0].start for best in by_ctc) > 0.2, "the clips must start with silence"
    starts = [best.words[0].start for best in best_of(whisper, clips)]
    errors = [abs(start - best.words[0].start) for start, best in zip(starts, by_ctc, strict=True)]
    assert statistics.median(errors) < 0.1 and min(starts) > 0.2

    delayed = [asrdecode.Stress(silence_before_s=1).apply(clip) for clip in clips]
    later = [best.words[0].start for best in best_of(whisper, delayed)]
    assert later == pytest.approx([start + 1 for start in starts], abs=0.05)


def without_and_with(model, clips, **scorers):
    recognizers = (asrdecode.Recognizer(model, scorers=chosen) for chosen in ({}, scorers))
    return [
        " ".join(result.text for result in recognizer.transcribe_all(clips))
        for recognizer in recognizers
    ]


def test_a_rows_own_list_repairs_names(pretrained):
    clips = [clip for clip in asrdecode.read_manifest(DEMO) if clip.rare_words][:4]
    names = [name.lower() for clip in clips for name in clip.rare_words]
    texts = without_and_with(pretrained, clips, hotwords=asrdecode.HotwordGraph())
    before, after = (sum(name in text.lower() for name in names) for text in texts)
    assert before < after


def test_whisper_writes_listed_words_with_their_accents(shared_data):
    wanted = {
        "fleurs-de-005": "Strände",
        "fleurs-es-000": "enfáticamente",
        "fleurs-fr-008": "rénale",
    }
    utterances = asrdecode.read_manifest(shared_data / "fleurs" / "manifest.jsonl")
    before, after = without_and_with(
        asrdecode.load_model(WHISPER, device="cpu"),
        [clip for clip in utterances if clip.id in wanted],
        hotwords=asrdecode.HotwordGraph(wanted.values()),
    )
    assert all(word in after and word not in before for word in wanted.values())


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng to speak Japanese")
def test_whisper_writes_a_listed_name_in_a_script_without_spaces(tmp_path):
    name, path = "ブラマプトラ", tmp_path / "said.wav"
    speak = ["espeak-ng", "-v", "ja", "-s", "140", "-w", path, f"{name}がわはとてもながいです"]
    subprocess.run(speak, check=True)
    before, after = without_and_with(
        asrdecode.load_model(WHISPER, device="cpu"),
        [asrdecode.Utterance("said", path, lang="ja")],
        hotwords=asrdecode.HotwordGraph([name]),
    )
    assert (before.count(name), after.count(name)) == (0, 1)
