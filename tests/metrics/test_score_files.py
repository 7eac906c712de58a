"""Files that `score` could misread without a sign."""

import pytest

import asrdecode
from asrdecode import InputError

REFERENCES = "id,text\na,the cat sat\nb,we sailed two miles\n"


@pytest.fixture
def wer(tmp_path):
    def wer(ref, hyp, suffix="csv", **options):
        paths = tmp_path / f"ref.{suffix}", tmp_path / f"hyp.{suffix}"
        for path, text in zip(paths, (ref, hyp), strict=True):
            path.write_text(text)
        return asrdecode.score(*paths, tmp_path / "run", **options).metrics["wer"]

    return wer


@pytest.mark.parametrize("normalizer", ["none", "basic"])
@pytest.mark.parametrize("copy", ["We sailed two miles.", "we sailed 2 miles", "[noise] we sailed"])
def test_a_copy_of_the_references_is_not_taken_for_the_hypotheses(wer, copy, normalizer):
    table = (
        f"id,text,model,whisper\na,The cat sat.,big,a dog ran\nb,{copy},big,he failed to smile\n"
    )
    with pytest.raises(InputError, match="hyp_column=whisper"):
        wer(REFERENCES, table, normalizer=normalizer)
    assert wer(REFERENCES, table, normalizer=normalizer, hyp_column="whisper") == 100


@pytest.mark.parametrize(
    "table",
    [
        "id,text,truth\na,the cat sat,The cat sat.\nb,we failed two miles,We sailed two miles.\n",
        "id,text,note\na,the cat sat,run of last May\nb,we failed two miles,run of last May\n",
    ],
)
def test_other_columns_do_not_hide_the_hypotheses(wer, table):
    assert wer(REFERENCES, table) == 100 / 7


@pytest.mark.parametrize(
    "lines",
    [
        "the cat sat\nwe sailed north\n",
        "The cat sat.\nThe dog ran.\n1984 was long.\n",
        "今天天气很好\n我在北京工作\n",
        "1 2 3\n3 1 4\n",
        "hello world\n",
    ],
)
def test_a_first_word_is_not_taken_for_an_id(wer, lines):
    with pytest.raises(InputError, match="ref.txt: its lines seem to start with words"):
        wer(lines, lines, "txt")


@pytest.mark.parametrize("ids", [("1", "2"), ("a", "b"), ("x_y", "x_z"), ("a.wav", "b.wav")])
def test_ids_of_the_usual_kinds_are_read(wer, ids):
    assert (
        wer(
            "{} one two\n{} three four\n".format(*ids),
            "{} one\n{} three four\n".format(*ids),
            "txt",
        )
        == 25
    )
