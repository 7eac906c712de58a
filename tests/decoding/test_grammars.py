"""Regular expressions and JSGF, and decoding inside them."""

import itertools
import re
from pathlib import Path

import playback
import pytest
import tiny
import torch
from bare import BareRecognizer

import asrdecode
from asrdecode import Beam, Grammar, Greedy, InputError
from asrdecode.decoding.retries.grammar import _is_unlike

ORDERS = Path(__file__).parents[2] / "examples" / "orders.jsgf"


@pytest.mark.parametrize(
    "pattern", ["a*b", "(ab|ba)+", "a{2,3}b?", "[^a ]a?", "a( b)*", "(?:a|b){1,2} a", r"\w\sb"]
)
def test_a_pattern_takes_what_python_matches(pattern):
    grammar = Grammar(pattern)
    for size in range(1, 6):
        for text in map("".join, itertools.product("ab ", repeat=size)):
            if text == " ".join(text.split()):
                assert (grammar.slots(text) is not None) == bool(re.fullmatch(pattern, text)), text


def test_rules_come_back_as_slots_in_any_case_and_punctuation():
    grammar = Grammar(file=ORDERS)
    slots = grammar.slots("Can I get a twelve-ounce, dark roast LATTE?")
    assert (slots["size"], slots["roast"], slots["coffeeDrink"]) == (
        "twelve ounce",
        "dark roast",
        "latte",
    )
    assert "milkAmount" not in slots
    assert grammar.slots("can I get a tea") is None


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <a> = go <b>;", "line 3.*<b>"),
        ("public <a> = (go;", "line 3"),
        ("public <a> = go;\n<a> = stop;", "line 4"),
        ("public <a> = x <a> y | z;", "<a>"),
        ("<a> = go;", "public"),
    ],
)
def test_a_bad_grammar_names_its_line(tmp_path, rules, message):
    (path := tmp_path / "bad.jsgf").write_text(f"#JSGF V1.0;\ngrammar bad;\n{rules}\n")
    with pytest.raises(InputError, match=f"bad.jsgf.*{message}"):
        Grammar(file=path)


def test_a_grammar_that_would_blow_up_is_refused():
    with pytest.raises(InputError, match="too large"):
        Grammar("(a|b)*a(a|b){40}")


def near_miss():
    """It hears "call an", and "Ann." almost as well."""
    table = torch.tensor([[97, 1, 1, 1], [1, 58, 40, 1], [1, 1, 1, 97]]) / 100
    return playback.Ctc(table.log(), (" Call", " an", " Ann.", ""))


@pytest.mark.parametrize("search", [Greedy(), Beam(), Beam(compiled=False)], ids=repr)
def test_a_near_miss_is_brought_inside(search):
    recognizer = BareRecognizer(near_miss(), search, grammar=Grammar("call (?P<name>ann|bob)"))
    result = recognizer.transcribe(playback.audio([0, 2, 1]))
    assert (result.text, result.unconstrained) == ("Call Ann.", "Call an")
    assert (result.slots, result.flags) == ({"name": "ann"}, ())


def test_speech_outside_is_flagged_and_not_forced():
    recognizer = BareRecognizer(near_miss(), grammar=Grammar("call ann"))
    result = recognizer.transcribe(playback.audio([1, 2] * 12))
    assert result.flags == ("outside_grammar",)
    assert (result.text, result.slots) == (result.unconstrained, {})
    assert "an an" in result.text


def test_a_word_is_respelled_and_not_dropped():
    labels = ["<blank>", *"|ehinow"]
    logits = torch.zeros(12, len(labels))
    for frame, label in enumerate("one|o__|one_"):
        logits[frame, labels.index(label) if label != "_" else 0] = 6
    logits[5, 0], logits[4, 0] = 7, 1  # so writing the h costs a little more than dropping the o
    model = asrdecode.StoredLogits(labels, blank=0)
    result = BareRecognizer(model, grammar=Grammar("((one|oh) )+")).transcribe(logits)
    assert (result.unconstrained, result.text) == ("one o one", "one oh one")


def test_numerals_are_no_way_round_the_test_of_likeness():
    assert _is_unlike("10,000,000.", "I've seen lots of that kind in my day.")
    assert _is_unlike("eight eight eight", "In 1908 the princess certainly was beautiful")
    assert not _is_unlike("1 9 0 8", "one nine oh eight") and not _is_unlike("twelve", "12")


def test_a_stream_stays_inside():
    recognizer = BareRecognizer(near_miss(), grammar=Grammar("call ann"))
    updates = playback.play(recognizer, playback.audio([0, 2, 1]), chunk_ms=100)
    assert playback.whole(updates).text == "Call Ann."


def test_every_family_ends_inside_a_grammar_that_loops(model):
    grammar = Grammar("(ab|ba)( (ab|ba))*", tolerance=1e6)
    results = BareRecognizer(model, grammar=grammar).transcribe_all(tiny.clips())
    assert [each.error for each in results] == [None] * 3
    for each in results:
        assert "outside_grammar" in each.flags or grammar.slots(each.text) is not None
        assert each.slots is not None


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_the_compiled_search_walks_the_same_automaton(kind):
    model, grammar = playback.random_model(kind), Grammar("(ab? )*b+", tolerance=1e6)
    clips = [asrdecode.Utterance(str(x), playback.random_audio(x, 30)) for x in range(6)]
    searches = (Beam(nbest=3, compiled=compiled) for compiled in (True, False))
    tiny.assert_same(*(tiny.decode(model, x, None, clips, grammar=grammar) for x in searches))


def test_a_run_records_slots_and_the_free_text(cli, wav2vec2, manifest, tmp_path):
    grammar = ["grammar.pattern='(?P<word>[a-z ]*b)'", "grammar.tolerance=1000"]
    cli("run", *wav2vec2, f"data.path={manifest}", *grammar, "output_dir=out")
    for row in asrdecode.load_run(tmp_path / "out").rows():
        assert row["pred_slots"] == {"word": row["pred_text"]} and row["pred_text"][-1] == "b"
        assert row["unconstrained_text"]
        assert [*row["score_parts"]] == ["acoustic"]
