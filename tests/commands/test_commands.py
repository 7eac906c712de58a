"""The command line, on small checkpoints."""

import json
import subprocess
import sys

import pytest
import torch
import yaml

from asrdecode import Beam, Recognizer, load_run
from asrdecode.commands.arguments import split_arguments
from asrdecode.commands.main import COMMANDS
from asrdecode.models import kept, registry


def test_run_prints_a_table_and_stores_its_config(cli, wav2vec2, manifest, tmp_path):
    folder = tmp_path / "a run, é=1"
    out = cli("run", *wav2vec2, f"data.path={manifest}", "data.limit=2", f"output_dir={folder}").out
    run = load_run(folder)
    assert f"{run.metrics['wer']:.2f}" in out and "normalizer=basic" in out
    assert (run.metrics["utterances"], run.config["search"]["beam_size"]) == (2, 4)


def test_run_decodes_the_demo_clips_by_default(cli, wav2vec2, tmp_path):
    cli("run", *wav2vec2, "search=greedy")
    [folder] = (tmp_path / "outputs").iterdir()
    assert [load_run(folder).metrics[key] for key in ("utterances", "failed")] == [12, 0]


def test_the_checkpoint_that_was_identified_is_the_one_that_loads(
    cli, wav2vec2, manifest, monkeypatch
):
    """Opening a name again asks the hub again, whose branch may have moved."""
    opened, open_once = [], registry._open
    monkeypatch.setattr(kept, "_models", {})
    monkeypatch.setattr(
        registry, "_open", lambda *given: opened.append(open_once(*given)) or opened[-1]
    )
    cli("transcribe", "clip0.wav", *wav2vec2)
    [checkpoint], [loaded] = opened, kept._models.values()
    assert loaded.model.checkpoint is checkpoint


def test_a_sweep_point_equals_the_same_run_alone(cli, wav2vec2, manifest, tmp_path):
    common = [*wav2vec2, f"data.path={manifest}", "search.beam_size=3"]
    out = cli("run", "-m", *common, "search=greedy,beam", "output_dir=sweep").out
    assert [line.split()[:2] for line in out.splitlines()[2:4]] == [["0", "greedy"], ["1", "beam"]]
    cli("run", *common, "output_dir=alone")
    swept, alone = (
        [(row["pred_text"], row["score"]) for row in load_run(tmp_path / name).rows()]
        for name in ("sweep/1", "alone")
    )
    assert swept == alone


def test_a_failed_point_is_a_row_and_the_others_run(cli, wav2vec2, manifest, tmp_path):
    arguments = [
        *wav2vec2,
        f"data.path={manifest}",
        "search=speculative,greedy",
        "output_dir=sweep",
    ]
    out, err = cli("run", "-m", *arguments, fails=True)
    assert "0 failed" in out and "works with attention models" in err
    assert "attention" in json.loads((tmp_path / "sweep/0/failure.json").read_text())["error"]
    assert load_run(tmp_path / "sweep/1").metrics["failed"] == 0


def test_transcribe_prints_the_text_alone(cli, wav2vec2, models, manifest):
    expected = Recognizer(models["wav2vec2"], Beam()).transcribe("clip0.wav").text
    assert cli("transcribe", "clip0.wav", *wav2vec2).out == expected + "\n"
    row = json.loads(cli("transcribe", "clip0.wav", *wav2vec2, "format=json").out)
    assert " ".join(word["text"] for word in row["words"]) == expected


def test_transcribe_goes_on_past_a_bad_file(cli, wav2vec2, manifest):
    out, err = cli("transcribe", "absent.wav", "clip0.wav", *wav2vec2, fails=True)
    assert out.startswith("clip0.wav\t") and "absent.wav: No such file" in err


def test_score_sweeps_over_systems(cli, tmp_path):
    for name, text in {"ref": "a b c d", "good": "A b c d.", "bad": "a x c"}.items():
        (tmp_path / f"{name}.tsv").write_text(f"1\t{text}\n")
    cli("score", "-m", "ref=ref.tsv", "hyp=good.tsv,bad.tsv", "output_dir=out")
    assert [load_run(tmp_path / "out" / name).metrics["wer"] for name in "01"] == [0, 50]


def test_a_users_own_scorer_and_config_folder_work(cli, wav2vec2, manifest, tmp_path):
    (tmp_path / "own_scorer.py").write_text(
        "import asrdecode\n"
        "class Twice(asrdecode.LengthBonus):\n"
        "    def gains(self, state, log_probs): return 2 * state\n"
    )
    (tmp_path / "conf/search").mkdir(parents=True)
    (tmp_path / "conf/search/wide.yaml").write_text("defaults: [beam, _self_]\nbeam_size: 9\n")
    scorer = ["+scorers.twice._target_=own_scorer.Twice", "+scorers.twice.weight=0.25"]
    own = ["--config-dir", "conf", "search=wide", *scorer]
    cli("run", *wav2vec2, f"data.path={manifest}", *own, "output_dir=out")
    run = load_run(tmp_path / "out")
    assert run.provenance["search"]["beam_size"] == 9
    assert all(row["score_parts"]["twice"] >= len(row["pred_text"]) / 2 > 0 for row in run.rows())


