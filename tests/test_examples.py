"""The files in examples/, from Python and from the command line."""

import ast
import math
import runpy
import shutil
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest
import tiny
import torch
import toys
from bare import BareRecognizer
from pytest import approx
from runs import write_lines
from scripted import DEMO

import asrdecode
from asrdecode import Beam, Greedy, Recognizer, Sample
from examples.consensus import Consensus
from examples.contrastive import Contrastive
from examples.own_model import Letters
from examples.threshold_beam import ThresholdBeam
from examples.top_p import TopP

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(cli, checkpoints, manifest, tmp_path):
    """Gives the rows of `asrdecode run` on a family's small checkpoint."""
    shutil.copytree(FOLDER, tmp_path / "examples")

    def rows(family, *overrides):
        model = [f"model.checkpoint={checkpoints[family]}"] if family else []
        cli("run", *model, f"data.path={manifest}", "guard=none", *overrides, "output_dir=out")
        return list(asrdecode.load_run(tmp_path / "out").rows())

    return rows


def texts(model, search, **parts):
    clips = [replace(clip, lang="en") for clip in tiny.clips()]
    return [x.text for x in BareRecognizer(model, search, **parts).transcribe_all(clips)]


def script(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    capsys.readouterr()
    runpy.run_path(str(FOLDER / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.name)
def test_an_example_is_short_and_uses_only_public_names(path):
    assert len(path.read_text().splitlines()) <= 60
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "asrdecode" not in ast.unparse(node) or ast.unparse(node) == "import asrdecode"
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "asrdecode":
            assert node.attr in asrdecode.__all__


@pytest.mark.parametrize(("p", "drawn"), [(0.4, {0}), (0.7, {0, 1}), (0.9, {0, 1, 2})])
def test_top_p_draws_from_the_nucleus_alone(p, drawn):
    network = toys.scripted("attention", [[0.5, 0.3, 0.15, 0.05, 0.0], [0, 0, 0, 0, 1.0]])
    [paths] = network.decode(TopP(p=p, temperature=1.0, best_of=200, nbest=200))
    assert {path.tokens[0] for path in paths} == drawn


def test_a_retry_policy_from_the_command_line(run, models, tmp_path):
    assert len((FOLDER / "wider_when_unsure.py").read_text().splitlines()) < 40
    policy = "+retries.wider._target_=examples.wider_when_unsure.WiderWhenUnsure"
    rows = run("wav2vec2", "search=greedy", policy, "+retries.wider.threshold=1")
    assert [row["pred_text"] for row in rows] == texts(models["wav2vec2"], Beam(beam_size=16))
    metrics = asrdecode.load_run(tmp_path / "out").metrics
    assert (metrics["attempts"], metrics["attempts_unsure"]) == (6, 3)


def test_a_view_from_the_command_line(run):
    rows = run("wav2vec2", "+retries.view._target_=examples.low_pass_view.LowPassView")
    for row in rows:
        plain, view = row["attempts"]
        assert view["reason"] == "low_pass" and plain["kept"] and view["kept"]
        assert view["mean_log_prob"] != plain["mean_log_prob"]


def test_a_scorer_with_a_second_model_from_the_command_line(run, checkpoints, tmp_path):
    scorer = "+scorers.opinion._target_=examples.second_opinion.SecondOpinion"
    rows = run("whisper", scorer, f"+scorers.opinion.model={checkpoints['wav2vec2']}")
    assert any(row["score_parts"]["opinion"] < 0 for row in rows)
    [second] = asrdecode.load_run(tmp_path / "out").provenance["second_models"]
    assert second["checkpoint"] == str(checkpoints["wav2vec2"])


def test_top_p_from_the_command_line(run, models):
    rows = run("whisper", "search=sample", "search._target_=examples.top_p.TopP", "+search.p=1e-6")
    assert [row["pred_text"] for row in rows] == texts(models["whisper"], Greedy())
    assert texts(models["whisper"], Sample()) != texts(models["whisper"], Greedy())


@pytest.mark.parametrize("kind", toys.KINDS)
@pytest.mark.parametrize("keyed", [False, True])
def test_a_pruning_rule_that_drops_nothing_is_the_plain_beam(kind, keyed):
    network, scorers = toys.make(kind), {"history": toys.History(6, keyed=keyed)}
    lax = ThresholdBeam(nbest=4, threshold=math.inf, children=1000)
    toys.assert_same(network.decode(lax, scorers), network.decode(Beam(nbest=4), scorers))


@pytest.mark.parametrize("kind", toys.KINDS)
@pytest.mark.parametrize(
    ("rule", "left"), [({"threshold": 1}, 2), ({"threshold": 2}, 3), ({"children": 1}, 1)]
)
def test_a_pruning_rule_decides_what_survives(kind, rule, left):
    network = toys.scripted(kind, [[0.55, 0.3, 0.1, 0.05, 0.0], [0, 0, 0, 0, 1.0]])
    beam = ThresholdBeam(nbest=4, max_symbols=1, **{"children": 4, **rule})
    assert [path.tokens for path in network.decode(beam)[0]] == [[0], [1], [2]][:left]


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt", "whisper"])
def test_a_pruning_rule_from_the_command_line_keeps_its_beam_size(run, models, family):
    rule = "search._target_=examples.threshold_beam.ThresholdBeam", "+search.threshold=4"
    rows = run(family, *rule, "search.beam_size=6", "search.nbest=6")
    search = ThresholdBeam(beam_size=6, nbest=6, threshold=4)
    assert [row["pred_text"] for row in rows] == texts(models[family], search)
    assert max(len(row.get("nbest", ())) for row in rows) > 4


def test_a_network_of_ones_own_learns_a_clip_and_decodes_it(cli, tmp_path, monkeypatch, capsys):
    shutil.copytree(FOLDER, tmp_path / "examples")
    [clip] = islice(asrdecode.read_manifest(DEMO), 1)
    write_lines(Path("one.jsonl"), [{"audio_filepath": str(clip.audio), "text": clip.text}])
    [said] = script("own_model.py", monkeypatch, capsys, "one.jsonl", "weights.pt")
    assert "the train leaves early so please pack your bags" in said

    own = "model=own", "model._target_=examples.own_model.Letters", "+model.weights=weights.pt"
    cli("run", "-m", *own, "data.path=one.jsonl", "search=greedy,beam", "output_dir=sweep")
    sweep = asrdecode.load_sweep("sweep")
    assert sweep.utterances["pred_text"][1] == said and sweep.runs["wer"].max() <= 20
    stream = asrdecode.Streamer(Recognizer(model := Letters("weights.pt"))).open()
    updates = stream.feed(model.read_clip(clip).numpy()) + stream.finish()
    assert " ".join(filter(None, (update.final.text for update in updates))) == said


@pytest.mark.parametrize("search", [Greedy(), Beam()], ids=toys.label)
@torch.inference_mode()
def test_a_contrasted_score_is_that_of_two_forced_passes(checkpoints, models, search):
    model, clips = Contrastive(checkpoints["whisper"], alpha=0.5, noise=0), tiny.clips()
    found = Recognizer(model, search, language="en").transcribe_all(clips)
    assert [x.text for x in found] != texts(models["whisper"], search)
    for clip, result in zip(clips, found, strict=True):
        tokens, forced = torch.tensor([[tiny.ids(result.nbest[0])]]), []
        for wave in torch.from_numpy(clip.audio), torch.zeros(480_000):
            decoder = model.model.decoder(model.encode([wave]), [asrdecode.Prompt("en")])
            cache, first = decoder.start(1)
            forced.append(decoder.step(cache, torch.cat([first[..., None], tokens], 2))[1][0, 0])
        expert, amateur = forced
        plausible = expert >= expert.amax(1, keepdim=True) - 2.3
        contrast = torch.where(plausible, 1.5 * expert - 0.5 * amateur.clamp(min=-30), -math.inf)
        expected = contrast.log_softmax(1).gather(1, tokens[0].T)[:, 0].tolist()
        assert [x.log_prob for x in result.nbest[0].tokens] == approx(expected, abs=1e-3)


def test_contrastive_decoding_from_the_command_line(run, checkpoints):
    rows = run("whisper", "+model._target_=examples.contrastive.Contrastive", "+model.alpha=1")
    expected = texts(Contrastive(checkpoints["whisper"], alpha=1), Beam())
    assert [row["pred_text"] for row in rows] == expected


def test_consensus_follows_counts_and_scores_and_listens():
    def hypothesis(text, score, count):
        return asrdecode.Hypothesis(text, (), (), {"acoustic": score}, count=count)

    nbest = hypothesis("x y", -1, 1), hypothesis("a", -9, 2), hypothesis("a b c d", -9, 9)
    result, loud = asrdecode.Result("one", nbest), tiny.noise(1)
    assert Consensus(0).rerank(result, loud).text == "a b c d"
    assert Consensus(1).rerank(result, loud).text == "x y"
    assert Consensus(0).rerank(result, loud[:4800]).text == "a"


def test_a_second_pass_from_the_command_line(run, models, tmp_path):
    rows = run("whisper", "search=sample", "+second_pass._target_=examples.consensus.Consensus")
    expected = texts(models["whisper"], Sample(), passes=[Consensus()])
    assert [row["pred_text"] for row in rows] == expected != texts(models["whisper"], Sample())
    passes = asrdecode.load_run(tmp_path / "out").provenance["passes"]
    assert passes == [{"name": "Consensus", "scale": 0.0}]


@pytest.mark.weights
@pytest.mark.parametrize("name", ["top_p.py", "threshold_beam.py", "consensus.py"])
def test_a_script_transcribes_real_speech(name, monkeypatch, capsys):
    clip = next(asrdecode.read_manifest(DEMO))
    assert "pack your bags" in script(name, monkeypatch, capsys, clip.audio)[0].lower()


@pytest.mark.weights
@pytest.mark.parametrize("noise", [0, 0.05])
def test_contrastive_decoding_transcribes_real_speech(noise):
    model = Contrastive("openai/whisper-tiny", noise=noise)
    result = Recognizer(model).transcribe(next(asrdecode.read_manifest(DEMO)))
    assert "pack your bags" in result.text
