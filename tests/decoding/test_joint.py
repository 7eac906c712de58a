"""A second model in the search, and the books that every second model is on."""

import time

import playback
import pytest
import tiny
import torch
from runs import results
from scripted import Attention, Transducer, speech

import asrdecode
from asrdecode import InputError, JointCtc, Recognizer, load_run
from asrdecode.models import kept


class Hears(asrdecode.Model, asrdecode.CtcHead):
    """Spells a text at an even pace, each letter with this probability."""

    vocabulary = asrdecode.Vocabulary((b"", *(bytes([letter]) for letter in b"ABCDE")))
    blank, frame_seconds = 0, 0.1

    def __init__(self, text, sure=0.999, delay=0):
        self.text, self.sure, self.delay, self.encoded = text, sure, delay, 0

    def encode(self, waves):
        time.sleep(self.delay)
        self.encoded += len(waves)
        labels = [label for char in self.text for label in (" ABCDE".index(char), 0)]
        chosen = torch.eye(6)[labels]
        frames = (chosen * self.sure + (1 - chosen) * (1 - self.sure) / 5).log()
        return asrdecode.Encoded(
            frames.repeat(len(waves), 1, 1), torch.full((len(waves),), len(frames))
        )


def wavering(words, frame=None):
    """Writes "a b d", and thinks c nearly as likely as b."""
    if frame is not None and frame < 3 * len(words):
        return {"end": 0.999}
    return [{"a": 0.99}, {"b": 0.7, "c": 0.25}, {"d": 0.99}, {"end": 0.999}][min(len(words), 3)]


def joint_text(first, second, **settings):
    scorers = {"joint": JointCtc(second, **settings)}
    return Recognizer(first, scorers=scorers, guard=None).transcribe(speech(1)).text


@pytest.mark.parametrize("kind", [Attention, Transducer])
def test_a_sure_ctc_model_decides_and_an_unsure_one_does_not(kind):
    assert Recognizer(kind(wavering), guard=None).transcribe(speech(1)).text == "a b d"
    assert joint_text(kind(wavering), Hears("ACD")) == "a c d"
    assert joint_text(kind(wavering), Hears("ACD", sure=0.7), weight=1) == "a b d"
    assert joint_text(kind(wavering), Hears("ACD", sure=0.7), weight=1, doubt=0) == "a c d"


@pytest.mark.parametrize("family", ["whisper", "canary", "parakeet_tdt", "parakeet_rnnt"])
@pytest.mark.parametrize("second", ["wav2vec2", "parakeet_ctc"])
def test_a_batch_and_a_gpus_step_change_nothing(models, family, second, go_dense):
    scorers, beam = {"joint": JointCtc(models[second], doubt=0)}, asrdecode.Beam(max_tokens=12)
    if models[family].frame_synchronous:
        beam = asrdecode.Beam(speech_bonus=0)
    together = tiny.decode(models[family], beam, scorers)
    assert all(nbest[0].parts["joint"] < 0 for nbest in together)
    alone = tiny.decode(models[family], beam, scorers, batch_size=1)
    go_dense()
    dense = tiny.decode(models[family], beam, scorers)
    texts = [[nbest[0].text for nbest in lists] for lists in (together, alone, dense)]
    assert texts[0] == texts[1] == texts[2]


def test_a_clips_retries_share_the_second_models_frames():
    class Again(asrdecode.Retry):
        def propose(self, attempts):
            return attempts[0].request if len(attempts) < 3 else None

    second = Hears("ACD")
    scorers = {"joint": JointCtc(second)}
    recognizer = Recognizer(Attention(wavering), scorers=scorers, retries=[Again()], guard=None)
    assert len(recognizer.transcribe(speech(1)).attempts) == 3 and second.encoded == 1


@pytest.mark.parametrize(
    "part",
    [
        lambda second: {"scorers": {"joint": JointCtc(second)}},
        lambda second: {"passes": [asrdecode.ModelVote([second])]},
        lambda second: {"passes": [asrdecode.ModelRescoring(second)]},
        lambda second: {"search": asrdecode.Speculative(draft=second)},
    ],
)
def test_a_second_models_encoder_is_booked_as_encoding(part, models, manifest, tmp_path):
    recognizer = Recognizer(models["whisper"], guard=None, **part(Hears("A", delay=0.25)))
    run = asrdecode.run(recognizer, manifest, tmp_path / "run")
    assert run.metrics["encode_s"] >= 0.25
    assert run.provenance["second_models"][0]["checkpoint"].endswith("Hears")


def test_a_sweep_loads_and_encodes_with_the_second_model_once(
    cli, checkpoints, manifest, tmp_path, monkeypatch
):
    monkeypatch.setattr(kept, "_models", {})
    first = [f"model.checkpoint={checkpoints['whisper']}", f"data.path={manifest}"]
    joint = ["joint=ctc", f"joint.model={checkpoints['wav2vec2']}", "joint.weight=0.5,1"]
    assert cli("run", "-m", *first, *joint, "output_dir=on").err.count("loading") == 2
    cli("run", "-m", *first, *joint, "output_dir=off", "cache=false")
    runs = [load_run(tmp_path / "on" / point) for point in "01"]
    assert [run.metrics["cached"] for run in runs] == [0, 6]
    assert runs[1].metrics["encode_s"] is None
    assert runs[0].provenance["weights"]["joint"] == 0.5
    assert results(tmp_path / "on" / "1")[0] == results(tmp_path / "off" / "1")[0]


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("whisper", ["joint=ctc"], "has no CTC head of its own"),
        ("whisper", ["joint=ctc", "joint.model={parakeet_tdt}"], "works with ctc models"),
        ("wav2vec2", ["joint=ctc", "joint.model={wav2vec2}"], "attention and transducer"),
        ("whisper", ["joint.model={wav2vec2}"], "without joint=ctc"),
        ("whisper", ["joint=ctc", "joint.model={wav2vec2}", "model.task=translate"], "translation"),
        ("whisper", ["joint=ctc", "joint.model={wav2vec2}", "stream.chunk_ms=500"], "whole audio"),
    ],
)
def test_what_cannot_work_is_refused(cli, checkpoints, manifest, family, settings, message):
    settings = [setting.format(**checkpoints) for setting in settings]
    first = [f"model.checkpoint={checkpoints[family]}", f"data.path={manifest}"]
    assert message in cli("run", *first, *settings, fails=True).err


def test_stored_logits_have_no_audio_for_a_second_model():
    model = playback.random_model("rnnt")
    model.reads_audio = False
    with pytest.raises(InputError, match="a second model needs audio"):
        Recognizer(model, scorers={"joint": JointCtc(Hears("A"))})
