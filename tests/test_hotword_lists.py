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
        read(tmp_path, b"a\nb\nc\n\xff")


def test_what_yaml_or_pandas_has_made_of_a_phrase_is_noticed(caplog):
    for item in False, None, float("nan"):
        with pytest.raises(InputError, match=f"{item} is not text"):
            HotwordLists(["Ann", item])
    assert HotwordLists([7]).shared[0].written == "7" and "7 is a number" in caplog.text
