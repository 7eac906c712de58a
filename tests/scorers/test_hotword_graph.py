"""The graph against a plain string matcher, over random lists, texts and tokenisations."""

import re

import pytest
from hotword_oracles import CPU, HAN, HEAD, THAI, WEIGHT, credit, plain_credit, walk
from hypothesis import given, settings
from hypothesis import strategies as st

from asrdecode import Batch, HotwordGraph, Setup, Vocabulary

seeded = settings(max_examples=80, deadline=None, derandomize=True, database=None)

ALPHABETS = ["aAbB  '-.", "aéÉрР '", f"ab {HAN}", f"a {THAI}"]


@st.composite
def cases(draw):
    """A list, a text made largely of its phrases, and that text cut into tokens anywhere."""
    alphabet = draw(st.sampled_from(ALPHABETS))
    bits = st.text(alphabet, min_size=1, max_size=5)
    phrases = draw(
        st.lists(bits.filter(lambda x: any(map(str.isalnum, x))), min_size=1, max_size=5)
    )
    parts = st.sampled_from(phrases + [x.upper() for x in phrases] + [" ", " "]) | bits
    text = "".join(draw(st.lists(parts, max_size=8)))
    raw = text.encode()
    cuts = sorted(draw(st.sets(st.integers(0, len(raw)), max_size=len(raw))) | {0, len(raw)})
    tokens = [raw[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]
    tokens.insert(draw(st.integers(0, len(tokens))), b"")
    return phrases, text, tokens


@seeded
@given(cases(), st.booleans(), st.sampled_from([3.5, 1000]), st.sampled_from([0, 0.6, 1]))
def test_total_credit_is_a_plain_matchers_whatever_the_tokens(case, shared, cap, lend):
    phrases, text, tokens = case
    totals = walk(tokens, cap=cap, lend=lend, **{"shared" if shared else "own": phrases})
    assert totals[-1] == pytest.approx(plain_credit(phrases, text, cap), abs=1e-3)


@seeded
@given(st.lists(st.sampled_from(["ann", "Ann,", "bob", "an", "x."])), st.integers(0, 3), st.data())
def test_a_word_earns_nothing_again_within_the_cooldown(words, cooldown, data):
    # As in real vocabularies, a gap may start a token but does not follow letters in one.
    tokens = []
    for part in re.findall(r" ?\w+|\W", " ".join(words)):
        cut = data.draw(st.integers(0, len(part)))
        tokens += [part[:cut].encode(), part[cut:].encode()]
    said = [word.lower().strip(",.") for word in words]
    fresh = [x for at, x in enumerate(said) if x not in said[max(at - cooldown, 0) : at]]
    expected = plain_credit(["ann", "bob"], " ".join(fresh))
    assert walk(tokens, ["ann", "bob"], cooldown=cooldown)[-1] == pytest.approx(expected, abs=1e-3)


@seeded
@given(st.sampled_from(["北京", "กขค", "ブラマ"]), st.integers(1, 4), st.data())
def test_a_loop_earns_once_in_a_script_without_spaces(phrase, copies, data):
    raw = phrase.encode()
    cuts = sorted(data.draw(st.sets(st.integers(0, len(raw)))) | {0, len(raw)})
    tokens = [*(raw[start:end] for start, end in zip(cuts, cuts[1:], strict=False)), b""]
    looped = walk(tokens * copies, [phrase], cooldown=16)[-1]
    assert looped == pytest.approx(credit([phrase], phrase), abs=1e-3)


def test_without_spaces_each_token_counts_toward_the_cooldown():
    once = credit(["北京"], "北京")
    assert credit(["北京"], "北京很北京", cooldown=4) == pytest.approx(once)
    assert credit(["北京"], "北京很大很大北京", cooldown=4) == pytest.approx(2 * once)


@pytest.mark.parametrize("text", ["annual", "an", "joann", "ann'll", "new", "new yorker", "new x"])
def test_a_transcript_without_a_complete_phrase_gains_nothing(text):
    assert credit(["Ann", "New York"], text) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("text", ["ANN", "ann-marie", "'Ann', he", "so—Ann…", "«ann»", "我ann的"])
def test_hyphens_quotes_and_other_scripts_end_a_word(text):
    assert credit(["Ann"], text) == pytest.approx(WEIGHT * (2 + HEAD))


def test_a_partial_match_is_lent_credit_and_gives_it_back():
    totals = walk([b" Mel", b"chi", b"or"], ["Melchizedek"])
    assert totals == pytest.approx([WEIGHT * (2 + HEAD), WEIGHT * (5 + HEAD), 0, 0])


def test_a_partial_match_holds_only_the_lent_share():
    totals = walk([b" An", b"n", b"."], ["Ann"], lend=0.5, head=0)
    assert totals == pytest.approx([WEIGHT / 2, WEIGHT, 2 * WEIGHT, 2 * WEIGHT])


def test_the_leftmost_and_longest_phrase_is_credited():
    phrases = ["new", "new york", "york times", "new york city hall"]
    assert credit(phrases, "new york times") == pytest.approx(credit(["new york"], "new york"))
    assert credit(phrases, "new york city") == pytest.approx(credit(["new york"], "new york"))
    assert credit(phrases, "new york city hall") == pytest.approx(WEIGHT * (14 + HEAD))


@pytest.mark.parametrize(
    ("listed", "written"),
    [("Émile", "éMILE"), ("E\u0301mile", "Émile"), ("Straße", "straße"), ("ΟΔΟΣ", "οδος")],
)
def test_case_and_composition_do_not_matter_even_byte_by_byte(listed, written):
    by_bytes = walk([bytes([byte]) for byte in written.encode()], [listed])[-1]
    assert by_bytes == pytest.approx(credit([listed], listed.lower().replace("e\u0301", "é")))
    assert by_bytes > 0


def test_a_phrases_own_weight_replaces_the_scorers():
    assert credit(["ann :3", "bob"], "ann bob") == pytest.approx((3 + WEIGHT) * (2 + HEAD))


def test_a_spoken_form_earns_as_the_written_one_does():
    for text in ("shivawn", "siobhan"):
        assert credit(["Siobhan <- shivawn"], text) == pytest.approx(WEIGHT * (6 + HEAD))


def test_shared_and_own_lists_add_up_and_a_phrase_in_both_counts_once():
    totals = walk([b"ann", b" bob", b" eve"], ["ann", "eve"], own=["bob", "eve :2"])
    assert totals[-1] == pytest.approx((2 * WEIGHT + 2) * (2 + HEAD))


def test_per_utterance_false_ignores_a_rows_list():
    assert walk([b"bob"], ["ann"], own=["bob"], per_utterance=False)[-1] == 0


def test_credit_falls_as_the_list_grows():
    lists = [["melchizedek", *(f"w{n}" for n in range(size - 1))] for size in (5, 100, 1000, 5000)]
    few, usual, many, most = (credit(phrases, "melchizedek") for phrases in lists)
    assert few == usual > many > most > 0


def test_a_phrase_that_the_model_cannot_spell_is_named_once(caplog):
    vocabulary = Vocabulary(tuple(char.encode() for char in " ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    graph = HotwordGraph(["Ann", "R2D2", "Иван", "Zoë", "C3PO <- threepio"], weight=1)
    graph = graph.prepare(Setup(vocabulary, CPU, "ctc", greedy=False))
    graph.start(Batch(vocabulary, CPU, ("one",), (("Иван",),)))
    [message] = caplog.messages
    assert "cannot spell 'Иван', 'Zoë' (tried without accents);" in message
