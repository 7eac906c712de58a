"""What `combine` keeps of the runs' texts, and which runs it takes for those of the same clips."""

import pytest
import soundfile
import tiny
from runs import scored, write_lines

import asrdecode

FRAGILE = [
    ("oh two one seven three", "english", "en"),
    ("Call zero zero seven, Dr. No.", "leaderboard", "en"),
    ("Işık geldi", "basic", "tr"),
    ("Işık geldi", "basic", None),
    ("Die Straße", "basic", "de"),
    ("打开 the door吧", "none", "zh"),
]


def combined(folder, reference, texts, normalizer="basic", lang=None):
    row = {"id": "a", "text": reference, "lang": lang}
    for index, text in enumerate(texts):
        scored(folder / "runs" / str(index), [row], [text], normalizer=normalizer)
    return asrdecode.combine(folder / "runs", folder / "voted")


@pytest.mark.parametrize(("text", "normalizer", "lang"), FRAGILE)
def test_a_text_that_all_runs_agree_on_stays_as_written(tmp_path, text, normalizer, lang):
    run = combined(tmp_path, text, [text] * 3, normalizer, lang)
    assert next(run.rows())["pred_text"] == text and run.metrics["cer"] == 0


@pytest.mark.parametrize(("text", "normalizer", "lang"), FRAGILE)
def test_agreed_words_stay_right_in_a_text_that_no_run_wrote(tmp_path, text, normalizer, lang):
    texts = [f"{text} {end}" for end in ("rat dog hen", "cat log hen", "cat dog pen")]
    assert combined(tmp_path, f"{text} cat dog hen", texts, normalizer, lang).metrics["wer"] == 0


def test_turkish_capitals_vote_with_their_small_letters(tmp_path):
    assert combined(tmp_path, "ışık", ["aşık", "Işık", "ışık"], lang="tr").metrics["wer"] == 0


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"text": "we sailed"}, "references"),
        ({"duration": 4}, "lengths"),
        ({"text": "Tall!"}, None),
    ],
)
def test_other_clips_under_the_same_ids_are_refused(tmp_path, change, difference):
    row = {"id": 0, "text": "tall", "duration": 2}
    for name, reference in ("a", row), ("b", row), ("c", row | change):
        scored(tmp_path / "runs" / name, [reference], ["tall"])
    if difference:
        with pytest.raises(asrdecode.InputError, match=f"differ in the {difference} of '0'"):
            asrdecode.combine(tmp_path / "runs", tmp_path / "voted")
    else:
        assert asrdecode.combine(tmp_path / "runs", tmp_path / "voted").metrics["wer"] == 0


def test_clips_without_references_are_known_by_their_sound(tmp_path, models):
    recognizer = asrdecode.Recognizer(models["wav2vec2"], search=asrdecode.Greedy())

    def run(name, file, seed, **options):
        soundfile.write(tmp_path / file, tiny.noise(1, seed), 16_000)
        manifest = write_lines(tmp_path / "set.jsonl", [{"id": 0, "audio_filepath": file}])
        return asrdecode.run(recognizer, manifest, tmp_path / name, **options).folder

    first, other = run("first", "a.wav", 0), run("other", "a.wav", 1)
    copy = run("copy", "b.wav", 0, stress=asrdecode.Stress(silence_after_s=1))
    assert asrdecode.combine([first, copy], tmp_path / "voted").metrics["utterances"] == 1
    with pytest.raises(asrdecode.InputError, match="differ in the audio of '0'"):
        asrdecode.combine([first, other], tmp_path / "voted")
