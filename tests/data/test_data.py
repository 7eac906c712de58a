"""Manifests, transcripts and audio, as people save them."""

import json
from importlib.resources import files

import numpy as np
import pytest
import soundfile
import soxr

from asrdecode import InputError, Utterance, read_manifest, score
from asrdecode.data.audio import audio_seconds, load_audio, read_blocks
from asrdecode.data.transcripts import read_hypotheses, read_references
from asrdecode.decoding.batches import Clip, plan_batches

GOOD = '{"id": "a", "audio_filepath": "a.wav", "text": "Zoë"}'


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n", "\n  \n{}\n\n", "{}\r"])
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, form):
    rows = read_manifest(write(tmp_path / "m.jsonl", form.format(GOOD)))
    assert list(rows) == [Utterance("a", tmp_path / "a.wav", text="Zoë")]


def test_a_manifests_keys_may_have_any_case(tmp_path):
    path = write(tmp_path / "m.jsonl", '{"ID": "a", "Audio Filepath": "a.wav", "Text": "Zoë"}')
    for read in read_manifest, read_references, read_hypotheses:
        assert list(read(path)) == [Utterance("a", tmp_path / "a.wav", text="Zoë")]


@pytest.mark.parametrize("stored", ["Zo\u00eb", "Zoe\u0308"])
@pytest.mark.parametrize("written", ["clips/Zo\u00eb", "clips/Zoe\u0308", "clips\\Zo\u00eb"])
def test_a_path_from_another_system_finds_its_file(tmp_path, stored, written):
    (tmp_path / "clips").mkdir()
    audio = write(tmp_path / "clips" / f"{stored}, 1.wav", "")
    path = write(tmp_path / "m.jsonl", json.dumps({"audio_filepath": f"{written}, 1.wav"}))
    assert next(read_manifest(path)).audio.samefile(audio)


def test_ids_match_as_numbers_or_text_and_with_accents_in_either_form(tmp_path):
    ref = write(
        tmp_path / "r.jsonl", '{"id": 7, "text": "a"}\n{"id": "Zo\u00eb", "text": "\u00e9"}'
    )
    hyp = write(tmp_path / "h.tsv", "7\ta\nZoe\u0308\te\u0301\n")
    metrics = score(ref, hyp, tmp_path / "out").metrics
    assert (metrics["wer"], metrics["failed"]) == (0, 0)