@pytest.fixture
def with_own(cli, wav2vec2, manifest, tmp_path):
    """Runs with one config file of the user's."""

    def run(group, content, fails=False):
        (tmp_path / "conf" / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / "conf" / group / "own.yaml").write_bytes(content)
        own = "--config-dir", "conf", f"{group}=own"
        return cli("run", *wav2vec2, *own, "output_dir=out", fails=fails).err

    return run


def test_a_data_config_needs_only_a_path_and_a_misspelt_key_is_named(with_own, tmp_path):
    assert "did you mean data.limit?" in with_own("data", b"path: manifest.jsonl\nlimt: 1", True)
    with_own("data", b"path: manifest.jsonl")
    assert load_run(tmp_path / "out").metrics["utterances"] == 3


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"---\n"])
def test_a_header_counts_however_it_was_saved(with_own, start, tmp_path):
    with_own("experiment", start + b"# @package _global_\nseed: 17")
    assert load_run(tmp_path / "out").config["seed"] == 17


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"---\n"])
def test_a_config_without_a_header_may_start_as_editors_save_it(with_own, start, tmp_path):
    with_own("search", start + b"defaults: [beam, _self_]\nbeam_size: 3")
    assert load_run(tmp_path / "out").config["search"]["beam_size"] == 3


def test_the_projects_experiments_are_choices(cli):
    assert yaml.safe_load(cli("run", "experiment=beams", "--cfg", "job").out)["guard"] == {}
    assert "the choices are beams, demo" in cli("run", "experiment=bean", fails=True).err


@pytest.mark.parametrize("start", [b"", b"defaults: [override /search: greedy]\n"])
def test_an_experiment_that_would_change_nothing_is_refused(with_own, start):
    assert "@package _global_" in with_own("experiment", start + b"seed: 1", fails=True)


def test_a_config_that_is_not_utf8_is_named(with_own):
    assert "own.yaml, line 2: not UTF-8" in with_own("search", b"a: 1\n# Zo\xeb", fails=True)


@pytest.mark.parametrize(
    ("typed", "phrases"),
    [
        ("[New York, Zoë,O'Brien :2,007]", ["New York", "Zoë", "O'Brien :2", "007"]),
        ("[Ann,'a, b']", ["Ann", "a, b"]),
        ("[]", []),
    ],
)
def test_phrases_need_no_quotes(cli, typed, phrases):
    out = cli("run", "hotwords=graph", f"hotwords.phrases={typed}", "--cfg", "job").out
    assert yaml.safe_load(out)["hotwords"]["phrases"] == phrases


def test_lists_of_phrases_can_be_swept():
    [argument], _ = split_arguments(["hotwords.phrases=[Zoë,A b],[Bob]"])
    assert argument == "hotwords.phrases=['Zoë','A b'],['Bob']"


def test_a_sweep_names_the_earlier_runs_that_it_replaces_and_leaves(cli, tmp_path):
    (tmp_path / "a.tsv").write_text("1\tword")
    sweep = "score", "-m", "ref=a.tsv", "hyp=a.tsv", "output_dir=out"
    for _ in range(2):
        assert "warning" not in cli(*sweep, "normalizer=none,basic").err
    err = cli(*sweep, "normalizer=basic").err
    assert "which has normalizer=none" in err and "also holds '1'" in err
    assert "baseline=(default)" in cli(*sweep, "normalizer=basic", "baseline=a.tsv").err


def test_transcribe_keeps_a_reference_that_lies_beside_the_audio(cli, wav2vec2, manifest, tmp_path):
    (tmp_path / "clip0.txt").write_text("what was said")
    for _ in range(2):
        cli("transcribe", "clip0.wav", *wav2vec2, "output_dir=.")
    assert [path.read_text() for path in tmp_path.glob("*.bak")] == ["what was said"]
    assert (tmp_path / "clip0.txt").read_text() == cli("transcribe", "clip0.wav", *wav2vec2).out


