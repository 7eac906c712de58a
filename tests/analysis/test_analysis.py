"""Sweeps as DataFrames, whose fault an error is, and sclite's formats."""

import random
import re
import shutil
import subprocess

import jiwer
import pytest
import toys
from runs import scored, write_lines

import asrdecode
from asrdecode import Beam, Greedy, InputError, Recognizer, load_sweep

KINDS = ("substitutions", "deletions", "insertions")
REFERENCES = [
    {"id": f"u{n}", "text": "one two Ann four", "rare_words": ["Ann"], "hotwords": ["Ann"]}
    | {"speaker": f"s{n % 12}", "lang": "en" if n < 20 else "de", "duration": 1 + n / 4}
    for n in range(24)
]
RIGHT, WRONG = "one two Ann four", "one two an four more"


@pytest.fixture
def sweep(tmp_path):
    scored(tmp_path / "2", REFERENCES, [WRONG] * 20 + [RIGHT] * 4, "weight=0", "model=x")
    scored(tmp_path / "10", REFERENCES[::-1], [RIGHT] * 23 + [""], "weight=1.5", "model=x")
    return load_sweep(tmp_path)


def test_a_sweep_is_a_table_of_runs_and_one_of_utterances(sweep):
    assert list(sweep.runs.index) == ["2", "10"] and sweep.settings == ["weight"]
    totals = sweep.utterances.groupby("weight")[["errors", "reference_words"]].sum()
    assert totals.to_dict("list") == {"errors": [40, 4], "reference_words": [96, 96]}
    for metric in "wer", "cer", "u_wer", "b_wer", "hotword_recall", "insertion_rate":
        assert list(sweep.intervals(metric)["value"]) == pytest.approx(list(sweep.runs[metric]))


def test_a_comparison_pairs_utterances_by_id(sweep):
    row = sweep.compare().loc["10"]
    assert (row["baseline"], row["change"]) == ("2", pytest.approx(-37.5))
    assert row["low"] < row["change"] < row["high"] < 0 and row["p"] < 0.01
    assert sweep.compare(10).loc["2", "change"] == pytest.approx(37.5)
    assert sweep.changed(10)["change"].to_dict() == {f"u{n}": -2 if n else 2 for n in range(20)}


def test_runs_on_other_references_are_not_compared(sweep, tmp_path):
    scored(tmp_path / "11", REFERENCES[:9], [RIGHT] * 9)
    scored(tmp_path / "12", REFERENCES, [RIGHT] * 24, normalizer="none")
    sweep = load_sweep(tmp_path)
    assert list(sweep.compare().index) == ["10"]
    assert list(sweep.intervals()["resampled"]) == ["speakers"] * 2 + ["utterances", "speakers"]
    with pytest.raises(InputError, match="no baseline with the same references"):
        sweep.changed(11)


def test_a_run_that_lacks_clips_is_compared_on_the_others(tmp_path):
    scored(tmp_path / "b-whole", REFERENCES, [WRONG] * 12 + [RIGHT] * 12)
    rows = [{"id": f"u{n}", "text": WRONG if n < 12 else RIGHT} for n in range(2, 16)]
    asrdecode.score(
        tmp_path / "ref.jsonl", write_lines(tmp_path / "part.jsonl", rows), tmp_path / "a-part"
    )
    sweep = load_sweep(tmp_path)
    assert sweep.baselines() == {"a-part": "b-whole"} and "failed" in repr(sweep)
    for changes in sweep.compare(), sweep.compare("a-part", "hotword_recall"):
        assert changes[["change", "p", "utterances"]].values.tolist() == [[0, 1, 14]]
    assert sweep.changed("a-part").empty
    again = scored(tmp_path / "c", REFERENCES, [RIGHT] * 24, baseline=tmp_path / "a-part")
    assert again.metrics["hotwords_gained"] == 10