def test_ids_may_be_numbers_or_absent(tmp_path):
    rows = [{"id": 7}, {}, {"offset": 1.5}]
    text = "\n".join(json.dumps({"audio_filepath": "a.wav", **row}) for row in rows)
    utterances = read_manifest(write(tmp_path / "m.jsonl", text))
    assert [row.id for row in utterances] == ["7", "a.wav", "a.wav@1.5"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "b", ', "not valid JSON"),
        *((line, "one JSON object on each line") for line in (b"1", b"[", b"[{},", b"{")),
        (b"b.wav\thello", "if this is a table, name it .tsv"),
        (b'{"id": "b"}', 'no "audio_filepath"'),
        (GOOD.encode(), "'a' is used on an earlier line"),
        (b'{"audio_filepath": "b", "duration": "long"}', '"duration" must be a number'),
        (b'{"audio_filepath": "b", "offset": -1}', '"offset" must be at least 0'),
        (b'{"audio_filepath": "b", "text": 5}', '"text" must be text'),
        (b'{"audio_filepath": "b", "hotwords": "Ann"}', "must be a list"),
        (b'{"audio_filepath": "b", "hotwords": ["Ann :x"]}', "the weight 'x'"),
        (b'{"audio_filepath": "b", "text": "Zo\xeb"}', "not UTF-8"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    path = write(tmp_path / "m.jsonl", GOOD.encode() + b"\n\n" + line)
    with pytest.raises(InputError, match=f"m.jsonl, line 3: .*{cause}"):
        list(read_manifest(path))


def test_an_empty_or_missing_manifest_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no utterances"):
        list(read_manifest(write(tmp_path / "m.jsonl", "\n")))
    with pytest.raises(InputError, match="absent.jsonl: No such file"):
        list(read_manifest(tmp_path / "absent.jsonl"))


@pytest.mark.parametrize(
    "text",
    [
        '1\tsay "hi", Ann\n2\t\n',
        '\ufeffID\tText\r\n1\t"say ""hi"", Ann"\r\n\t\r\n2\r\n',
        'text\tid\t\nsay "hi", Ann\t1\t\n\t2\t\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    rows = read_hypotheses(write(tmp_path / "h.tsv", text))
    assert [(row.id, row.text) for row in rows] == [("1", 'say "hi", Ann'), ("2", "")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a\t"one\r\ntwo"\r\nb\tx', ["one\ntwo", "x"]),
        ('a\t"say ""hi""\nto\nAnn"\t["Ann"]\nb\tx', ['say "hi"\nto\nAnn', "x"]),
        ('a\t"open\nb\tclosed"', ['"open', 'closed"']),
        ('a\t"open\nb\nc\t"also\nd', ['"open', "", '"also', ""]),
    ],
)
def test_a_quoted_cell_may_hold_a_line_break_and_a_bare_quote_stays(tmp_path, text, expected):
    assert [row.text for row in read_hypotheses(write(tmp_path / "h.tsv", text))] == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,text,hypothesis\n1,said,heard"),
        ("a.tsv", "utt_id\tReference\tPrediction\n1\tsaid\theard"),
        ("a.csv", "id,transcription,reference\n1,heard,said"),
        ("a.jsonl", '{"id": 1, "transcript": "said", "hyp": "heard"}'),
    ],
)
def test_references_and_hypotheses_go_by_their_usual_names(tmp_path, name, text):
    path = write(tmp_path / name, text)
    utterances = [*read_references(path), *read_hypotheses(path)]
    assert [(row.id, row.text) for row in utterances] == [("1", "said"), ("1", "heard")]


def test_a_reference_is_never_taken_for_a_missing_hypothesis(tmp_path):
    rows = ['{"id": 1, "text": "a", "pred_text": "b"}', '{"id": 2, "text": "c"}']
    for lines in rows, rows[::-1]:
        with pytest.raises(InputError, match='line 2: some rows have "pred_text"'):
            list(read_hypotheses(write(tmp_path / "h.jsonl", "\n".join(lines))))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("h.csv", "id,reference,asr_output\n1,a,b"),
        ("h.jsonl", '{"id": 1, "reference": "a", "output": "b"}'),
        ("h.jsonl", '{"id": 1, "text": "a", "prediction": null}'),
    ],
)
def test_a_file_without_a_readable_hypothesis_is_refused(tmp_path, name, text):
    with pytest.raises(InputError, match='text" is missing, or is not text'):
        list(read_hypotheses(write(tmp_path / name, text)))


def test_a_stretch_of_a_format_that_cannot_seek_is_read(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000), 8000, "GSM610")
    whole = load_audio(Utterance("a", path), 8000)
    assert np.array_equal(load_audio(Utterance("a", path, offset=0.5), 8000), whole[4000:])


def test_a_header_without_an_id_is_not_scored_as_an_utterance(tmp_path):
    with pytest.raises(InputError, match="r.tsv, line 1 looks like a header"):
        list(read_references(write(tmp_path / "r.tsv", "Key\tText\n1\ta")))


def test_times_that_mean_a_stretch_are_refused_and_those_of_a_cut_clip_are_kept(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(5 * 8000), 8000)
    for rows in "1,a.wav,1,2", "1,a.wav,0,2000\n2,a.wav,2000,5000":
        with pytest.raises(InputError, match='m.csv, line .: "start" is not read'):
            list(read_manifest(write(tmp_path / "m.csv", f"id,file,Start,End\n{rows}")))
    [clip] = read_manifest(write(tmp_path / "m.csv", "file,start,end\na.wav,61,65.5"))
    assert (clip.offset, float(clip.fields["start"])) == (None, 61)


