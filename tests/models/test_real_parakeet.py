"""Parakeet's real weights, as a stream and as a .nemo file."""

from pathlib import Path

import numpy as np
import pytest
import tiny
from playback import play, segments, whole

import asrdecode
from asrdecode import Beam, Greedy, Recognizer
from asrdecode.data.audio import load_audio

pytestmark = pytest.mark.weights

DEMO = list(asrdecode.read_manifest(Path(asrdecode.__file__).parent / "demo" / "manifest.jsonl"))
NAMES = ["Melchizedek", "Zerubbabel", "Epaphroditus"]


@pytest.fixture(scope="module")
def parakeet():
    return asrdecode.load_model("nvidia/parakeet-tdt-0.6b-v3", device="cpu")


def test_each_streams_own_list_repairs_its_name(parakeet):
    recognizer = Recognizer(parakeet, scorers={"hotwords": asrdecode.HotwordGraph()})
    streamer, audio = asrdecode.Streamer(recognizer), {}
    for name, clip in zip(NAMES, DEMO[1:4], strict=True):
        audio[streamer.open(name, hotwords=[name])] = load_audio(clip, 16_000)
        audio[streamer.open(f"{name} unlisted")] = load_audio(clip, 16_000)
    updates = streamer.feed(audio, finish=audio)
    texts = {
        clip.id: whole([update for update in updates if update.id == clip.id]).text
        for clip in audio
    }
    assert all(name in texts[name] for name in NAMES)
    assert sum(name in texts[f"{name} unlisted"] for name in NAMES) < len(NAMES)


def test_silence_after_speech_is_an_endpoint_and_adds_nothing(parakeet):
    hush = 1e-3 * np.random.default_rng(0).standard_normal(4 * 16_000, np.float32)
    samples = np.concatenate([load_audio(DEMO[9], 16_000), hush])
    for search in Greedy(), Beam():
        (said, why), *rest = segments(play(Recognizer(parakeet, search), samples))
        assert (said.text.rstrip("."), why) == (DEMO[9].text.rstrip("."), "silence")
        assert not any(update.text for update, _ in rest)


@pytest.mark.slow
def test_packed_as_a_nemo_file_it_gives_nemos_tokens(parakeet, tmp_path):
    pytest.importorskip("nemo", reason="needs the nemo extra")
    import repack
    import tiny_nemo

    network, path = repack.parakeet_as_nemo(parakeet, tmp_path)
    model, clips = asrdecode.load_model(path, device="cpu"), DEMO[:2]
    path.unlink()
    ours = [best for [best] in tiny.decode(model, utterances=clips)]
    heard = tiny_nemo.transcribe(network, [load_audio(clip, 16_000) for clip in clips])
    assert [(tiny.ids(best), best.text) for best in ours] == [
        (nemos.y_sequence.tolist(), nemos.text) for nemos in heard
    ]
    assert ours[0].text.startswith("The train leaves early, so please pack your bags")
    listed = Recognizer(model, scorers={"hotwords": asrdecode.HotwordGraph(NAMES)})
    assert NAMES[0] in whole(play(listed, load_audio(clips[1], 16_000))).text