def test_runs_that_share_no_decoded_clip_have_no_change(tmp_path):
    ref = write_lines(tmp_path / "ref.jsonl", REFERENCES)
    for name, rows in ("a", REFERENCES[:12]), ("b", REFERENCES[12:]):
        asrdecode.score(ref, write_lines(tmp_path / "hyp.jsonl", rows), tmp_path / name)
    changes = load_sweep(tmp_path).compare()
    assert changes["utterances"].item() == 0 and changes[["change", "p"]].isna().all(axis=None)
    assert "no output for 12 of the clips" in asrdecode.report(tmp_path, tmp_path / "o").read_text()


def test_slices(sweep):
    by_language = sweep.slices("language").loc["2"]
    assert by_language[["utterances", "value"]].to_dict("index") == {
        "de": {"utterances": 4, "value": 0},
        "en": {"utterances": 20, "value": 50},
    }
    lengths = {"under 2 s": 4, "2 to 5 s": 12, "5 to 10 s": 8}
    assert sweep.slices("length").loc["10"]["utterances"].to_dict() == lengths
    assert sweep.slices("speaker", "b_wer").loc[("10", "s0"), "value"] == 50


def test_rows_that_have_only_their_word_errors_are_counted_again(sweep, tmp_path):
    rows = [{k: x for k, x in row.items() if k != "counts"} for row in sweep.finished["2"].rows()]
    write_lines(tmp_path / "2/hypotheses.jsonl", rows)
    for metric in "wer", "cer", "b_wer":
        assert load_sweep(tmp_path).intervals(metric).equals(sweep.intervals(metric))


def test_a_damaged_run_is_a_row_with_its_cause(sweep, tmp_path):
    (tmp_path / "2/hypotheses.jsonl").write_text("{\n")
    assert "line 1: not valid JSON" in load_sweep(tmp_path).runs["error"]["2"]
    with pytest.raises(InputError, match="no such folder"):
        load_sweep(tmp_path / "absent")


def test_oracle_wer_takes_the_best_of_each_list(models, manifest, tmp_path):
    recognizer = Recognizer(models["parakeet_ctc"], Beam(nbest=4))
    clips = list(asrdecode.read_manifest(manifest))
    rows = [
        {"audio_filepath": str(clip.audio), "text": result.nbest[-1].text}
        for clip, result in zip(clips, recognizer.transcribe_all(clips), strict=True)
    ]
    run = asrdecode.run(recognizer, write_lines(manifest, rows), tmp_path / "out")
    assert run.metrics["wer"] > run.metrics["oracle_wer"] == 0
    assert load_sweep(run.folder).intervals("oracle_wer")["value"].item() == 0


@pytest.mark.parametrize("family", ["parakeet_ctc", "parakeet_tdt"])
def test_an_error_is_the_searchs_if_the_reference_outscores_the_output(
    models, manifest, tmp_path, family
):
    model, clip = models[family], next(asrdecode.read_manifest(manifest))
    best_path = {"merge": "max"} if family == "parakeet_tdt" else {}
    greedy = Recognizer(model, Beam(beam_size=1, **best_path))
    wide = Recognizer(model, Beam(beam_size=32, **best_path))
    output, better = greedy.transcribe(clip), wide.transcribe(clip)
    assert better.nbest[0].score > output.nbest[0].score and better.text != output.text
    texts = [better.text, "zq zq zq", "ßø", output.text]
    rows = [{"id": n, "audio_filepath": str(clip.audio), "text": x} for n, x in enumerate(texts)]
    run = asrdecode.run(greedy, write_lines(manifest, rows), tmp_path / "out", diagnose=True)
    assert [row.get("fault") for row in run.rows()] == ["search", "model", "model", None]
    assert (run.metrics["search_errors"], run.metrics["model_errors"]) == (1, 2)


