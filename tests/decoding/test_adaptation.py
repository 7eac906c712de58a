"""Adapting the encoder to a group's audio, and `effort=high`."""

from dataclasses import replace
from statistics import fmean

import pytest
import tiny
import torch
from scripted import Attention, says, speech

import asrdecode
from asrdecode import EntropyMinimization, InputError, Recognizer
from asrdecode.decoding.retries import adaptation
from asrdecode.models.base import networks
from asrdecode.models.shifted import Shifted, norm_weights
from examples.self_training import SelfTraining


@pytest.fixture(autouse=True)
def always_in_doubt(monkeypatch):
    monkeypatch.setattr(adaptation, "is_doubtful", lambda result: bool(result.text))


@pytest.fixture(autouse=True)
def noise_is_speech(monkeypatch):
    monkeypatch.setattr(asrdecode.AudioGuard, "is_silent", lambda *_: None)


def frames_of(model):
    with torch.inference_mode():
        return model.encode([torch.from_numpy(tiny.noise(0.5))]).frames


def speaker(name, clips=None):
    return [replace(clip, id=name + clip.id, speaker=name) for clip in clips or tiny.clips()]


def adapted(model, policy, clips, **settings):
    recognizer = Recognizer(model, retries=[policy], guard=None, group_by="speaker", **settings)
    return recognizer.transcribe_all(clips)


class Watched(EntropyMinimization):
    """Notes each clip's loss."""

    losses = []

    def loss(self, log_probs, tokens):
        self.losses.append(loss := super().loss(log_probs, tokens))
        self.chosen = log_probs[range(len(tokens)), [token.id for token in tokens]].tolist()
        assert self.chosen == pytest.approx([token.log_prob for token in tokens], abs=1e-3)
        return loss


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt", "nemotron", "whisper", "canary"])
def test_a_step_lowers_the_loss_of_the_searchs_own_predictions(models, family, monkeypatch):
    monkeypatch.setattr(Watched, "losses", [])
    real = asrdecode.Recognizer.__init__

    def greedy(self, model, search=None, **settings):
        """Without a guard, a random model's loops are texts to learn from."""
        limit = None if model.frame_synchronous else 6
        real(self, model, asrdecode.Greedy(max_tokens=limit), **{**settings, "guard": None})

    monkeypatch.setattr(asrdecode.Recognizer, "__init__", greedy)
    before = frames_of(models[family])
    [result] = adapted(models[family], Watched(rate=1e-5, steps=2), speaker("a")[:1])
    assert [attempt.reason for attempt in result.attempts] == ["first", "adapt"]
    assert Watched.losses[1] < Watched.losses[0]
    assert torch.equal(frames_of(models[family]), before)
    weights = (weight for network in networks(models[family]) for weight in network.parameters())
    assert all(weight.grad is None for weight in weights)


def test_the_weights_are_back_after_an_error(models):
    class Breaks(asrdecode.ModelWrapper):
        def encode(self, waves):
            self.model.encode(waves)
            raise KeyboardInterrupt

    model = models["parakeet_tdt"]
    before, shifts = frames_of(model), dict.fromkeys(norm_weights(model), 1)
    assert not torch.equal(frames_of(Shifted(model, shifts)), before)
    with pytest.raises(KeyboardInterrupt):
        frames_of(Shifted(Breaks(model), shifts))
    assert torch.equal(frames_of(model), before)


@pytest.mark.parametrize("policy", [EntropyMinimization(0.02), SelfTraining(0.02)])
def test_a_group_depends_on_its_own_clips_and_on_no_other_group(models, policy):
    model, (first, second, third) = models["wav2vec2"], tiny.clips()

    def score(clips):
        return adapted(model, policy, clips)[0].attempts[-1].parts["acoustic"]

    alone, with_second = score(speaker("a", [first])), score(speaker("a", [first, second]))
    assert alone != pytest.approx(with_second, abs=1e-3)
    assert score([*speaker("a", [first, second]), *speaker("b", [third, first])]) == pytest.approx(
        with_second, abs=1e-3
    )


def test_each_clip_is_learnt_from_once_however_long_the_group(models, monkeypatch):
    stretches, tuned = [], EntropyMinimization._tuned

    def noted(self, clips):
        stretches.append(len(clips))
        return tuned(self, clips)

    monkeypatch.setattr(EntropyMinimization, "_tuned", noted)
    clips = speaker("a", [replace(tiny.clips()[0], id=str(number)) for number in range(7)])
    adapted(models["wav2vec2"], EntropyMinimization(seconds=4), clips)
    assert stretches == [3, 3, 1]


def test_tuning_does_not_raise_the_mean_confidence(models, monkeypatch):
    model = models["wav2vec2"]

    class Surer(asrdecode.ModelWrapper):
        def encode(self, waves):
            frames, lengths = self.model.encode(waves)
            return asrdecode.Encoded((3 * frames).log_softmax(2), lengths)

    def mean(result):
        return fmean(word.confidence for word in result.words)

    monkeypatch.setattr(EntropyMinimization, "_tuned", lambda self, clips: Surer(model))
    clip = speaker("a")[0]
    plain, surer = (Recognizer(x, guard=None).transcribe(clip) for x in (model, Surer(model)))
    [kept] = adapted(model, EntropyMinimization(), [clip])
    assert kept.text == surer.text and mean(surer) > 1.25 * mean(plain)
    assert 0.8 * mean(plain) <= mean(kept) <= mean(plain)


