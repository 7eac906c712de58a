"""The forms that a set comes in, and stress conditions."""

import select
import socket

import numpy as np
import pytest
import soundfile
import tiny
from runs import results, write_lines

import asrdecode
from asrdecode import Greedy, InputError, Recognizer, Streaming, Stress, Utterance, read_manifest
from asrdecode.data.audio import load_audio

SAID, QUOTED = '"Yes," she said; and left', '"""Yes,"" she said; and left"'


def read(path):
    return [(clip.id, clip.audio.name, clip.text, clip.duration) for clip in read_manifest(path)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", f"id\tpath\tsentence\tduration\n1\ta b.wav\t{SAID}\t1.5\n007\tb.wav\tcafé\n"),
        ("a.csv", f"id,audio_filepath,text,duration\n1,a b.wav,{QUOTED},1.5\n007,b.wav,café,\n"),
        ("a.csv", f"sep=;\n;;\nid;file;text;duration\n1;a b.wav;{QUOTED};1.5\n007;b.wav;café;\n"),
        (
            "a.CSV",
            f'\ufeff"ID";"Audio Filepath";"Text";"Duration";\r\n1;a b.wav;{QUOTED};1,5;\r\n'
            ";;;;\r\n\r\n007; b.wav ;café;;\r\n",
        ),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read(tmp_path / name) == [
        ("1", "a b.wav", SAID, 1.5),
        ("007", "b.wav", "café", None),
    ]
    assert asrdecode.score(tmp_path / name, tmp_path / name, tmp_path / "out").metrics["wer"] == 0


def test_a_quoted_heading_may_hold_the_separator(tmp_path):
    (tmp_path / "a.csv").write_text('"age, in years",path,text\n31,a.wav,yes\n')
    [clip] = read_manifest(tmp_path / "a.csv")
    assert (clip.id, clip.text, clip.fields) == ("a.wav", "yes", {"age,_in_years": "31"})


def test_common_voice_has_bare_quotes_and_its_audio_in_clips(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/a.mp3").touch()
    (tmp_path / "test.tsv").write_text(
        'client_id\tpath\tsentence\tlocale\nx1\ta.mp3\t"Never closed\tde\nx2\tb.mp3\tNo."\tde\n'
    )
    first, second = read_manifest(tmp_path / "test.tsv")
    labels = {"text": '"Never closed', "lang": "de", "speaker": "x1"}
    assert first == Utterance("a.mp3", tmp_path / "clips/a.mp3", **labels) and second.text == 'No."'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,text\na,b\n", "line 1: the header needs a column for the audio"),
        ("path,text\na.wav,one, two\n", "line 2: more than 2 columns"),
        ("path,text\na.wav\n", "line 2: 1 of the header's 2 columns"),
        ('path,text\na.wav,x\nb.wav,"open\nc.wav,y\n', "line 3: unexpected end of data"),
        ("path,text,Text\n", "line 1: two columns are called 'text'"),
        ("path,duration\na.wav,long\n", "line 2, column duration: 'long' is not seconds"),
        ("path,duration\na.wav,nan\n", 'line 2: "duration" must be a number'),
        ("path\na.wav\na.wav\n", "line 3: the id 'a.wav' is used on an earlier line"),
        ("path\nsox a.wav -t wav - |\n", "line 2: the audio is a shell command"),
        ("path,text\n", "holds no utterances"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=f"a.csv.* {message}"):
        read(tmp_path / "a.csv")


def test_a_folder_gives_its_audio_and_the_texts_beside_it(tmp_path):
    (tmp_path / ".store").mkdir()
    (tmp_path / "sub").symlink_to(".store")
    for name in "b.WAV", "sub/a.1.flac", "._b.wav", "notes.md":
        (tmp_path / name).touch()
    (tmp_path / "b.txt").write_bytes("\ufeffone\r\ntwo\r\n".encode())
    assert read(tmp_path) == [("b", "b.WAV", "one two", None), ("sub/a.1", "a.1.flac", None, None)]
    (tmp_path / "b.txt").rename(tmp_path / "b.TXT")
    assert read(tmp_path)[0] == ("b", "b.WAV", "one two", None)
    (tmp_path / "b.mp3").touch()
    with pytest.raises(InputError, match="b.mp3: the id 'b' is used by another file"):
        read(tmp_path)


@pytest.fixture
def same_as_manifest(models, manifest, tmp_path):
    def check(path, **options):
        recognizer, outcomes = Recognizer(models["wav2vec2"], Greedy(), guard=None), []
        for source in manifest, path:
            metrics, rows = results(
                asrdecode.run(recognizer, source, tmp_path / "out", **options).folder
            )
            outcomes.append(
                (metrics, [(row["id"], row["text"], row["lang"], row["words"]) for row in rows])
            )
        assert outcomes[0] == outcomes[1] and outcomes[1][0]["failed"] == 0
        assert "<audio" in asrdecode.load_sweep(tmp_path / "out").listen("out").markup

    return check


def cuts(manifest):
    lhotse = pytest.importorskip("lhotse")
    for clip in read_manifest(manifest):
        recording = lhotse.Recording.from_file(clip.audio)
        labels = {"text": clip.text, "language": "en", "speaker": "s"}
        cut = recording.to_cut().with_id(clip.id)
        cut.supervisions = [lhotse.SupervisionSegment(clip.id, clip.id, 0, cut.duration, **labels)]
        yield cut


@pytest.mark.parametrize("name", ["cuts.jsonl", "cuts.jsonl.gz"])
def test_lhotse_cuts_equal_their_manifest(manifest, same_as_manifest, tmp_path, name):
    plain, transformed, last = cuts(manifest)
    made = [plain, transformed.perturb_volume(1.0, affix_id=False), last]
    pytest.importorskip("lhotse").CutSet(made).to_file(tmp_path / name)
    same_as_manifest(tmp_path / name)
    same_as_manifest(tmp_path / name, streaming=Streaming(chunk_ms=400))


def test_a_cut_is_what_lhotse_loads(manifest, tmp_path):
    first, second, _ = cuts(manifest)
    soundfile.write(
        tmp_path / "two.wav", np.stack([tiny.noise(1, seed) for seed in (1, 2)], 1), 16_000
    )
    stereo = first.recording.from_file(tmp_path / "two.wav").to_cut()
    made = [first.truncate(offset=0.2, duration=0.5), first.append(second), stereo.to_mono()[1]]
    path = write_lines(tmp_path / "cuts.jsonl", [cut.to_dict() for cut in made])
    for cut, utterance in zip(made, utterances := list(read_manifest(path)), strict=True):
        np.testing.assert_array_equal(load_audio(utterance, 16_000), cut.load_audio()[0])
    assert [clip.text for clip in utterances[1:]] == ["The tall tree. The tall tree.", None]


def test_a_kaldi_folder_equals_its_manifest(manifest, same_as_manifest, tmp_path):
    (folder := tmp_path / "kaldi").mkdir()
    for name, value in {
        "wav.scp": None,
        "text": "The tall tree.",
        "utt2spk": "s",
        "utt2lang": "en",
    }.items():
        lines = (f"{clip.id} {value or clip.audio}\n" for clip in read_manifest(manifest))
        (folder / name).write_text("\ufeff" + "\r\n".join(lines))
    same_as_manifest(folder)


def kaldi_folder(folder, **changed):
    files = {"wav.scp": "r a b.wav", "segments": "u r 0.5 2\nv r 2 -1", "text": "u one two\nv"}
    for name, text in (files | changed).items():
        (folder / name).write_text(text)
    return list(read_manifest(folder))


def test_kaldis_segments_are_stretches(tmp_path):
    assert [(x.id, str(x.audio), x.offset, x.duration, x.text) for x in kaldi_folder(tmp_path)] == [
        ("u", "a b.wav", 0.5, 1.5, "one two"),
        ("v", "a b.wav", 2, None, ""),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("wav.scp", "r a.wav\nr b.wav", "wav.scp, line 2: the id 'r' is used"),
        ("wav.scp", "q a.wav", "segments, line 1: wav.scp has no r"),
        ("text", "u one", "segments, line 2: text has no line for v"),
        ("text", "u\nv\nw", "text, line 3: segments has no w"),
        ("segments", "u r 1\nv r 1 2", "segments, line 1: a segment is"),
        ("segments", "u r 1 2\nv r 2 2", "segments, line 2: the segment must end after"),
    ],
)
def test_a_mistake_in_a_kaldi_folder_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        kaldi_folder(tmp_path, **{name: text})


@pytest.mark.parametrize("form", ["command", "url", "kaldi"])
def test_a_shell_command_is_refused_and_never_run(manifest, tmp_path, form):
    first, second, _ = cuts(manifest)
    command, mixed = f"touch {tmp_path}/ran", first.append(second).to_dict()
    source = mixed["tracks"][1]["cut"]["recording"]["sources"][0]
    source.update(type=form, source="pipe:" * (form == "url") + command)
    (tmp_path / "wav.scp").write_text(f"a {command} |\n")
    path = tmp_path if form == "kaldi" else write_lines(tmp_path / "cuts.jsonl", [mixed])
    with pytest.raises(InputError, match="line 1: the audio is a shell command"):
        list(read_manifest(path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", ["lhotse url", "lhotse file", "kaldi", "manifest", "dataset"])
def test_a_url_is_refused_and_never_fetched(manifest, tmp_path, form):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url, path = f"http://127.0.0.1:{server.getsockname()[1]}/a.wav", tmp_path / "set.jsonl"
        if form == "kaldi":
            ((path := tmp_path) / "wav.scp").write_text(f"a {url}\n")
        elif form == "manifest":
            write_lines(path, [{"audio_filepath": url}])
        elif form == "dataset":
            dataset = pytest.importorskip("datasets").Dataset.from_list([{"audio_filepath": url}])
            dataset.save_to_disk(path := tmp_path / "set")
        else:
            cut = next(cuts(manifest)).perturb_volume(2).to_dict()
            cut["recording"]["sources"][0].update(type=form.split()[1], source=url)
            write_lines(path, [cut])
        with pytest.raises(InputError, match=r"(line 1|row 0): the audio is a URL"):
            list(read_manifest(path))
        (tmp_path / "list.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        )
        for audio in url, tmp_path / "list.m3u8":
            with pytest.raises(InputError):
                load_audio(Utterance("a", audio), 16_000)
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("kind", ["NIST", "OGG"])
def test_lhotse_opens_no_file_so_no_name_reaches_a_shell(tmp_path, monkeypatch, kind):
    lhotse = pytest.importorskip("lhotse")
    monkeypatch.chdir(tmp_path)
    name, subtype = {"NIST": ("a;touch ran;.sph", "PCM_16"), "OGG": ("a.opus", "OPUS")}[kind]
    samples = np.stack([tiny.noise(1, seed) for seed in (1, 2)], 1)
    soundfile.write(name, samples, 16_000, subtype, format=kind)
    source = lhotse.AudioSource("file", [0, 1], name)
    second = lhotse.Recording("r", [source], 16_000, 16_000, 1.0).to_cut().to_mono()[1]
    path = write_lines(tmp_path / "cuts.jsonl", [second.truncate(offset=0.25).to_dict()])
    [heard] = (load_audio(clip, 16_000) for clip in read_manifest(path))
    assert np.corrcoef(heard, samples[4000:, 1])[0, 1] > 0.9
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["set.jsonl", "set.tsv"])
def test_nemos_other_keys_are_read(tmp_path, name):
    def read_row(**changes):
        row = {"audio_filename": "a.wav", "text_filepath": "a.txt", "offset": 0.5, **changes}
        if name == "set.tsv":
            (tmp_path / name).write_text("\t".join(row) + "\n" + "\t".join(map(str, row.values())))
        else:
            write_lines(tmp_path / name, [row])
        return next(read_manifest(tmp_path / name))

    samples = np.stack([tiny.noise(1, seed) for seed in range(3)], 1)
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    (tmp_path / "a.txt").write_bytes("\ufeffask\r\nann\r\n".encode())
    assert (read_row().text, read_row(text="bob").text) == ("ask ann", "bob")
    for selector, channels in ([2], [2]), ([0, 2], [0, 2]), ("average", [0, 1, 2]):
        heard = load_audio(read_row(channel_selector=selector), 16_000)
        np.testing.assert_allclose(heard, samples[8000:, channels].mean(1), atol=1e-6)
    with pytest.raises(InputError, match="has no channel 3"):
        load_audio(read_row(channel_selector=[0, 3]), 16_000)
    with pytest.raises(InputError, match=rf"{name}, line \d: .*b.txt: No such file"):
        read_row(text_filepath="b.txt")


def test_a_tag_that_is_not_utf8_is_no_obstacle(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", tiny.noise(1), 16_000)
    plain = load_audio(Utterance("a", path), 16_000)
    path.write_bytes(path.read_bytes() + b"TAG" + "Caf\xe9".encode("latin-1").ljust(125, b"\0"))
    np.testing.assert_array_equal(load_audio(Utterance("a", path), 16_000), plain)


@pytest.mark.parametrize("form", ["saved", "parquet", "by name"])
def test_a_hugging_face_dataset_equals_its_manifest(
    manifest, same_as_manifest, tmp_path, monkeypatch, form
):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    rows = [
        {
            "id": clip.id,
            "audio": {"bytes": clip.audio.read_bytes(), "path": "x.wav"},
            "sentence": clip.text,
        }
        for clip in read_manifest(manifest)
    ]
    dataset = datasets.Dataset.from_list(rows).cast_column("audio", datasets.Audio())
    dataset = dataset.add_column("language", [1] * 3)
    dataset = dataset.cast_column("language", datasets.ClassLabel(names=["de", "en"]))
    dataset.save_to_disk(tmp_path / "saved")
    dataset.to_parquet(tmp_path / "set/test.parquet")
    paths = {"saved": tmp_path / "saved", "parquet": tmp_path / "set/test.parquet"}
    same_as_manifest(paths.get(form, f"hf:{tmp_path}/set:test"))


def test_a_datasets_offset_picks_a_stretch_of_a_file(tmp_path):
    datasets = pytest.importorskip("datasets")
    row = {"audio_filepath": "a.wav", "offset": 1.0, "duration": 2.0}
    datasets.Dataset.from_list([row]).save_to_disk(tmp_path / "set")
    assert [(clip.offset, clip.duration) for clip in read_manifest(tmp_path / "set")] == [(1, 2)]


def test_audio_that_is_shorter_than_its_row_says_is_warned_of(cli, wav2vec2, manifest):
    manifest.write_text(manifest.read_text().replace('"lang"', '"duration": 9, "lang"'))
    assert cli("run", *wav2vec2, f"data.path={manifest}").err.count("a duration of 9") == 1


def stressed(samples, name="a", **settings):
    return load_audio(Stress(**settings).apply(Utterance(name, samples)), 16_000)


def tone(hertz):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(16_000, dtype=np.float32) / 16_000)


@pytest.mark.parametrize("recorded", [False, True])
def test_noise_has_its_ratio_and_follows_the_seed_and_the_id(tmp_path, recorded):
    soundfile.write(tmp_path / "hum.wav", tiny.noise(0.3), 8000)
    clean, noise = tone(440), {"snr_db": 7, "noise": tmp_path / "hum.wav" if recorded else None}
    noisy = stressed(clean, **noise)
    assert 10 * np.log10(clean.var() / (noisy - clean).var()) == pytest.approx(7, abs=0.01)
    others = (
        stressed(clean, **noise),
        stressed(clean, "b", **noise),
        stressed(clean, seed=1, **noise),
    )
    assert [np.array_equal(noisy, other) for other in others] == [True, False, False]


def test_added_silence_does_not_lower_the_noise():
    noisy = stressed(tone(440), snr_db=10, silence_before_s=2, silence_after_s=1)
    assert len(noisy) == 64_000 and noisy[:32_000].var() == pytest.approx(0.0125, rel=0.05)


@pytest.mark.parametrize(("hertz", "kept"), [(100, 0), (400, 1), (3300, 1), (3800, 0), (6000, 0)])
def test_the_phone_line_keeps_its_band(hertz, kept):
    assert stressed(tone(hertz), phone=True).var() / 0.125 == pytest.approx(kept, abs=0.03)


def test_stress_as_config_changes_what_is_heard_and_not_the_rows(cli, wav2vec2, manifest):
    (manifest.parent / "clip2.wav").unlink()
    sweep = ["stress.snr_db=null,0", "stress.silence_after_s=1", "output_dir=out"]
    cli("run", "-m", *wav2vec2, f"data.path={manifest}", *sweep)
    clean, noisy = (list(asrdecode.load_run(f"out/{point}").rows()) for point in "01")
    assert clean[1]["score"] != noisy[1]["score"] and noisy[1]["duration"] == pytest.approx(1.37)
    assert noisy[1]["audio_filepath"].endswith("clip1.wav")
    assert "clip2.wav: No such file" in noisy[2]["error"]
