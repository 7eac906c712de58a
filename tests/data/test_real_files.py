"""Audio, transcripts and sets as other programs write them."""

import io
import json

import av
import numpy as np
import pytest
import runs
import soundfile
import tiny

import asrdecode
from asrdecode import InputError, Utterance
from asrdecode.data.audio import load_audio


def encoded(container, codec, seconds, rate=48_000, **options):
    """Written as to a pipe, so that no header is mended afterwards."""

    class Pipe:
        def write(self, data):
            return content.write(data)

    content = io.BytesIO()
    with av.open(content if container == "mp4" else Pipe(), "w", format=container) as file:
        stream = file.add_stream(codec, rate, options, layout="mono")
        samples = tiny.noise(seconds * rate / 16_000)[None]
        samples[:, : rate // 2] = 0  # which makes the first frames small
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()


def heard(path, **keys):
    return load_audio(Utterance("clip", path, **keys), 16_000)


@pytest.mark.parametrize(
    ("name", "container", "codec", "copies"),
    [
        ("pipe.mp3", "mp3", "libmp3lame", 1),
        ("joined.mp3", "mp3", "libmp3lame", 2),
        ("chained.opus", "ogg", "libopus", 2),
        ("talk.m4a", "mp4", "aac", 1),
        ("talk.webm", "webm", "libopus", 1),
        ("pipe.wav", "wav", "pcm_s16le", 1),
    ],
)
def test_a_file_is_read_to_its_end(tmp_path, name, container, codec, copies):
    options = {"abr": "1"} if container == "mp3" else {}
    parts = (encoded(container, codec, 3, **options) for _ in range(copies))
    (tmp_path / name).write_bytes(b"".join(parts))
    [clip] = asrdecode.read_manifest(tmp_path)
    assert len(load_audio(clip, 16_000)) / 16_000 == pytest.approx(3 * copies, abs=0.06 * copies)


def test_a_wav_whose_header_says_size_0_keeps_its_samples(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tiny.noise(1), 16_000)
    whole, content = heard(path), bytearray(path.read_bytes())
    content[4:8] = content[40:44] = bytes(4)
    path.write_bytes(content)
    np.testing.assert_array_equal(heard(path), whole)


def test_a_flac_that_was_cut_short_goes_as_far_as_it_can(tmp_path, caplog):
    soundfile.write(path := tmp_path / "a.flac", tiny.noise(4), 16_000)
    whole = heard(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 24_000 < len(part := heard(path)) < 40_000
    np.testing.assert_array_equal(part, whole[: len(part)])
    assert "cut short" in caplog.text


def test_opposite_phase_a_chosen_channel_and_other_scales(tmp_path):
    wave = tiny.noise(0.5)
    soundfile.write(path := tmp_path / "a.wav", np.stack([wave, -wave], 1), 16_000, "FLOAT")
    np.testing.assert_array_equal(heard(path), wave)
    np.testing.assert_array_equal(heard(path, channel=1), -wave)
    with pytest.raises(InputError, match="no channel 2"):
        heard(path, channel=2)
    for scaled in (wave * 2**15).astype(np.int16), wave * 2**15:
        np.testing.assert_allclose(heard(scaled), wave, atol=1e-4)


def wer(tmp_path, said, written, **options):
    run = runs.scored(tmp_path / "out", [{"id": "1", "text": said}], [written], **options)
    return run.metrics["wer"]


@pytest.mark.parametrize(
    ("said", "written", "normalizer", "expected"),
    [
        ("He said 'hello' to me", "he said hello to me", "basic", 0),
        ("don't", "dont", "basic", 100),
        ("İstanbul ışık", "istanbul IŞIK", "basic", 0),
        ("ＡＢＣ １２", "abc 12", "basic", 0),
        ("كتـــاب", "كتاب", "basic", 0),
        ("archaeology", "archeology", "english", 0),
        ("今天 天气 很好", "今天天气很好。", "basic", 0),
        ("我用 Python 写", "我用 Java 写", "basic", 25),
        ("天氣很好", "天气很好", "basic", 25),
        ("天氣很好", "天气很好", "chinese", 0),
        ("a data base of 2", "A database of two.", "leaderboard", 0),
    ],
)
def test_forms_of_the_same_words_are_no_errors(tmp_path, said, written, normalizer, expected):
    assert wer(tmp_path, said, written, normalizer=normalizer) == expected


@pytest.mark.parametrize("normalizer", ["english", "leaderboard"])
def test_english_rules_keep_the_marks_that_other_scripts_spell_with(tmp_path, normalizer):
    normalize = asrdecode.get_normalizer(normalizer)
    assert normalize("Café, नमस्ते। น้ำดี がっこう twenty-two!") == "cafe नमस्ते น้ำดี がっこう 22"
    assert wer(tmp_path, "दिल मिला", "दाल मिला", normalizer=normalizer) == 50


def test_a_chinese_name_has_a_b_wer(tmp_path):
    rows = [{"id": "1", "text": "我去北京了", "rare_words": ["北京"]}]
    metrics = runs.scored(tmp_path / "out", rows, ["我去背京了"]).metrics
    assert (metrics["b_wer"], metrics["u_wer"]) == (50, 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text", "a ask an\nb tall tree\n"),
        ("hyp.trn", "ask an (a)\ntall tree (b)\n"),
        ("hyp.ctm", ";; x\na 1 1 1 an\na 1 0 1 ask\nb 1 0 1 tall .9\nb 1 1 1 tree .9\n"),
        ("hyp.out", '{"id": "a", "text": "ask an"}\n{"id": "b", "text": "tall tree"}\n'),
        ("hyp.json", '[\n{"id": "a", "text": "ask an"},\n{"id": "b", "text": "tall tree"}]'),
        ("hyp.csv", "Results of May\nid,text\na,ask an\nb,tall tree\n"),
        ("long.csv", f"id,text\na,ask an\nb,tall tree{'.' * 140_000}\n"),
    ],
    ids=lambda value: value[:9],
)
def test_score_reads_each_form(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    (tmp_path / "ref.tsv").write_text("a\task ann\nb\ttall tree\n")
    assert (
        asrdecode.score(tmp_path / "ref.tsv", tmp_path / name, tmp_path / "o").metrics["wer"] == 25
    )


def test_a_reference_is_never_taken_for_the_hypothesis(tmp_path):
    (table := tmp_path / "t.csv").write_text("id,transcript,whisper\n1,ask ann,task an\n")
    with pytest.raises(InputError, match="hyp_column=whisper"):
        asrdecode.score(table, table, tmp_path / "out")
    assert (
        asrdecode.score(table, table, tmp_path / "out", hyp_column="whisper").metrics["wer"] == 100
    )


def test_blank_references_get_a_warning(tmp_path, caplog):
    (table := tmp_path / "t.csv").write_text("id,text,hyp\n1,ask,ask\n2,,tall tree\n")
    asrdecode.score(table, table, tmp_path / "out")
    assert "t.csv" in caplog.text and "blank" in caplog.text


def test_unscored_and_failed_clips_are_named_and_stay_failed(cli, wav2vec2, manifest, tmp_path):
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    del rows[0]["text"]
    rows[1]["audio_filepath"] = "absent.wav"
    runs.write_lines(manifest, rows)
    printed = cli("run", *wav2vec2, f"data.path={manifest}", "output_dir=a")
    assert "no reference" in printed.out + printed.err
    cli("score", "ref=a", "hyp=a", "output_dir=b")
    before, after = (asrdecode.load_run(tmp_path / name).metrics for name in "ab")
    assert (before["wer"], before["failed"]) == (after["wer"], 1) and after["failed"] == 1


def test_links_count_nothing_twice(tmp_path):
    runs.scored(tmp_path / "sweep" / "0", [{"id": "1", "text": "a"}], ["a"])
    (tmp_path / "latest").symlink_to("sweep")
    assert len(asrdecode.load_sweep(tmp_path).finished) == 1
    (folder := tmp_path / "clips").mkdir()
    soundfile.write(folder / "a.wav", tiny.noise(0.2), 16_000)
    (folder / "again").symlink_to(".")
    assert [clip.id for clip in asrdecode.read_manifest(folder)] == ["a"]


def test_runs_with_other_scoring_rules_are_scored_again_before_they_are_compared(tmp_path):
    rows = [{"id": "1", "text": "say 'hello'"}]
    for name in "old", "new":
        runs.scored(tmp_path / "sweep" / name, rows, ["say hello"])
    path = tmp_path / "sweep" / "old" / "metrics.json"
    metrics = json.loads(path.read_text())
    del metrics["scoring_rules"]
    path.write_text(json.dumps({**metrics, "wer": 50.0}))
    assert asrdecode.load_sweep(tmp_path / "sweep").runs["wer"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,normalized_text\na.wav,ask ann\n"),
        ("metadata.jsonl", '{"file_name": "a.wav", "transcription": "ask ann"}\n'),
    ],
)
def test_an_audio_folder_dataset_has_its_references(tmp_path, name, content):
    soundfile.write(tmp_path / "a.wav", tiny.noise(0.2), 16_000)
    (tmp_path / name).write_text(content)
    [clip] = asrdecode.read_manifest(tmp_path)
    assert (clip.text, len(load_audio(clip, 16_000))) == ("ask ann", 3200)


def test_fleurs_has_an_id_for_each_recording(tmp_path):
    lines = (f"7\t{number}.wav\tAsk Ann.\task ann\ta s k\t3200\tMALE\n" for number in (11, 12))
    (tmp_path / "test.tsv").write_text("".join(lines))
    clips = list(asrdecode.read_manifest(tmp_path / "test.tsv"))
    assert len({clip.id for clip in clips}) == 2
    assert (clips[0].text, clips[0].audio) == ("ask ann", tmp_path / "audio" / "test" / "11.wav")


def test_quoted_numbers_and_paths_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").mkdir()
    soundfile.write("set/a.wav", tiny.noise(1), 16_000)
    row = {"audio_filepath": "set/a.wav", "offset": "0.5", "duration": "0.95"}
    [clip] = asrdecode.read_manifest(runs.write_lines(tmp_path / "set" / "m.json", [row]))
    assert len(load_audio(clip, 16_000)) == 8000


def test_a_long_reference_gives_the_counts_of_its_parts(tmp_path):
    said = [f"w{number % 997}" for number in range(30_000)]
    written = [word if index % 50 else "x" for index, word in enumerate(said) if index % 1000 != 7]
    rows = [{"id": "1", "text": " ".join(said), "rare_words": ["w5"]}]
    metrics = runs.scored(tmp_path / "out", rows, [" ".join(written)]).metrics
    assert metrics["wer"] == pytest.approx(100 * 630 / 30_000)


def test_hypotheses_that_lost_their_column_get_a_warning(tmp_path, caplog):
    (tmp_path / "ref.csv").write_text("id,text\na,ask ann\n")
    (tmp_path / "hyp.csv").write_text("a\n")
    run = asrdecode.score(tmp_path / "ref.csv", tmp_path / "hyp.csv", tmp_path / "out")
    assert run.metrics["wer"] == 100 and "every hypothesis is empty" in caplog.text
