"""`tune`, on stored logits in which a name is misspelt."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
import soundfile
import tiny
from omegaconf import OmegaConf
from runs import write_lines

from asrdecode import InputError, load_run, load_sweep
from asrdecode.harness.composing import compose_run
from asrdecode.harness.trials import Objective, Trial, choose, combinations
from asrdecode.tuning.methods import as_overrides, read_methods, read_settings
from asrdecode.tuning.overlap import shared_clips
from asrdecode.tuning.tune import tune

LABELS = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz"]
COMMON = "model.vocabulary=vocab.json search.compiled=false"
NAMES = "hotwords=graph hotwords.file=names.txt hotwords.weight=0,6"


@pytest.fixture(autouse=True)
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vocab.json").write_text(json.dumps(LABELS))
    (tmp_path / "names.txt").write_text("melchizedek\n")
    for name, heard in ("dev", "ask|melkizedek"), ("test", "call|melkizedek"):
        frames = [label for letter in heard for label in (LABELS.index(letter), 0)]
        np.save(f"{name}.npy", 8 * np.eye(len(LABELS), dtype="f")[frames])
        text = heard.replace("lk", "lch").replace("|", " ")
        row = {"id": name, "logits_filepath": f"{name}.npy", "text": text}
        write_lines(tmp_path / f"{name}.jsonl", [row])


def tuned(methods, test="test.jsonl", settings="", **options):
    settings = f"{COMMON} {settings}"
    return tune(methods, "dev.jsonl", test, "out", models="logits", settings=settings, **options)


def test_the_command_chooses_on_dev_reports_on_test_and_resumes(cli, tmp_path):
    (tmp_path / "conf/search").mkdir(parents=True)
    (tmp_path / "conf/search/wide.yaml").write_text("defaults: [beam, _self_]\nbeam_size: 9\n")
    (tmp_path / "methods.yaml").write_text(f"Wide: search=wide\nNames, tuned: {NAMES}\n")
    command = "tune --config-dir conf methods=methods.yaml dev=dev.jsonl test=test.jsonl"
    command = [*command.split(), "models=logits", f"settings={COMMON}", "output_dir=out"]
    assert "Names, tuned" in cli(*command).out
    assert list(load_sweep("out/dev").runs["wer"]) == list(load_sweep("out/test").runs["wer"])
    assert list(load_sweep("out/test").runs["wer"]) == [50, 0]
    assert load_run("out/test/logits/0/0/0").config["search"]["beam_size"] == 9
    tables = tmp_path / "out/report/tables"
    assert "Names, tuned" in (tables / "comparison.tex").read_text()
    assert "hotwords.weight & 6" in (tables / "tuned.tex").read_text()
    assert cli(*command).err.count("finished already") == 4


@pytest.mark.parametrize(("objective", "weight"), [("hotword_recall", 6), ("-wer", 0)])
def test_recall_is_made_highest_and_so_is_a_key_with_a_minus(objective, weight):
    arguments = sys.argv[:]
    [run] = tuned({"Names": NAMES}, objective=objective).finished.values()
    assert run.config["tuned"] == [f"hotwords.weight={weight}"] and sys.argv == arguments


@pytest.mark.parametrize(
    ("metric", "best"),
    [("wer", 1), ("b_wer", 1), ("hotword_f1", 2), ("hotwords_gained", 2), ("-hotword_f1", 2)],
)
def test_each_metric_has_its_direction(metric, best):
    trials = [Trial({"n": n}, {"wer": 5, metric.lstrip("-"): n}) for n in (1, 2)]
    assert Objective(metric).best(trials).settings == {"n": best}


@pytest.mark.parametrize(
    ("rates", "warning"),
    [((5, 4, 6), None), ((5, 6, 4), "n=3 is at the end"), ((4, 4, 4), "equally well")],
)
def test_a_doubtful_choice_is_warned_of(caplog, rates, warning):
    metrics = [{"wer": rates[n - 1]} for n in (3, 1, 2)]
    choose("m", combinations({"n": ["3", "1", "2"]}), lambda points: metrics, Objective())
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("method", "settings", "remedy"),
    [
        ("lm.path=words.arpa", "", "lm=ngram"),
        ("lm.weight=1,2", "lm.path=words.arpa", "lm=ngram"),
        ("", "lm.path=words.arpa", "lm=ngram"),
        ("hotwords.file=names.txt", "", "hotwords=graph"),
        ("hotwords=prompt hotwords.weight=1,2", "", "hotwords=graph"),
        ("lm=none lm.path=words.arpa", "", "lm=ngram"),
        ("search.patience=1,2", "", "a model of the kind attention"),
        ("stream.left_ms=500", "", "stream.chunk_ms"),
        ("stress.noise=cafe.wav", "", "stress.snr_db"),
        ("grammar.tolerance=1,2", "", "grammar.pattern"),
    ],
)
def test_a_setting_that_decoding_would_ignore_is_refused(method, settings, remedy, tmp_path):
    with pytest.raises(InputError, match=f"does not change decoding without {remedy}"):
        tuned({"Method": method}, settings=settings)
    assert not (tmp_path / "out").exists()


def test_a_method_with_a_hotword_scorer_and_no_list_is_refused():
    with pytest.raises(InputError, match="no hotwords to look for"):
        tuned({"Names": "hotwords=graph"})


def test_a_baseline_may_have_a_list_that_is_only_counted():
    for sweep in (
        tuned({"Beam": "hotwords=none hotwords.file=names.txt"}),
        tuned({"Beam": ""}, settings="hotwords.file=names.txt"),
    ):
        assert list(sweep.runs["hotword_recall"]) == [0]


def test_the_table_says_when_a_set_is_not_held_out(tmp_path, caplog):
    caption = "not held out: the development set has 1 of its clips"
    tuned({"Names": NAMES}, test="dev.jsonl")
    assert caption in (tmp_path / "out/report/report.md").read_text() and "share" in caplog.text
    tuned({"Names": NAMES})
    assert "held out" not in (tmp_path / "out/report/report.md").read_text()


def test_shared_clips_are_known_by_their_sound(tmp_path):
    samples = (tiny.noise(3) * 2**14).astype(np.int16)
    soundfile.write("a.wav", samples, 16_000)
    soundfile.write("cut.flac", samples[16_000:32_000], 16_000)
    soundfile.write("other.wav", tiny.noise(3, seed=5), 16_000)
    shutil.copy("a.wav", "copy.wav")
    dev = {"id": "same id", "audio_filepath": "a.wav", "offset": 1, "duration": 1}
    rows = [
        {"id": "whole", "audio_filepath": str(tmp_path / "a.wav")},
        {"id": "copy", "audio_filepath": "copy.wav", "offset": 1.5, "duration": 1},
        {"id": "cut", "audio_filepath": "cut.flac"},
        {"id": "next", "audio_filepath": "a.wav", "offset": 2, "duration": 1},
        {"id": "same id", "audio_filepath": "other.wav"},
        {"id": "absent", "audio_filepath": "absent.wav"},
    ]
    manifests = write_lines(tmp_path / "a.jsonl", [dev]), write_lines(tmp_path / "b.jsonl", rows)
    assert shared_clips(*manifests) == ["whole", "copy", "cut"]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (r"grammar.pattern=call\s\w+", [r"call\s\w+"]),
        (r"grammar.pattern=\(\d{1,3}", [r"\(\d{1,3}"]),
        (r"grammar.pattern='a b\.',c", [r"a b\.", "c"]),
        (r"lm.path=C:\lms\a.arpa,b.arpa", [r"C:\lms\a.arpa", "b.arpa"]),
        ('model.context="Ann, Bob"', ["Ann, Bob"]),
        ("model.context=O'Brien's", ["O'Brien's"]),
        ("\"model.context='a (b)'\"", ["a (b)"]),
        ('+mine="a, b",c', ["a, b", "c"]),
        ("hotwords.phrases=[New York,Zoë],['a, b']", [["New York", "Zoë"], ["a, b"]]),
        ("search.beam_size='range(2,4)'", [2, 3]),
    ],
)
def test_a_value_reaches_the_config_as_it_was_written(written, values):
    [key] = axes = read_settings("here", written)
    configs = (compose_run(as_overrides(point))[0] for point in combinations(axes))
    assert [OmegaConf.select(OmegaConf.create(c), key.lstrip("+")) for c in configs] == values


def test_names_stay_as_they_were_written(tmp_path):
    (tmp_path / "m.yaml").write_bytes(b"\xef\xbb\xbf---\r\nNo:\r\n1.10: seed=1\r\n1.1: seed=2\r\n")
    assert [method.name for method in read_methods("m.yaml")] == ["No", "1.10", "1.1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A: seed=2", "the name 'A' is used twice"),
        ("B: seed=1 seed=2", "seed is set twice"),
        ("B: seed=1, 2", "no space after"),
        ('B: label="x y', "is not closed"),
        ("B: hotwords.phrases=[a seed=1", "do not match"),
        ("B: data.path=other.jsonl", "cannot be set here"),
        ("B:\N{NO-BREAK SPACE}model.context=Names: Ann: Bob", "not allowed here"),
        ("B: {seed: 1}", "write a line for each method"),
        ("B: search.beam=3", "there is no setting search.beam"),
    ],
)
def test_a_mistake_in_the_methods_file_is_named_with_its_line(tmp_path, line, message):
    (tmp_path / "m.yaml").write_text(f"A: seed=1\n{line}\n")
    with pytest.raises(InputError, match=f"m.yaml, line 2: .*{re.escape(message)}"):
        tuned("m.yaml")
