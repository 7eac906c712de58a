"""N-gram LMs as scorers: what a path earns, and how they work in each search."""

import logging
import math
import random
import re
from types import SimpleNamespace

import lm_oracles
import pytest
import tiny
from fake_cuda import step_on_fake_cuda
from lm_oracles import ARPA, CPU, PlainLM, internal_log_prob, words_of, write

from asrdecode import Beam, Greedy, InputError, LengthBonus, Vocabulary
from asrdecode.scorers.base import Setup
from asrdecode.scorers.ngram import word_scorer
from asrdecode.scorers.ngram.lm import NgramLM
from asrdecode.scorers.ngram.tokens import token_name
from asrdecode.scorers.ngram.tools import build_lm, perplexity

TEXT = """the cat sat on the mat
the cats don't sing there
a cat is singing in the other hat
we're where we were in q4
он ест éclair and that is that
she sees the sea
"""
PIECES = [
    *(bytes([byte]) for byte in range(256)),
    *(piece.encode() for piece in ("", "...", ", ", "'.", " '", "é", "É", "ст", " ОН", "’", "“")),
    *(piece.encode() for piece in (" the", " The", " THE", "he", "re", " cat", "at", " s", "ing")),
    *(piece.encode() for piece in ("s,", "t.s", " in the", "'t", "'re", " zebra", "xyz")),
]
VOCABULARY = Vocabulary(tuple(PIECES))
strategies = pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=4)], ids=["greedy", "beam"])


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return write(tmp_path_factory.mktemp("lm") / "text.txt", TEXT)


@pytest.fixture(scope="module")
def word_lm(text):
    build_lm(text, text.with_name("words.arpa"))
    return text.with_name("words.arpa")


def longest_first(vocabulary):
    def encode(line):
        rest, tokens = (" " + line).encode(), []
        while rest:
            fits = [i for i, piece in enumerate(vocabulary.pieces) if rest.startswith(piece)]
            tokens.append(max(fits, key=lambda token: len(vocabulary.pieces[token])))
            rest = rest[len(vocabulary.pieces[tokens[-1]]) or 1 :]
        return tokens

    return SimpleNamespace(tokenize=encode, vocabulary=vocabulary)


def token_lm(text, folder, vocabulary, order=4):
    build_lm(text, folder / "tokens.arpa", order=order, model=longest_first(vocabulary))
    return folder / "tokens.arpa"


def as_nemo(path, shift=0):
    coded = re.sub(r"(\d+):\S+", lambda name: chr(int(name[1]) + 100 + shift), path.read_text())
    return write(path.with_name(f"nemo{shift}.arpa"), coded)


def prepared(path, vocabulary=VOCABULARY, bonus=0.0, penalty=0.0, **options):
    lm = NgramLM(path, 1, insertion_bonus=bonus, unknown_penalty=penalty, **options)
    return lm.prepare(Setup(vocabulary, CPU, "ctc", greedy=False))


def walk(scorer, tokens, vocabulary=VOCABULARY):
    return lm_oracles.walk(scorer, tokens, vocabulary)


def any_split(line, rng):
    """Random tokens for a text, with some that write nothing."""
    rest, tokens = line.encode(), []
    while rest:
        fits = [token for token, piece in enumerate(PIECES) if rest.startswith(piece)]
        if rest.startswith(("’".encode(), "“".encode())):  # punctuation must be whole tokens
            fits = fits[-1:]
        tokens.append(rng.choices(fits, [len(PIECES[token]) + 0.2 for token in fits])[0])
        rest = rest[len(PIECES[tokens[-1]]) :]
    return tokens


@pytest.mark.parametrize("padded", [False, True], ids=["as on a CPU", "as on a GPU"])
@pytest.mark.parametrize(
    "line",
    [
        "",
        " the cat sat on the mat",
        " The CAT, is singing... in the other hat.",
        "the cats, don’t sing 'there'. “We're in Q4",
        " cat.sat  zebra ca thexyz the ' sea",
        "Он ест Éclair",
    ],
)
def test_a_word_lm_gives_the_words_score_whatever_the_tokens(go_dense, word_lm, line, padded):
    if padded:
        go_dense()
    words, scorer, rng = words_of(line), prepared(word_lm, bonus=1.5), random.Random(0)
    expected = PlainLM(word_lm).sentence(words) + 1.5 * len(words)
    for _ in range(6):
        assert sum(walk(scorer, any_split(line, rng))) == pytest.approx(expected, abs=1e-4)


def test_case_and_punctuation_change_no_gain(word_lm):
    scorer, encode = prepared(word_lm, bonus=2, penalty=1), longest_first(VOCABULARY).tokenize
    assert walk(scorer, encode("The cat")) == walk(scorer, encode("the cat"))
    assert walk(scorer, encode("the cat..."))[-2] == pytest.approx(
        walk(scorer, encode("the cat "))[-2]
    )
    assert walk(scorer, encode("the cat...?"))[-2] == 0