def test_adapted_frames_never_enter_the_cache(models, tmp_path):
    model = asrdecode.cached(models["wav2vec2"], tmp_path)
    plain = tiny.decode(models["wav2vec2"])
    runs = [adapted(model, EntropyMinimization(0.02), speaker("a")) for _ in range(2)]
    assert len(list(tmp_path.iterdir())) == 3
    assert [result.attempts[-1].parts for result in runs[0]] == [
        pytest.approx(result.attempts[-1].parts) for result in runs[1]
    ]
    tiny.assert_same(tiny.decode(model), plain)


def test_a_model_that_collapses_to_blanks_keeps_the_unadapted_texts(models, monkeypatch):
    model = models["wav2vec2"]

    class Blank(asrdecode.ModelWrapper):
        def encode(self, waves):
            frames, lengths = self.model.encode(waves)
            frames[:, :, self.blank] += 100
            return asrdecode.Encoded(frames.log_softmax(2), lengths)

    monkeypatch.setattr(EntropyMinimization, "_tuned", lambda self, clips: Blank(model))
    plain = Recognizer(model, guard=None).transcribe_all(tiny.clips())
    kept = adapted(model, EntropyMinimization(), speaker("a"))
    assert [result.text for result in kept] == [result.text for result in plain]
    assert [len(result.attempts) for result in kept] == [2, 1, 1]


def test_a_model_without_gradients_is_refused(checkpoints):
    with pytest.raises(InputError, match="no layer norms"):
        Recognizer(Attention(says("a")), retries=[EntropyMinimization()])
    rounded = asrdecode.load_model(checkpoints["wav2vec2"], device="cpu", dtype="int8")
    with pytest.raises(InputError, match="int8 has no gradients"):
        Recognizer(rounded, retries=[SelfTraining()])


def policies(model, **settings):
    recognizer = Recognizer(model, effort="high", **settings)
    return [type(policy).__name__ for policy in recognizer.retries]


def test_high_effort_adds_what_the_model_gains_by_and_the_user_has_not_chosen(models, tmp_path):
    assert policies(models["wav2vec2"]) == ["CommonWords", "EntropyMinimization", "Views"]
    assert policies(models["whisper"]) == ["EntropyMinimization"]
    assert policies(models["parakeet_tdt"], retries=[SelfTraining()]) == ["SelfTraining", "Views"]
    (tmp_path / "text.txt").write_text("the tall tree\n")
    asrdecode.build_lm(tmp_path / "text.txt", tmp_path / "lm.arpa")
    scorers = {"lm": asrdecode.NgramLM(tmp_path / "lm.arpa", 0.5)}
    assert "CommonWords" not in policies(models["wav2vec2"], scorers=scorers)
    with pytest.raises(InputError, match="effort must be one of normal, high"):
        Recognizer(models["whisper"], effort="higher")


def test_high_effort_groups_by_speaker_if_rows_have_one(models):
    plan = Recognizer(models["wav2vec2"], effort="high").pipeline.plan
    assert [len(turn) for turn in plan(speaker("a"))] == [3]
    assert [len(turn) for turn in plan(tiny.clips())] == [1]


def test_high_effort_runs_every_family(model):
    results = Recognizer(model, effort="high").transcribe_all(speaker("a")[:2])
    assert [result.error for result in results] == [None, None]


class Spells(asrdecode.Model, asrdecode.CtcHead):
    """Spells a text. For each "?" it leans to z, and thinks e nearly as likely."""

    letters = " abcdefghijklmnopqrstuvwxyz"
    vocabulary = asrdecode.Vocabulary((b"", *(letter.encode() for letter in letters)))
    blank, frame_seconds = 0, 0.02

    def __init__(self, text):
        self.text = text

    def encode(self, waves):
        frames = torch.full((2 * len(self.text), 28), 1e-5)
        frames[1::2, 0] = 1
        for at, char in enumerate(self.text):
            for letter, chance in ({"z": 0.6, "e": 0.4} if char == "?" else {char: 1}).items():
                frames[2 * at, 1 + self.letters.index(letter)] = chance
        return asrdecode.Encoded(frames.log().log_softmax(1)[None], torch.tensor([len(frames)]))


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("we saw the tr?e", None, "we saw the tree"),
        ("wir haben ess?n gekocht", "de", "wir haben essen gekocht"),
        ("wir haben ess?n gekocht", None, "wir haben esszn gekocht"),
        ("we saw the tr?e", "ru", "we saw the trze"),
    ],
)
def test_common_words_mend_a_spelling_in_the_clips_own_language(text, language, expected):
    recognizer = Recognizer(Spells(text), retries=[asrdecode.CommonWords()], language=language)
    assert recognizer.transcribe(speech(1)).text == expected
