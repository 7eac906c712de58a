"""Published checkpoints against transformers' own decoding."""

import itertools
import statistics
from pathlib import Path

import oracles
import pytest
import tiny

import asrdecode
from asrdecode.data.audio import load_audio

pytestmark = pytest.mark.weights

WHISPER, WAV2VEC2 = "openai/whisper-base", "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module", params=[WHISPER, "nvidia/parakeet-tdt-0.6b-v3", WAV2VEC2])
def pretrained(request):
    return asrdecode.load_model(request.param, device="cpu")


@pytest.fixture(params=["synthetic", "librispeech"])
def clips(request):
    if request.param == "synthetic":
        manifest = Path(asrdecode.__file__).parent / "demo" / "manifest.jsonl"
    else:
        manifest = request.getfixturevalue("shared_data") / "librispeech" / "manifest.jsonl"
    short = (clip for clip in asrdecode.read_manifest(manifest) if 2 < clip.duration < 6)
    return list(itertools.islice(short, 3))


def test_greedy_gives_the_tokens_that_transformers_gives(pretrained, clips):
    found = [tiny.ids(best) for [best] in tiny.decode(pretrained, utterances=clips, language="en")]
    assert len(found) == 3 and all(found)
    assert found == [oracles.greedy_tokens(pretrained, load_audio(x, 16_000)) for x in clips]


def test_whispers_words_leave_out_the_silence_before_them(shared_data):
    utterances = asrdecode.read_manifest(shared_data / "librispeech" / "manifest.jsonl")
    clips = [clip for clip in utterances if 2 < clip.duration < 6][:3]
    starts = [
        [best.words[0].start for [best] in tiny.decode(model, utterances=clips, language="en")]
        for model in (asrdecode.load_model(name, device="cpu") for name in (WHISPER, WAV2VEC2))
    ]
    assert min(starts[1]) > 0.2, "these clips do not start with silence"
    assert statistics.median(abs(x - y) for x, y in zip(*starts, strict=True)) < 0.1