def test_the_look_ahead_knows_the_context_before_a_word_ends(word_lm):
    scorer = prepared(word_lm, penalty=2)

    def last_gain(line):
        return walk(scorer, line.encode())[-2]

    assert last_gain("sat o") > last_gain("sat c")
    assert last_gain("a o") < last_gain("a c")
    assert last_gain("the ca") > last_gain("the cz") + 2


@pytest.mark.parametrize("unknown", ["-0.1\t<unk>", "-7\t<unk>", "-2\tother"])
def test_an_unknown_word_costs_a_rare_word_and_its_letters_whatever_the_file_says(
    tmp_path, unknown
):
    scorer = prepared(write(tmp_path / "lm.arpa", ARPA.replace("-2\t<unk>", unknown)), penalty=0.5)
    rarest = -2 if "other" in unknown else -1.1
    expected = (-0.5 + rarest - 0.7) * math.log(10) - 0.5 * len("zèbra")
    assert sum(walk(scorer, "zèbra".encode())) == pytest.approx(expected, abs=1e-4)


def test_of_words_that_differ_in_case_the_likeliest_counts(tmp_path):
    path = write(tmp_path / "lm.arpa", ARPA.replace("cat", "CAT").replace("café", "Cat"))
    assert sum(walk(prepared(path), b"the cat")) == pytest.approx(-0.35 * math.log(10))


def test_an_lm_of_unspaced_words_is_refused_for_a_model_that_never_parts_them(tmp_path):
    arpa = ARPA.replace("the", "我们").replace("cat", "喜欢").replace("café", "咖啡")
    letters = Vocabulary((b"", *(letter.encode() for letter in "我们喜欢咖啡")))
    with pytest.raises(InputError, match="builds an LM over the characters"):
        prepared(write(tmp_path / "words.arpa", arpa), letters)


def test_words_that_the_model_cannot_write_are_reported(tmp_path, caplog):
    prepared(write(tmp_path / "some.arpa", ARPA.replace("cat", "cat,")))
    assert re.search(r"\d+% .* never matches, such as 'cat,'", caplog.text)
    with pytest.raises(InputError, match="100% .* never matches"):
        prepared(write(tmp_path / "all.arpa", ARPA), Vocabulary((b"", b" ", "я".encode())))


@pytest.mark.parametrize("nemo", [False, True], ids=["ours", "NeMo's"])
def test_a_token_lm_gives_the_tokens_score(text, tmp_path, caplog, nemo):
    path = token_lm(text, tmp_path, VOCABULARY)
    with caplog.at_level(logging.INFO, "asrdecode"):
        scorer = prepared(as_nemo(path) if nemo else path, bonus=0.5)
    assert re.search(r"4-gram LM over \d+ " + ("NeMo tokens" if nemo else "tokens"), caplog.text)
    tokens = longest_first(VOCABULARY).tokenize("the zebra sat on он")
    expected = PlainLM(path).sentence([token_name(token, VOCABULARY) for token in tokens])
    assert sum(walk(scorer, tokens)) == pytest.approx(expected + 0.5 * len(tokens), abs=1e-4)


def test_nemos_names_may_be_unicode_spaces(tmp_path):
    names = ARPA.replace("the", "\x85").replace("cat", "\xa0").replace("café", "\xad")
    scorer = prepared(write(tmp_path / "lm.arpa", names))
    assert sum(walk(scorer, [0x85 - 100, 0xA0 - 100])) == pytest.approx(-0.35 * math.log(10))


def test_a_token_lm_of_plain_text_ignores_case_and_punctuation(text, tmp_path):
    scorer = prepared(token_lm(text, tmp_path, VOCABULARY), bonus=1, penalty=1)
    plain, written = map(longest_first(VOCABULARY).tokenize, ("the cat sat", "The cat... sat?"))
    assert sum(walk(scorer, written)) == pytest.approx(sum(walk(scorer, plain)))


def test_a_token_lm_for_another_tokenizer_is_refused(text, tmp_path):
    path = token_lm(text, tmp_path, VOCABULARY)
    pairs = tuple(bytes([a, b]) for a in b" aehinst" for b in b" aehinst")
    for file, pieces, cause in [
        (path, PIECES[:100], "this model has only 100 tokens"),
        (path, [b"", *PIECES], r"it has \d+:\S+ where this model has \d+:"),
        (as_nemo(path), PIECES[:100], "this model has only 100 tokens"),
        (as_nemo(path), [b""] * 110 + PIECES, "control tokens"),
        (as_nemo(path), [*PIECES, *(b"<%d>" % x for x in range(2000))], "its tokens stop at"),
        (as_nemo(path), [*PIECES, *pairs], "writes as one token"),
    ]:
        with pytest.raises(InputError, match=f"another tokenizer: .*{cause}.*asrdecode lm"):
            prepared(file, Vocabulary(tuple(pieces)))


def test_an_lm_of_chinese_characters_is_not_taken_for_nemos(tmp_path):
    path = write(
        tmp_path / "lm.arpa", re.sub("the|cat|café", lambda w: chr(20000 + ord(w[0][-1])), ARPA)
    )
    assert isinstance(prepared(path), word_scorer.WordNgram)
    with pytest.raises(InputError, match="another tokenizer"):
        prepared(path, unit="tokens")