def test_a_decoder_that_prefers_punctuation_is_still_held_to_the_reference(models, manifest):
    model = models["whisper"]
    marks = {x: 30.0 for x, piece in enumerate(model.vocabulary.pieces) if piece in (b".", b" ")}
    recognizer = Recognizer(model, scorers={"marks": toys.Fixed(marks)})
    batch = next(recognizer.encode([next(asrdecode.read_manifest(manifest))]))
    [found] = recognizer.align(batch, ["tall tree"])
    assert marks and re.findall(r"\w+", found.text.lower()) == ["tall", "tree"]


def sclite(folder, *arguments):
    program = ["sclite"] if shutil.which("sclite") else ["sctk", "sclite"]
    if not shutil.which(program[0]):
        pytest.skip("needs NIST's sclite")
    options = ["-e", "utf-8", "-s", "-o", "pralign", "stdout"]
    done = subprocess.run([*program, *arguments, *options], cwd=folder, capture_output=True)
    assert done.returncode == 0 and not re.search(b"(?i)error|warning", done.stderr), done.stderr
    scores = re.findall(rb"Scores: \(#C #S #D #I\) \d+ (\d+) (\d+) (\d+)", done.stdout)
    return [sum(int(row[at]) for row in scores) for at in range(3)]


TRN, CTM = "-r ref.trn trn -h hyp.trn trn -i spu_id", "-r ref.stm stm -h hyp.ctm ctm"


def test_counts_agree_with_jiwer_and_sclite_on_a_published_system(shared_data, tmp_path):
    folder = shared_data / "scoring"
    run = asrdecode.score(
        folder / "refs.tsv", min(folder.glob("*.hyp.tsv")), tmp_path, normalizer="none"
    )
    errors = sum(run.metrics[kind] for kind in KINDS)
    found = jiwer.process_words(*([row[x] for row in run.rows()] for x in ("text", "pred_text")))
    assert sum(getattr(found, kind) for kind in KINDS) == errors
    asrdecode.export(run, tmp_path)
    theirs = sclite(tmp_path, *TRN.split())
    assert theirs == [run.metrics[f"u_{x}"] + run.metrics[f"b_{x}"] for x in KINDS]
    assert sum(theirs) == errors


def test_sclite_takes_any_word_or_id_as_text(cli, tmp_path):
    words = [*"{a/b}@*Éé\\", "(uh)", ";;", "<x>", "5%", "日本", "a-"]
    draws, ids = random.Random(0), ["A", "a", "a b", "(x)", "a-b_c", "é/1", ";;"]
    references = [{"id": x, "speaker": x, "text": " ".join(draws.sample(words, 16))} for x in ids]
    texts = [" ".join(["new", *row["text"].split()[1:-1]]) for row in references]
    run = scored(tmp_path / "run", references, ["", *texts[1:]], normalizer="none")
    cli("export", "run=run", "output_dir=out")
    assert sclite("out", *TRN.split()) == [run.metrics[kind] for kind in KINDS] == [6, 23, 0]


@pytest.mark.parametrize("normalizer", ["basic", "english"])
def test_ctm_scores_as_trn_does(models, manifest, tmp_path, normalizer):
    (tmp_path / "clip1.wav").unlink()
    recognizer = Recognizer(models["wav2vec2"], Greedy())
    run = asrdecode.run(recognizer, manifest, tmp_path / "run", normalizer=normalizer)
    asrdecode.export(run.folder, tmp_path)
    expected = [run.metrics[kind] for kind in KINDS]
    assert sclite(tmp_path, *CTM.split()) == sclite(tmp_path, *TRN.split()) == expected


def test_an_export_names_an_earlier_runs_times(models, manifest, tmp_path, caplog):
    timed = asrdecode.run(Recognizer(models["wav2vec2"]), manifest, tmp_path / "timed")
    assert len(asrdecode.export(timed, tmp_path / "out")) == 4
    asrdecode.export(scored(tmp_path / "texts", REFERENCES, [RIGHT] * 24), tmp_path / "out")
    assert "hyp.ctm is from something else" in caplog.text and (tmp_path / "out/hyp.ctm").exists()
