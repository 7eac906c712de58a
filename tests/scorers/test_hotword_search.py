"""Hotword scorers inside the searches, on small checkpoints."""

from dataclasses import replace

import pytest
import tiny
import torch
import toys
from fake_cuda import step_on_fake_cuda
from hotword_oracles import LINEAR, plain_credit, scheduled
from hypothesis import given, settings
from hypothesis import strategies as st

from asrdecode import (
    Batch,
    Beam,
    CanaryBoost,
    Greedy,
    HotwordGraph,
    HotwordPrompt,
    Recognizer,
    Setup,
    Vocabulary,
)
from asrdecode.scorers.hotwords.canary import Place, Trie

strategies = pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=2)], ids=toys.label)
SHORT = ["a", "the", "he", "at e", "on", "it", "in"]


def graph(phrases=(), **options):
    return {"hotwords": scheduled(phrases, **LINEAR | options)}


@strategies
def test_an_empty_list_and_weight_0_give_the_output_of_no_scorer(model, strategy):
    plain = tiny.decode(model, strategy)
    for scorers in graph(), graph(SHORT, weight=0):
        for ours, theirs in zip(tiny.decode(model, strategy, scorers), plain, strict=True):
            assert [(x.text, x.words, x.score) for x in ours] == [
                (x.text, x.words, x.score) for x in theirs
            ]


@strategies
def test_a_hypothesis_holds_the_credit_of_its_text(model, strategy):
    found = tiny.decode(model, strategy, graph(SHORT))
    credits = [plain_credit(SHORT, x.text) for nbest in found for x in nbest]
    assert [x.parts["hotwords"] for nbest in found for x in nbest] == pytest.approx(
        credits, abs=0.01
    )
    assert any(credits) or isinstance(strategy, Greedy)


def test_a_heavy_weight_writes_the_phrase(model):
    [[plain]] = tiny.decode(model, Beam(), utterances=tiny.clips()[:1])
    scorers = graph(["quiz"], weight=20)
    [[biased]] = tiny.decode(model, Beam(), scorers, tiny.clips()[:1])
    assert "quiz" in biased.text.lower().split() and "quiz" not in plain.text.lower()


@strategies
def test_each_row_of_a_batch_has_its_own_list_on_both_paths(go_dense, model, strategy):
    lists = [("a", "he :3"), (), ("on", "at e")]
    clips = [replace(x, hotwords=own) for x, own in zip(tiny.clips(), lists, strict=True)]
    scorers = graph(["the", "in"], cooldown=2)
    alone = [tiny.decode(model, strategy, scorers, [clip])[0] for clip in clips]
    tiny.assert_same(tiny.decode(model, strategy, scorers, clips), alone)
    go_dense()
    tiny.assert_same(tiny.decode(model, strategy, scorers, clips), alone)


@strategies
@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt", "whisper", "canary"])
def test_a_step_stays_on_the_device(models, family, strategy):
    scorers = {"graph": HotwordGraph(SHORT)}
    if family == "canary":
        scorers["boost"] = CanaryBoost(SHORT)
    assert step_on_fake_cuda(models[family], strategy, scorers).scorers.names == [*scorers]


@pytest.mark.parametrize(
    ("line", "options", "written"),
    [
        ("QuiZ", {}, "quiz"),
        ("QuiZ", {"respell": True}, "QuiZ"),
        ("Q. Ltd <- quiz", {}, "Q. Ltd"),
    ],
)
def test_a_match_is_written_as_listed_on_request_or_from_a_spoken_form(
    models, line, options, written
):
    scorers = graph([line], weight=20, **options)
    [[found]] = tiny.decode(models["wav2vec2"], Beam(), scorers, tiny.clips()[:1])
    raw = "".join(token.text for token in found.tokens).split()
    assert "quiz" in raw
    assert found.text == " ".join(written if word == "quiz" else word for word in raw)
    assert " ".join(word.text for word in found.words) == found.text
    assert [x.start for x in found.words] == sorted(x.start for x in found.words)


@pytest.mark.parametrize(
    ("line", "text", "respelled"),
    [
        ("iPhone", "An IPHONE, an iphone's case.", "An iPhone, an iPhone's case."),
        ("Acme Inc.", "at acme, inc. today", "at Acme Inc. today"),
        ("Éluard", "«éluard»", "«Éluard»"),
        ("北京 <- 背景", "我在背景住", "我在北京住"),
    ],
)
def test_respelling_leaves_the_rest_of_the_text(line, text, respelled):
    every_byte = Vocabulary(tuple(bytes([byte]) for byte in range(256)))
    setup = Setup(every_byte, torch.device("cpu"), "attention", greedy=False)
    ready = HotwordGraph([line], respell=True).prepare(setup)
    for start, end, written in reversed(ready.respeller(()).find(text)):
        text = text[:start] + written + text[end:]
    assert text == respelled


tokens = st.integers(0, 3)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(tokens, min_size=1, max_size=4).map(tuple)), st.lists(tokens))
def test_canarys_rule_boosts_first_tokens_and_continuations_once(terms, written):
    zero = torch.zeros(1, dtype=torch.long)
    place = Place(Trie([dict.fromkeys(terms, 1.0)], 4, torch.device("cpu")), zero, zero)
    for length, token in enumerate(written):
        expected = {
            term[matched]
            for term in terms
            for matched in range(min(len(term) - 1, length) + 1)
            if tuple(written[length - matched : length]) == term[:matched]
        }
        assert place.boosts()[0, :4].tolist() == [float(x in expected) for x in range(4)]
        place = place.advance(zero + token)


@pytest.mark.parametrize("family", ["whisper", "canary"])
def test_canarys_rule_tries_both_cases_and_never_takes_a_bonus_back(models, family):
    model = models[family]
    [boost] = Recognizer(model, scorers={"boost": CanaryBoost(["Tree"])}).scorers.values()
    state = boost.start(Batch(model.vocabulary, model.device, ("one",), ((),)))
    boosted = boost.gains(state, torch.zeros(1))[0].nonzero()[:, 0].tolist()
    assert {*boosted} == {model.tokenize(text)[0] for text in ("Tree", "tree")}
    assert boost.weight == 3 and boost.close(state) is None


@pytest.mark.parametrize("family", ["whisper", "canary"])
def test_a_hotword_prompt_is_the_lists_as_context(models, family):
    clips = [replace(tiny.clips()[0], hotwords=("bob :2",))]
    prompted, as_text, plain = (
        tiny.decode(models[family], utterances=clips, context=context)
        for context in (HotwordPrompt(["ann <- an"]), "ann, bob", None)
    )
    assert prompted == as_text != plain
