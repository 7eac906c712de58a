"""Regular expressions and JSGF, and decoding inside them."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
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
        ("public <a> = /2/ go | stop;", "line 3.*all must have one"),
        ("public <a> = /0/ go | /0/ stop;", "line 3.*are 0"),
        ("public <a> = /-1/ go | /1/ stop;", "line 3.*a number from 0"),
        ("public <a> = go /2/ on;", "line 3.*cannot stand here"),
    ],
)
def test_a_bad_grammar_names_its_line(tmp_path, rules, message):
    (path := tmp_path / "bad.jsgf").write_text(f"#JSGF V1.0;\ngrammar bad;\n{rules}\n")
    with pytest.raises(InputError, match=f"bad.jsgf.*{message}"):
        Grammar(file=path)


@pytest.mark.parametrize("pattern", ["(a|b)*a(a|b){40}", ".{1,2000}", "a{500000}"])
def test_a_grammar_that_would_blow_up_is_refused(pattern):
    with pytest.raises(InputError, match="too large"):
        Grammar(pattern)


@pytest.fixture
def jsgf(tmp_path):
    def grammar(rules):
        (path := tmp_path / "rules.jsgf").write_text(f"#JSGF V1.0;\n{rules}", encoding="utf-8")
        return Grammar(file=path)

    return grammar


def spelled(grammar, said, search=None, **rivals):
    """Decode a text that is spelled out. Each of the `rivals` is nearly as likely as its key."""
    labels = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz'é"]
    rows = [row for char in said.replace(" ", "|") for row in (labels.index(char), 0)]
    logits = 8 * np.eye(len(labels), dtype="f")[rows]
    for likely, rival in rivals.items():
        logits[:, labels.index(rival)] += 7 / 8 * logits[:, labels.index(likely)]
    model = asrdecode.StoredLogits(labels)
    return BareRecognizer(model, search or Beam(), grammar=grammar).transcribe(logits)


@pytest.mark.parametrize(
    ("listed", "said", "slot"),
    [
        ("José", "jose", "josé"),
        ("Jose\u0301", "josé", "josé"),
        ("James'", "james'", "james"),
        ("James'", "james", "james"),
        ("rock 'n' roll", "rock 'n' roll", "rock n roll"),
        ("gate 12", "gate twelve", "gate 12"),
        ("AT&T", "a t and t", "at t"),
        ("12 | twelve", "twelve", "twelve"),
    ],
)
def test_a_phrase_matches_as_it_is_said_and_its_slot_is_as_listed(jsgf, listed, said, slot):
    grammar = jsgf(f"public <call> = call <who> now; <who> = Josh | {listed};")
    result = spelled(grammar, f"call {said} now")
    assert (result.text, result.flags) == (f"call {said} now", ())
    assert result.slots == {"call": f"call {slot} now", "who": slot}


def test_a_patterns_accents_are_optional_and_its_apostrophes_keep_their_slots():
    grammar = Grammar("call (?P<who>Jose\u0301|Josh|James')")
    slots = [spelled(grammar, f"call {name}").slots["who"] for name in ("jose", "josé", "james'")]
    assert slots == ["jose", "josé", "james"]


@pytest.mark.parametrize("search", [Greedy(), Beam(), Beam(compiled=False)], ids=repr)
@pytest.mark.parametrize("word", ["{}", "({} <NULL>)"])
def test_weights_decide_a_near_tie(jsgf, search, word):
    def heard(bat, cat):
        options = f"/ {bat} / {word.format('bat')} | /{cat}f/ {word.format('cat')}"
        return spelled(jsgf(f"public <a> = my ({options});"), "my bat", search, b="c").text

    assert [heard(1, 2), heard(1, 4), heard(0, 1e-9)] == ["my bat", "my cat", "my cat"]


def test_weight_zero_is_outside_the_grammar(jsgf):
    grammar = jsgf("public <a> = lights (/0/ on | /1/ off);")
    assert grammar.slots("lights on") is None and grammar.slots("lights off")


def test_a_text_costs_what_its_cheapest_way_does(jsgf):
    grammar = jsgf("public <a> = (/1/ a | /4/ a b | /2/ ab) (/8/ b | /1/ <NULL> | /2/ ba)+;")
    pieces = (b" a", b" b", b"b", b"a")
    setup = asrdecode.Setup(asrdecode.Vocabulary(pieces), torch.device("cpu"), "ctc", False)
    scorer = grammar.scorer(setup)

    def odds(*tokens):
        state, total = scorer.first, 0
        for token in tokens:
            total += scorer.gains(state, torch.zeros(1, 4))[0, token]
            state = scorer.advance(state, torch.tensor([token]))
        return float((total + scorer.close(state)).exp())

    texts = (0,), (0, 1), (0, 1, 1), (0, 2, 1, 3), (1,)
    assert [odds(*text) for text in texts] == pytest.approx([1 / 32, 1 / 4, 1, 1 / 8, 0], rel=0.01)


def test_a_long_list_holds_its_names_and_no_other(jsgf):
    parts = ["".join(letters) for letters in itertools.product("bdklm", "aeio", "nrst")]
    names = [f"{a} {b}{c}" for a, b, c in itertools.product(parts, parts[:20], parts[:10])][::2]
    grammar = jsgf(f"public <call> = call <who>; <who> = {' | '.join(names)};")
    assert len(names) == 8000 and grammar.slots("call ban banbar") is None
    assert spelled(grammar, f"call {names[5000]}").slots["who"] == names[5000]


def test_a_script_without_spaces_matches_with_and_without_them(jsgf):
    grammar = jsgf("public <a> = 打开 <what>; <what> = 电 灯 | 电视;")
    assert [grammar.slots(text)["what"] for text in ("打开电灯", "打开 电视。")] == ["电灯", "电视"]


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


LABELS = ["<blank>", *"|ehinow"]


def one_o_one():
    logits = torch.zeros(12, len(LABELS))
    for frame, label in enumerate("one|o__|one_"):
        logits[frame, LABELS.index(label) if label != "_" else 0] = 6
    logits[5, 0], logits[4, 0] = 7, 1  # so writing the h costs a little more than dropping the o
    return logits


def test_a_word_is_respelled_and_not_dropped():
    model = asrdecode.StoredLogits(LABELS, blank=0)
    result = BareRecognizer(model, grammar=Grammar("((one|oh) )+")).transcribe(one_o_one())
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
    for result in results:
        inside = [attempt for attempt in result.attempts if attempt.reason == "grammar"]
        ended = [x for x in inside if model.frame_synchronous or x.steps <= x.limit]
        assert ended and all(re.fullmatch(r"(\W*(ab|ba)\b)+\W*", x.text, re.I) for x in ended)
        assert ("outside_grammar" in result.flags) != any(attempt.kept for attempt in inside)


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_the_compiled_search_walks_the_same_automaton(kind):
    model, grammar = playback.random_model(kind), Grammar("(ab? )*b+", tolerance=1e6)
    clips = [asrdecode.Utterance(str(x), playback.random_audio(x, 30)) for x in range(6)]
    searches = (Beam(nbest=3, compiled=compiled) for compiled in (True, False))
    tiny.assert_same(*(tiny.decode(model, x, None, clips, grammar=grammar) for x in searches))


def test_a_run_records_slots_and_the_free_text(cli, tmp_path):
    np.save(tmp_path / "clip.npy", one_o_one().numpy())
    (tmp_path / "labels.json").write_text(json.dumps(LABELS))
    (tmp_path / "set.jsonl").write_text('{"logits_filepath": "clip.npy", "text": "one oh one"}')
    model = ["model=logits", "model.vocabulary=labels.json", "model.blank=0"]
    grammar = "grammar.pattern='one (?P<middle>one|oh) one'"
    cli("run", *model, "data.path=set.jsonl", grammar, "output_dir=out")
    [row] = asrdecode.load_run(tmp_path / "out").rows()
    assert (row["pred_text"], row["unconstrained_text"]) == ("one oh one", "one o one")
    assert (row["pred_slots"], [*row["score_parts"]]) == ({"middle": "oh"}, ["acoustic"])
