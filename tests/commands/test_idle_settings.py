"""A setting that asks for something takes effect, or is refused."""

import json

import numpy as np
import pytest
from runs import write_lines

from asrdecode import Beam, InputError, Recognizer, Sample, Stress, load_run
from asrdecode.harness.composing import compose_run
from asrdecode.harness.idle import idle_keys

LABELS = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz"]
LOGITS = "model=logits", "model.vocabulary=vocab.json", "data.path=set.jsonl", "output_dir=out"
RUN = "run", *LOGITS, "search=greedy"


@pytest.fixture(autouse=True)
def a_set(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps(LABELS))
    np.save(tmp_path / "a.npy", 8 * np.eye(len(LABELS), dtype="f")[[2, 15, 0, 15]])
    write_lines(tmp_path / "set.jsonl", [{"id": "a", "logits_filepath": "a.npy", "text": "ann"}])


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ("search=greedy search.beam_size=8", "search.beam_size"),
        ("search.max_tokens=9", "search.max_tokens"),
        ("search.merge=max", "search.merge"),
        ("lm=llm search=greedy", "lm"),
        ("lm=neural lm.mode=rescore lm.context=8", "lm.context"),
        ("fallback=escalate fallback.temperatures=[0.5]", "fallback.temperatures"),
        ("fallback=escalate fallback.drop_earlier=retry", "fallback.drop_earlier"),
        ("second_pass=mbr search.beam_size=1", "second_pass"),
        ("second_pass=mbr search=sample second_pass.scale=2", "second_pass.scale"),
        ("stream.chunk_ms=500 stream.endpointing=false stream.idle_ms=900", "stream.idle_ms"),
        ("stream.chunk_ms=500 stream.clear_ms=900", "stream.clear_ms"),
        ("stream.chunk_ms=500 stream.token_bonus=1 search=greedy", "stream.token_bonus"),
        ("search.speech_bonus=0 search.length_penalty=0 lm.weight=0 fallback=escalate", None),
        ("search=sample second_pass=mbr lm=llm stream.settle_ms=null", None),
        ("search._target_=examples.threshold_beam.ThresholdBeam search.patience=2", None),
    ],
)
def test_a_key_is_idle_if_it_is_on_and_nothing_reads_it(settings, key):
    config, _ = compose_run([*LOGITS, *settings.split()])
    assert list(idle_keys([config])) == ([key] if key else [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lm.path=words.arpa", "lm.path does not change decoding without lm=ngram"),
        ("-m lm.weight=0,1,2", "lm.weight does not change decoding without lm=ngram"),
        ("-m search.beam_size=2,4", "without search=beam"),
        ("-m search.max_tokens=null,5", "without a model of the kind attention"),
        ("objective=cer", "objective does nothing"),
        ("+data.pth=other.jsonl", "did you mean data.path?"),
        ("+beam_size=8", "did you mean search.beam_size?"),
    ],
)
def test_a_run_or_a_sweep_with_an_idle_key_is_refused_at_once(cli, tmp_path, arguments, message):
    assert message in cli(*RUN, *arguments.split(), fails=True).err
    assert not (tmp_path / "out").exists()


def test_a_sweep_in_which_some_point_reads_a_key_runs(cli, checkpoints, manifest, tmp_path):
    both = f"model.checkpoint={checkpoints['wav2vec2']},{checkpoints['whisper']}"
    search = "search.patience=2", "search.compiled=false", "search.max_tokens=4"
    cli("run", "-m", both, *search, f"data.path={manifest}", "data.limit=1", "output_dir=out")
    assert [load_run(tmp_path / "out" / name).metrics["failed"] for name in "01"] == [0, 0]


def test_an_added_key_may_be_a_label_or_be_interpolated(cli, tmp_path):
    cli(*RUN, "+trial=1", "+limit=1", "data.limit=${limit}")
    assert load_run(tmp_path / "out").metrics["wer"] == 0


def test_a_list_without_a_scorer_is_allowed_only_where_it_is_counted(cli, tmp_path):
    cli(*RUN, "hotwords.phrases=[Ann]")
    assert load_run(tmp_path / "out").metrics["hotword_recall"] == 100
    transcribe = "transcribe", "a.npy", *LOGITS[:2]
    assert "hotwords=graph" in cli(*transcribe, "hotwords.phrases=[Ann]", fails=True).err
    write_lines(tmp_path / "set.jsonl", [{"id": "a", "logits_filepath": "a.npy"}])
    assert "hotwords=graph" in cli(*RUN, "hotwords.phrases=[Ann]", fails=True).err


@pytest.mark.parametrize("setting", ["search.nbest=2", "data.limit=1"])
def test_transcribe_refuses_what_it_would_not_show_or_read(cli, setting):
    err = cli("transcribe", "a.npy", *LOGITS[:2], setting, fails=True).err
    assert f"{setting.partition('=')[0]} does not change" in err


@pytest.mark.parametrize(
    ("family", "search", "kind"),
    [
        ("wav2vec2", Beam(patience=2), "attention"),
        ("wav2vec2", Sample(length_penalty=0.6), "attention"),
        ("whisper", Beam(speech_bonus=5), "transducer"),
        ("parakeet_tdt", Beam(skip_above=0.99), "ctc"),
    ],
)
def test_python_refuses_a_search_setting_of_another_kind_of_model(models, family, search, kind):
    with pytest.raises(InputError, match=f"works with {kind} models"):
        Recognizer(models[family], search)


def test_a_noise_needs_its_level_at_some_point(cli, wav2vec2, manifest, tmp_path):
    with pytest.raises(InputError, match="without stress.snr_db"):
        Stress(noise=tmp_path / "clip1.wav")
    run = "run", "-m", *wav2vec2, "search=greedy", f"data.path={manifest}", "data.limit=1"
    cli(*run, "stress.noise=clip1.wav", "stress.snr_db=null,0", "output_dir=out")
    clean, noisy = (next(iter(load_run(tmp_path / "out" / name).rows())) for name in "01")
    assert clean["score"] != noisy["score"]