def test_a_table_without_tabs_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 1: no tab"):
        list(read_references(write(tmp_path / "r.csv", "1,hello")))


def test_a_title_above_the_header_is_not_taken_for_a_row(tmp_path):
    [row] = read_references(write(tmp_path / "r.tsv", "Results\t\n\nText\tID\nhello\t1\n"))
    assert (row.id, row.text) == ("1", "hello")


def test_a_runs_rows_are_hypotheses_by_pred_text_and_references_by_text(tmp_path):
    path = write(tmp_path / "h.jsonl", '{"id": 1, "text": "said", "pred_text": "heard"}')
    assert [next(read(path)).text for read in (read_references, read_hypotheses)] == [
        "said",
        "heard",
    ]


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [("a.wav", 48_000, 2, "PCM_24"), ("a.wav", 8000, 1, "ULAW"), ("a, é=.flac", 44_100, 1, None)],
)
def test_audio_comes_out_mono_at_the_models_rate(tmp_path, name, rate, channels, subtype):
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype)
    samples = load_audio(Utterance("a", tmp_path / name), 16_000)
    assert np.abs(samples - tone(16_000))[200:-200].max() < 0.03


def test_offset_and_duration_pick_a_stretch_and_a_duration_alone_cuts_nothing(tmp_path):
    ramp = np.linspace(0, 1, 32_000, dtype=np.float32)
    soundfile.write(path := tmp_path / "a.wav", ramp, 16_000, "FLOAT")
    stretch = load_audio(Utterance("a", path, offset=0.5, duration=1), 16_000)
    assert np.array_equal(stretch, ramp[8000:24_000])
    assert audio_seconds(Utterance("a", path, duration=1), 16_000) == 2
    with pytest.raises(InputError, match="runs to 3.00 s, the file to 2.00 s"):
        load_audio(Utterance("a", path, offset=1, duration=2), 16_000)


@pytest.mark.parametrize(
    ("samples", "cause"), [([], "holds no audio"), ([0, np.nan], "NaN"), (None, "not readable")]
)
def test_bad_audio_is_named_with_its_cause(tmp_path, samples, cause):
    path = write(tmp_path / "a.wav", "not audio")
    if samples is not None:
        soundfile.write(path, np.array(samples), 16_000, "FLOAT")
    with pytest.raises(InputError, match=f"a.wav: .*{cause}"):
        load_audio(Utterance("a", path), 16_000)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.flac"])
@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_blocks_and_stretches_are_the_samples_of_a_whole_read(tmp_path, name, rate):
    speech, own_rate = soundfile.read(str(files("asrdecode.demo") / "synthetic-01.flac"))
    soundfile.write(
        path := tmp_path / name, np.tile(soxr.resample(speech, own_rate, rate), 2), rate
    )
    whole = soundfile.read(path, dtype="float32")[0]
    blocks = np.concatenate(list(read_blocks(Utterance("a", path), 0.02)))
    np.testing.assert_allclose(blocks, whole, atol=1e-4)
    for tenths in range(3, 50, 4):
        part = load_audio(Utterance("a", path, offset=tenths / 10, duration=0.5), rate)
        np.testing.assert_allclose(part, whole[tenths * rate // 10 :][: rate // 2], atol=1e-4)


def test_a_flac_file_from_a_pipe_has_its_length(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", tone(16_000), 16_000)
    content = path.read_bytes()
    write(path, content[:22] + bytes(4) + content[26:])  # its count of samples
    assert audio_seconds(Utterance("a", path), 16_000) == len(tone(16_000)) / 16_000


def test_batches_are_sorted_and_bounded_in_clips_and_padded_seconds():
    clips = [
        Clip(i, Utterance(str(i)), seconds, None)
        for i, seconds in enumerate([1, 30, 2, 9, 8, 1, 1, 3])
    ]
    batches = [
        [clips[at].seconds for at in x] for x in plan_batches([x.seconds for x in clips], 3, 20)
    ]
    assert batches == [[30], [9, 8], [3, 2, 1], [1, 1]]