def test_the_perplexity_of_a_token_lm_needs_its_tokenizer(text, tmp_path):
    path, tokenizer = token_lm(text, tmp_path, VOCABULARY), longest_first(VOCABULARY)
    found = perplexity(path, text, model=tokenizer)
    assert found.unknown == 0 and found.perplexity < 5
    assert perplexity(as_nemo(path), text, model=tokenizer) == found
    with pytest.raises(InputError, match="add model="):
        perplexity(path, text)


def test_tokens_are_counted_in_the_case_that_the_model_writes(text, tmp_path):
    capitals = Vocabulary((b"", b" ", *(bytes([byte]) for byte in range(65, 91))))
    assert PlainLM(token_lm(text, tmp_path, capitals)).knows("2:A")


@pytest.fixture(params=["words", "tokens"])
def lm_path(request, word_lm, text, tmp_path, model):
    return word_lm if request.param == "words" else token_lm(text, tmp_path, model.vocabulary)


@strategies
def test_a_hypothesis_holds_the_lms_score_of_its_text(model, lm_path, strategy):
    lm = NgramLM(lm_path, 0.4, insertion_bonus=3, unknown_penalty=0, ilm_weight=0)
    plain = PlainLM(lm_path)
    found = tiny.decode(model, strategy, {"length": LengthBonus(0.1), "lm": lm})
    for hypothesis in (each for nbest in found for each in nbest):
        units = words_of(hypothesis.text)
        if lm_path.stem == "tokens":
            written = [token for token in hypothesis.tokens if token.text]
            units = [token_name(token.id, model.vocabulary) for token in written]
        expected = 0.4 * (plain.sentence(units) + 3 * len(units))
        assert hypothesis.parts["lm"] == pytest.approx(expected, abs=2e-3)


@strategies
def test_weight_zero_is_no_lm(model, word_lm, strategy):
    lm = NgramLM(word_lm, 0, insertion_bonus=5)
    assert tiny.decode(model, strategy, {"lm": lm}) == tiny.decode(model, strategy)


def test_the_gpu_path_and_any_batch_give_the_same(go_dense, model, lm_path):
    scorers, beam = {"lm": NgramLM(lm_path, 0.5)}, Beam(nbest=2)
    expected = tiny.decode(model, beam, scorers, batch_size=1)
    go_dense()
    tiny.assert_same(tiny.decode(model, beam, scorers), expected)


@pytest.mark.parametrize("unit", ["words", "tokens"])
@pytest.mark.parametrize(
    ("family", "strategy", "ilm"),
    [("wav2vec2", Beam(), 0), ("parakeet_tdt", Beam(), 0.3), ("whisper", Greedy(), 0)],
)
def test_a_step_stays_on_the_device(models, word_lm, text, tmp_path, family, strategy, ilm, unit):
    model = models[family]
    path = word_lm if unit == "words" else token_lm(text, tmp_path, model.vocabulary)
    search = step_on_fake_cuda(model, strategy, {"lm": NgramLM(path, ilm_weight=ilm)})
    assert search.scorers.names == ["lm"]


@pytest.mark.parametrize("family", ["parakeet_rnnt", "parakeet_tdt"])
def test_the_internal_lm_is_subtracted_for_tokens_with_letters(models, word_lm, family):
    model = models[family]
    lm = NgramLM(word_lm, 0.5, insertion_bonus=0, unknown_penalty=0, ilm_weight=0.4)
    for best, *_ in tiny.decode(model, Beam(), {"lm": lm}):
        pieces = model.vocabulary.pieces
        internal = internal_log_prob(
            model, tiny.ids(best), lambda t, p=pieces: bool(p[t].strip(b" '"))
        )
        expected = 0.5 * (PlainLM(word_lm).sentence(words_of(best.text)) - 0.4 * internal)
        assert best.parts["lm"] == pytest.approx(expected, abs=2e-3)


def test_a_setting_beats_the_models_default_which_beats_the_fallback(word_lm):
    setup = Setup(VOCABULARY, CPU, "ctc", False, {"lm": 0.77, "lm_insertion_bonus": 9.0})
    lm = NgramLM(word_lm, insertion_bonus=0)
    weights = lm.prepare(setup).weights
    assert (weights.weight, weights.insertion_bonus) == (0.77, 0) and weights.unknown_penalty > 0
    assert lm.weight is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": -1}, "lm.weight must be at least 0"),
        ({"insertion_bonus": "high"}, "lm.insertion_bonus must be a number"),
        ({"unknown_penalty": -10}, "lm.unknown_penalty must be at least 0"),
        ({"ilm_weight": 0.2}, "lm.ilm_weight works with transducer models"),
        ({"unit": "letters"}, "lm.unit must be one of"),
        ({"unit": "tokens"}, "holds words such as"),
        ({"path": None}, "lm.path must be a file's path"),
    ],
)
def test_a_bad_setting_is_refused(word_lm, options, message):
    with pytest.raises(InputError, match=message):
        NgramLM(**{"path": word_lm, **options}).prepare(Setup(VOCABULARY, CPU, "ctc", False))
