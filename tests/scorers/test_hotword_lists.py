"""The syntax of a hotword list."""

import pytest

from asrdecode import HotwordLists, InputError
from asrdecode.scorers.hotwords import lists
from asrdecode.scorers.hotwords.lists import Phrase

CLEAN = "Zoë\nNew York :2.5\nSiobhan <- shivawn | shiv on\nC#\n"
PHRASES = (
    Phrase("Zoë"),
    Phrase("New York", weight=2.5),
    Phrase("Siobhan", ("shivawn", "shiv on")),
    Phrase("C#"),
)


def read(tmp_path, content):
    path = tmp_path / "names.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return HotwordLists(file=path).shared


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n \t\n"),
        CLEAN.rstrip(),
        "sep=,\r\n" + CLEAN,
        CLEAN + "\ufeff" + CLEAN,
        CLEAN.replace(" ", " \u00a0 ").replace("\n", " \t\n  "),
        CLEAN.replace("ë", "e\u0308"),
        "# names\n" + CLEAN.replace("\n", "  # why: 3\n"),
        CLEAN.replace(" | shiv on", "\nSiobhan <- shiv on"),
        CLEAN.replace(" :2.5", "\t: 2.5") + "New York\n",
        CLEAN.replace("\n", ";;\r\n") + ";;\r\n",
        "".join(f',"{line}",\n' for line in CLEAN.splitlines()),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, saved, caplog):
    assert read(tmp_path, saved) == PHRASES and not caplog.text


@pytest.mark.parametrize("line", ["Ann, Bob", "Ann;Bob", "Ann\tBob", "Ann,2.5", '"Ann";"2"'])
def test_a_line_that_may_be_several_cells_is_warned_of_once(tmp_path, line, caplog):
    read(tmp_path, f'"Smith, ""Jo"""\n1,000 Islands\n{line}\n{line}\n')
    [warning] = caplog.messages
    assert "names.txt, line 3" in warning and "read as one phrase" in warning
    assert warning.endswith("The same goes for line 4")


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        *((f"{x}TeamViewer", ["TeamViewer"]) for x in ("- ", "* ", "•", "•\t", "  – ", "- [x] ")),
        *((f"{x} Ann", ["Ann"]) for x in ("1.", "12)", "(3)", "2.1.", "b)")),
        ("- **Ann**", ["Ann"]),
        ("1. Bank of America (BofA)", ["Bank of America", "BofA"]),
        ("Europe (EU) sales", ["Europe sales", "EU"]),
        ("APAC / EMEA", ["APAC", "EMEA"]),
        ('"APAC / EMEA"', ["APAC / EMEA"]),
        ('"1. FC Köln"', ["1. FC Köln"]),
        ("Room #5", ["Room #5"]),
        ("Room #5 # upstairs", ["Room #5"]),
        ('"#MeToo"', ["#MeToo"]),
        *((x, [x]) for x in ("C++", ".NET", "R&D", "401(k)", "J. Smith", "3M", "2.5 Pro", "A*")),
        ("-----", []),
        ("## Products", []),
    ],
)
def test_a_line_is_read_as_it_was_meant(tmp_path, line, meant, caplog):
    assert [x.written for x in read(tmp_path, line)] == meant and not caplog.text
    if meant and "#" not in line:
        assert [x.written for x in HotwordLists([line]).shared] == meant
        assert lists.written_forms("row", [line]) == meant


def test_each_name_on_a_line_has_its_weight(tmp_path):
    assert read(tmp_path, "- APAC / EMEA :2") == (Phrase("APAC", (), 2), Phrase("EMEA", (), 2))


@pytest.mark.parametrize(
    ("text", "kept", "doubt"),
    [
        *((f"{x}\nAnn", ["Ann"], "skipped as a heading") for x in ("People:", "[Us]", "== Us ==")),
        ("People\n======\nAnn", ["Ann"], "skipped as a heading"),
        ("People\n- Ann", ["People", "Ann"], "If it is a heading"),
        ("**People**\nAnn", ["People", "Ann"], "If it is a heading"),
        ("hotwords\nAnn", ["hotwords", "Ann"], "If it is a heading"),
        *((f"{x}\n- Ann", ["Ann"], "read as a comment") for x in ("#MeToo", "- #MeToo")),
        ("Ann (our new chair)", ["Ann"], "skipped as a note"),
        *((x, [x], "read as one phrase") for x in ("APAC/EMEA", "Chair: Ann", "Ann - chair")),
    ],
)
def test_a_line_that_may_be_misread_is_named(tmp_path, text, kept, doubt, caplog):
    assert [x.written for x in read(tmp_path, text)] == kept
    [warning] = caplog.messages
    assert f"names.txt, line 1: {text.splitlines()[0]!r}" in warning and doubt in warning


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"Ann :{x}", f"the weight '{x}' is not") for x in ("high", "2,5", "-1", "nan", "")),
        ("Ann:2.5", "is the number in 'Ann:2.5' a weight?"),
        ("Ann\t2.5", "a weight?"),
        ("Bob :3", "'Bob' was listed before with the weight 2"),
        (":2", "needs a letter or a digit"),
        ("Ann <-", "needs a letter or a digit"),
        ("Ann | Anne", "write 'written form <- spoken form | another'"),
        ("Ann, " * 50, "at most 200 characters"),
        ("Zoë".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=r"names\.txt, line 3: ") as caught:
        read(tmp_path, b"Bob :2\n\n" + (line if isinstance(line, bytes) else line.encode()))
    assert cause in str(caught.value)


@pytest.mark.parametrize("phrase", ["John 3:16", "Re: Zero", "Area 51", "AT&T"])
def test_colons_and_numbers_can_be_part_of_a_phrase(phrase):
    assert HotwordLists([phrase]).shared == (Phrase(phrase),)


def test_one_string_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match="must be a list"):
        HotwordLists("Ann")


def test_a_list_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(lists, "MAX_PHRASES", 2)
    with pytest.raises(InputError, match="at most 2 phrases"):
        HotwordLists(["a", "b", "c"])


def test_a_file_past_the_limit_is_not_read_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "MAX_PHRASES", 2)
    with pytest.raises(InputError, match="line 3: a list may hold at most 2"):
        read(tmp_path, b"a\nb\nc\nd\n\xff")


def test_what_yaml_or_pandas_has_made_of_a_phrase_is_noticed(caplog):
    for item in False, None, float("nan"):
        with pytest.raises(InputError, match=f"{item} is not text"):
            HotwordLists(["Ann", item])
    assert HotwordLists([7]).shared[0].written == "7" and "7 is a number" in caplog.text


def test_a_draft_has_the_words_that_the_model_is_likely_to_miss(cli, wav2vec2, tmp_path):
    (tmp_path / "slides.txt").write_text(
        "QUARTERLY REVIEW\n- Thursday: Anneliese Vandersloot's report (see www.zorblat.example)\n"
        "- VANDERSLOOT on kubeflow and the budget\n- Vandersloot meets Qx9z\n"
    )
    lines = cli("hotwords", "from=slides.txt", *wav2vec2).out.splitlines()
    assert lines[:4] == ["Vandersloot", "Anneliese", "Anneliese Vandersloot", "kubeflow"]
    assert len(lines) == 5 and lines[4].startswith("Qx9z  # add how it is said")
    cli("hotwords", "from=slides.txt", "output=names.txt", *wav2vec2)
    assert len(HotwordLists(file="names.txt").shared) == 5
    refused = cli("hotwords", "from=slides.txt", "output=names.txt", *wav2vec2, fails=True)
    assert "replaces no list" in refused.err