MISTAKES = [
    ("data.path=absent.jsonl", "absent.jsonl: No such file"),
    ("data.path=clip0.wav", "clip0.wav, line 1: not UTF-8"),
    ("data.limit=0", "data.limit must be at least 1"),
    ("search=bean", "there is no search=bean; the choices are beam, greedy, sample"),
    ("search.beam=3", "there is no setting search.beam"),
    ("search.beam_size=wide", "search.beam_size must be a whole number"),
    ("search.beam_size=100000", "must be at most 1024"),
    ("search.beam_size=2,3", "add -m"),
    ("search=speculative", "works with attention models"),
    ("hotwords=canary", "works with attention models"),
    ("hotwords=prompt", "takes no prompt"),
    ("normalizer=fancy", "normalizer must be one of none, lowercase, basic"),
    ("model.checkpoint=./absent", "cannot load the model"),
    ("output_dir=clip0.wav/out", "not a folder that can be written to"),
    ("+scorers.mine._target_=absent.Class", "cannot build mine"),
    ("cache=maybe", "cache must be auto, true or false"),
    ("cache_gb=-1", "cache_gb must be at least 0"),
    ("shard=1", "with shards=1, shard must be at most 0"),
    ("stress.snr_db=loud", "stress.snr_db must be a number"),
    ("stress.noise=absent.wav", "absent.wav: No such file"),
    ("model=openai/whisper-tiny", "write model.checkpoint=openai/whisper-tiny"),
    ("~model.checkpoint", "give model="),
    ("--resolve", "goes with --cfg"),
    ("--beam", "no option --beam"),
    ("stray", "'stray' is not a setting"),
    *[("device=cuda", "PyTorch finds no GPU")] * (not torch.cuda.is_available()),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_gets_one_line_before_a_model_loads(cli, wav2vec2, manifest, mistake, message):
    out, err = cli("run", *wav2vec2, mistake, fails=True)
    assert out == "" and len(err.splitlines()) == 1, err
    assert err.startswith("asrdecode: error: ") and message in err


def test_a_setting_that_must_be_given_is_named(cli):
    assert "give hyp=" in cli("score", "ref=a.tsv", fails=True).err


def test_help_lists_settings_without_importing_torch():
    program = f"""
import sys
sys.modules["torch"] = sys.modules["hydra"] = None
from asrdecode.commands.main import main
sys.exit(main([]) + sum(main([name, "--help"]) for name in {list(COMMANDS)}))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "output_dir" in result.stdout and "parakeet_tdt" in result.stdout


def test_lm_builds_compiles_and_measures_an_lm_that_run_takes(cli, wav2vec2, manifest, tmp_path):
    (tmp_path / "a text.txt").write_text("The tall tree.\nA tree!\n")
    assert "7 1-grams, 6 2-grams" in cli("lm", "text=a text.txt", "output=w.arpa", "order=2").out
    cli("lm", "path=w.arpa", "output=w.safetensors")
    arpa, compiled = (
        cli("lm", f"path=w.{x}", "text=a text.txt").out for x in ("arpa", "safetensors")
    )
    assert arpa == compiled and "0 unknown of 5 in 2 sentences" in arpa
    cli("lm", "text=a text.txt", "output=t.arpa", *wav2vec2)
    lms = ["lm=ngram", "lm.path=w.safetensors,t.arpa", "output_dir=out"]
    err = cli("run", "-m", *wav2vec2, f"data.path={manifest}", *lms).err
    assert "over 4 words" in err and "over 7 tokens" in err
    assert all(
        row["score_parts"]["lm"] for x in "01" for row in load_run(tmp_path / "out" / x).rows()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["text=a.txt"], "give text= and output= to build"),
        (["text=a.txt", "output=a.arpa", "unit=tokens"], "unit=tokens needs model="),
        (["path=a.arpa", "output=a.safetensors", "order=2"], "order is for building"),
        (["path=a.arpa", "output=a.safetensors", "unit=words"], "compiled as it stands"),
        (["text=a.txt", "output=a.arpa", "unit=words", "model=wav2vec2"], "needs no model"),
        (["text=a.txt", "output=a.arpa"], "a.txt: No such file"),
    ],
)
def test_lm_says_what_it_lacks(cli, arguments, message):
    assert message in cli("lm", *arguments, fails=True).err


def test_a_hotword_scorer_without_a_list_is_refused(cli, wav2vec2, manifest, tmp_path):
    for command in ["run", f"data.path={manifest}"], ["transcribe", "clip0.wav"]:
        assert "no hotwords" in cli(*command, *wav2vec2, "hotwords=graph", fails=True).err
    assert "no hotwords" not in cli("run", *wav2vec2, "data.limit=1", "hotwords=graph").err
    (tmp_path / "empty.txt").write_text("# none yet\n")
    empty = "hotwords=graph", "hotwords.file=empty.txt"
    assert "empty.txt holds no phrase" in cli("transcribe", "clip0.wav", *wav2vec2, *empty).err


def test_score_and_report_do_not_import_torch(tmp_path):
    (tmp_path / "ref.tsv").write_text("a\task ann\n")
    script = (
        "import sys; from asrdecode.commands.main import main;"
        "assert not main(['score', 'ref=ref.tsv', 'hyp=ref.tsv', 'output_dir=out']);"
        "assert not main(['report', 'runs=out', 'output_dir=paper']);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_users_own_retry_policy_is_counted_by_its_reason(cli, wav2vec2, manifest, tmp_path):
    (tmp_path / "own_retry.py").write_text(
        "import dataclasses, asrdecode\n"
        "class Again(asrdecode.Retry):\n"
        "    def propose(self, attempts):\n"
        "        if len(attempts) == 1:\n"
        "            return dataclasses.replace(attempts[0].request, reason='again')\n"
    )
    policy = "+retries.mine._target_=own_retry.Again"
    cli("run", *wav2vec2, f"data.path={manifest}", policy, "output_dir=out")
    run = load_run(tmp_path / "out")
    assert [run.metrics[f"attempts{end}"] for end in ("", "_again", "_loop")] == [6, 3, 0]
    assert run.provenance["retries"] == [{"name": "Again"}]
