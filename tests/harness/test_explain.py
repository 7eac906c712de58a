"""`explain`, on scripted probabilities and on small checkpoints."""

import json
import math

import pytest
import scripted
import tiny
import torch
from bare import BareRecognizer
from hotword_oracles import scheduled

import asrdecode
from asrdecode import Beam, Greedy, InputError, NgramLM, Recognizer, explain
from asrdecode.core.heads import Encoded

CLIP = tiny.clips()[0]


@pytest.fixture
def hears_cat(models, monkeypatch):
    """A CTC model that hears "cat", with "o" 3 nats behind "a"."""
    model = models["wav2vec2"]
    token = {piece.decode(): index for index, piece in enumerate(model.vocabulary.pieces)}
    logits = torch.full((1, 3, len(model.vocabulary)), -50.0)
    logits[0, [0, 1, 1, 2], [token[x] for x in "caot"]] = torch.tensor([0.0, 0, -3, 0])
    encoded = Encoded(logits.log_softmax(2), torch.tensor([3]))
    monkeypatch.setattr(model, "encode", lambda waves: encoded)
    return model


def test_it_names_the_token_that_was_lost_and_the_weight_that_writes_it(hears_cat):
    def recognizer(weight):
        graph = scheduled(["cot"], weight=weight, head=0, frequencies=False)
        return Recognizer(hears_cat, Greedy(), scorers={"hotwords": graph})

    found = explain(recognizer(1), CLIP, phrase="Cot")
    assert (found.output.text, found.wanted.text, found.found) == ("cat", "cot", False)
    assert found.wanted.tokens[found.lost_at].text == "o"
    assert found.wanted.tokens[1].log_prob == pytest.approx(-3 - math.log1p(math.exp(-3)))
    assert found.wanted.tokens[1].gains["hotwords"] == pytest.approx(1, abs=0.1)
    wins = found.remedies["hotwords"].wins
    assert 3 <= wins <= 4 and recognizer(wins).transcribe(CLIP).text == "cot"


def test_it_finds_a_weight_that_is_far_above_the_scorers_own(hears_cat):
    graph = scheduled(["cot"], weight=0.1, head=0, frequencies=False)
    found = explain(Recognizer(hears_cat, scorers={"hotwords": graph}), CLIP, phrase="cot")
    assert found.remedies["hotwords"].wins == pytest.approx(1.5, rel=0.06)


def test_a_path_that_was_only_outranked_is_not_lost(hears_cat):
    found = explain(Recognizer(hears_cat, Beam()), CLIP, reference="cot")
    assert (found.found, found.lost_at, found.remedies) == (False, None, {})
    assert found.output.score - found.wanted.score == pytest.approx(3, abs=1e-3)


def test_it_finds_the_lm_weight_too(hears_cat, tmp_path):
    (tmp_path / "text.txt").write_text("cot\n" * 20 + "cat\n")
    asrdecode.build_lm(tmp_path / "text.txt", tmp_path / "lm.arpa")

    def recognizer(weight):
        return Recognizer(hears_cat, scorers={"lm": NgramLM(tmp_path / "lm.arpa", weight)})

    found = explain(recognizer(0.3), CLIP, reference="cot")
    assert found.wanted.parts["lm"] > found.output.parts["lm"]
    assert recognizer(found.remedies["lm"].wins).transcribe(CLIP).text == "cot"


@pytest.mark.parametrize("strategy", [Greedy(), Beam()], ids=["greedy", "beam"])
def test_every_model_is_forced_through_the_reference(model, strategy):
    found = explain(Recognizer(model, strategy), CLIP, reference="The tall tree.")
    assert found.wanted.text.lower() == "the tall tree" and found.wanted.parts.keys() == {
        "acoustic"
    }
    agreed = "".join(token.text for token in found.wanted.tokens[: found.lost_at])
    if isinstance(strategy, Greedy):
        assert found.output.text.startswith(agreed.strip())
    assert found.lost_at < len(found.wanted.tokens)


def test_the_output_itself_needs_no_explaining(model):
    recognizer = BareRecognizer(model)
    text = recognizer.transcribe(CLIP).text
    found = explain(recognizer, CLIP, reference=text.swapcase())
    assert found.found and found.wanted.text == text


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({}, "either phrase= or reference="),
        ({"phrase": "a", "reference": "a"}, "either phrase= or reference="),
        ({"phrase": "?"}, "needs a letter"),
        ({"phrase": "r2d2"}, "cannot write 'r2d2'"),
        ({"reference": "far too long for three frames"}, "cannot write"),
    ],
)
def test_what_cannot_be_explained_is_refused(hears_cat, wanted, message):
    with pytest.raises(InputError, match=message):
        explain(Recognizer(hears_cat), CLIP, **wanted)


def test_the_command_takes_a_file_or_a_row(cli, checkpoints, manifest, tmp_path):
    model = f"model.checkpoint={checkpoints['wav2vec2']}"
    by_file = cli("explain", "clip0.wav", model, "reference=The tall tree.").out
    assert "Wanted: the tall tree" in by_file and "<- lost" in by_file
    by_row = cli("explain", "id=clip0", f"data.path={manifest}", model, "output_dir=out").out
    assert by_row.startswith(by_file)
    assert json.loads((tmp_path / "out/explanation.json").read_text())["found"] is False
    assert "has no id 'x'" in cli("explain", "id=x", model, fails=True).err


@pytest.fixture
def talk():
    """A recording, and a recogniser that writes other words for each of its pieces."""
    scripts = dict(enumerate(map(scripted.says, ["a", "b", "c d", "no six", "e stop", "d"])))
    method = asrdecode.VadSegments(above_seconds=5, max_seconds=5, recuts=0)
    recognizer = Recognizer(scripted.Attention(scripts), long_audio=method)
    return recognizer, scripted.speech(16)


def test_of_a_long_recording_it_examines_the_piece_that_transcribe_decoded(talk):
    recognizer, recording = talk
    result = recognizer.transcribe(recording)
    assert len(result.pieces) > 2
    for start, end in result.pieces:
        found = explain(recognizer, recording, phrase="a b", offset=(start + end) / 2)
        assert found.piece == (start, end) and not found.found
        assert list(found.output.words) == [x for x in result.words if start <= x.start < end]


def test_without_an_offset_it_finds_the_piece_that_differs_from_the_reference(talk):
    recognizer, recording = talk
    result = recognizer.transcribe(recording)
    found = explain(recognizer, recording, reference=f"{result.text} a")
    assert found.piece == result.pieces[-1] and found.wanted.text == f"{found.output.text} a"
    with pytest.raises(InputError, match="past the clip's end"):
        explain(recognizer, recording, phrase="a", offset=17)
