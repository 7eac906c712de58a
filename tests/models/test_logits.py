"""Stored logits, with the vocabularies of other toolkits."""

import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import tiny
import tokenizers
import torch
from safetensors.torch import save_file

import asrdecode
from asrdecode import Beam, Greedy, InputError, Recognizer, StoredLogits, Utterance
from asrdecode.scorers import defaults

LETTERS = ["<blank>", "|", "a", "n"]


def saying(ids, size=4, blank=0):
    """Each token for a frame, and then two of blank."""
    return (
        8
        * np.eye(size, dtype=np.float32)[
            [label for token in ids for label in (token, blank, blank)]
        ]
    )


ANN_A = saying([2, 3, 3, 1, 2])


def text(vocabulary, logits, **options):
    return Recognizer(StoredLogits(vocabulary, **options)).transcribe(logits).text


def test_a_rare_mark_parts_words_where_there_is_no_usual_one():
    assert (
        text(["<blank>", "_", "a", "n"], ANN_A) == text(["_", "<sp>", "a", "n"], ANN_A) == "ann a"
    )
    assert text(["<blank>", "_an", "_a", "n"], saying([1, 3, 2])) == "ann a"
    assert text(["<blank>", "|", "a", "_"], saying([2, 3, 2])) == "a_a"


@pytest.fixture
def stored(models, checkpoints, tmp_path):
    """The small wav2vec2's logits in a manifest, and the overrides that read them."""
    with (tmp_path / "logits.jsonl").open("w") as file, torch.inference_mode():
        for clip in tiny.clips():
            logits = models["wav2vec2"].encode([torch.from_numpy(clip.audio)]).frames[0] + 3
            np.save(tmp_path / f"{clip.id}.npy", logits)
            row = {"id": clip.id, "logits_filepath": f"{clip.id}.npy", "text": "the tall tree"}
            print(json.dumps(row), file=file)
    vocabulary = checkpoints["wav2vec2"] / "vocab.json"
    return ["model=logits", f"model.vocabulary={vocabulary}", "data.path=logits.jsonl"]


@pytest.mark.parametrize("search", [Greedy(), Beam(nbest=3)], ids=["greedy", "beam"])
def test_they_decode_as_their_model_does(stored, models, checkpoints, tmp_path, search):
    model = StoredLogits(checkpoints["wav2vec2"] / "vocab.json")
    (tmp_path / "text.txt").write_text("the tall tree\na tree")
    asrdecode.build_lm(tmp_path / "text.txt", tmp_path / "words.arpa")
    asrdecode.build_lm(tmp_path / "text.txt", tmp_path / "letters.arpa", model=model)
    scorers = {name: asrdecode.NgramLM(tmp_path / f"{name}.arpa") for name in ("words", "letters")}
    scorers["hotwords"] = asrdecode.HotwordGraph(["ethos"])
    rows = list(asrdecode.read_manifest(tmp_path / "logits.jsonl"))
    for used in {}, *({name: scorer} for name, scorer in scorers.items()):
        replayed = tiny.decode(model, search, used, rows, guard=asrdecode.AudioGuard())
        expected = tiny.decode(models["wav2vec2"], search, used)
        assert [[x.text for x in nbest] for nbest in replayed] == [
            [x.text for x in nbest] for nbest in expected
        ]
        assert replayed[0][0].parts == pytest.approx(expected[0][0].parts, abs=1e-3)


def test_every_command_takes_them(stored, cli, tmp_path):
    hotwords = "hotwords=graph", "hotwords.phrases=[tall]"
    cli("run", "-m", *stored, *hotwords, "search=greedy,beam", "diagnose=true", "output_dir=sweep")
    assert "hotwords.weight=" in cli("calibrate", *stored, *hotwords).out
    assert "Wanted: the tall tree" in cli("explain", *stored, "id=clip0").out
    assert cli("transcribe", "clip0.npy", *stored[:2]).out.strip()
    cli("report", "runs=sweep", "output_dir=paper")
    for more, cause in ("stream.chunk_ms=500", "does not read"), ("stress.snr_db=5", "only logits"):
        assert cause in cli("run", *stored, more, fails=True).err


def test_a_run_is_not_resumed_once_its_logits_have_changed(stored, cli, tmp_path):
    def texts():
        cli("run", *stored, "output_dir=out")
        return [row["pred_text"] for row in asrdecode.load_run(tmp_path / "out").rows()]

    before = texts()
    np.save(tmp_path / "clip0.npy", np.load(tmp_path / "clip2.npy"))
    assert texts() == [before[2], *before[1:]] != before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("vocab.json", '{"a": 2, "<pad>": 0, "n": 3, "|": 1}'),
        ("vocab.json", '\ufeff{"eng": {"[PAD]": 0, " ": 1, "a": 2, "n": 3}}'),
        ("labels.json", '["", " ", "a", "n"]'),
        ("tokens.txt", "<blk> 0\r\n▁ 1\r\nn 3\r\na 2\r\n#0 4\r\n#1 5\r\n\r\n"),
        ("tokens.txt", "<blk> 0\n  1\na 2\nn 3"),
        ("tokens.txt", "-\n|\na\nn\n"),
        ("tokens.txt", "<blank>\n<space>\na \nn\n"),
        ("tokens.txt", "\n \na\nn\n"),
        ("bpe.vocab", "<blk>\t0\n▁\t-1.5\na\t-2\nn\t-3e-1\n"),
        ("tokens.txt", "0\t<blk>\n1\t \n3\tn\n2\ta\n"),
        ("id2label.json", '{"0": "<pad>", "1": "|", "3": "n", "2": "a"}'),
        ("alphabet.json", '{"labels": ["", " ", "a", "n"], "is_bpe": false}'),
    ],
)
def test_a_vocabulary_is_read_as_its_toolkit_saved_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert text(tmp_path / name, ANN_A) == "ann a"


@pytest.mark.parametrize(
    "labels", [["▁an", "n", "▁a"], ["an", "##n", "a", "##s"], ["Ġan", "n", "Ġa"]]
)
@pytest.mark.parametrize("told", [False, True])
def test_a_blank_that_is_not_listed_is_first_or_last(labels, told):
    size = len(labels) + 1
    for end, logits in ("first", saying([1, 2, 3], size)), ("last", saying([0, 1, 2], size, -1)):
        assert text(labels, logits, blank=end if told else None) == "ann a"


@pytest.mark.parametrize("end", ["first", "last"])
def test_an_unlisted_blank_is_found_once_for_all_clips_in_any_order(end):
    """The space is at the other end, and outnumbers the blank in fast speech."""
    labels = [" ", "a", "n", "s"] if end == "last" else ["a", "n", "s", " "]
    columns = [*labels, "-"] if end == "last" else ["-", *labels]
    spoken = {"--a--n--s---  --a--n--": "ans an", "a  n  as  an": "a n as an", "-a   s-": "a s"}
    clips = {
        wanted: 8 * np.eye(5, dtype="f")[[*map(columns.index, frames)]]
        for frames, wanted in spoken.items()
    }
    for order in permutations(clips):
        recognizer = Recognizer(StoredLogits(labels), Greedy(), batch_size=2)
        results = recognizer.transcribe_all([clips[wanted] for wanted in order])
        assert tuple(result.text for result in results) == order
    with pytest.raises(InputError, match="cannot tell which column is blank"):
        text(labels, clips["a n as an"])
    of_another_model = np.roll(np.tile(clips["ans an"], (2, 1)), 1 if end == "last" else -1, 1)
    with pytest.raises(InputError, match=f"that of the other clips is the {end}"):
        recognizer.transcribe(of_another_model)


@pytest.mark.parametrize("labels", [LETTERS, LETTERS[1:]], ids=["listed", "unlisted"])
@pytest.mark.parametrize("value", [0, -100, -np.inf])
@pytest.mark.parametrize("form", ["logits", "probabilities"])
def test_padding_changes_nothing(labels, value, form):
    clip = saying([2, 3, 1, 2])
    clip = clip if form == "logits" else torch.from_numpy(clip).softmax(1).numpy()
    scorers = {"hotwords": asrdecode.HotwordGraph(["nan"], weight=1)}
    padded = [np.pad(clip, (ends, (0, 0)), constant_values=value) for ends in ((0, 40), (50, 9))]
    recognizer = Recognizer(StoredLogits(labels), scorers=scorers)
    plain, after, around = recognizer.transcribe_all([clip, *padded])
    assert plain.text == after.text == around.text == "an a"
    assert (after.duration, after.words) == (plain.duration, plain.words)
    assert around.nbest[0].score == pytest.approx(plain.nbest[0].score, abs=1e-3)
    assert around.words[0].start == pytest.approx(1)


@pytest.mark.parametrize("name", ["dict.ltr.txt", "letters.txt"])
def test_fairseqs_dictionary_follows_four_tokens_of_which_the_first_is_blank(tmp_path, name):
    (tmp_path / name).write_text("| 94802\nA 51860\nN 51860\n")
    assert text(tmp_path / name, saying([5, 6, 6, 4, 5], 7)) == "ANN A"


@pytest.mark.parametrize("kind", ["BPE", "Unigram"])
def test_a_tokenizer_json_has_its_added_tokens(tmp_path, kind):
    pieces = ["▁an", "n", "▁a"]
    unigram = tokenizers.models.Unigram([(piece, -1.0) for piece in pieces])
    bpe = tokenizers.models.BPE(tiny.numbered(pieces), [])
    tokenizer = tokenizers.Tokenizer(bpe if kind == "BPE" else unigram)
    tokenizer.add_special_tokens(["<pad>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert text(tmp_path / "tokenizer.json", saying([0, 1, 2], 4, 3)) == "ann a"


def test_a_map_may_be_given_from_python_and_pyctcdecodes_unknown_writes_nothing():
    assert text(tiny.numbered(LETTERS), ANN_A) == text(dict(enumerate(LETTERS)), ANN_A) == "ann a"
    assert text(["", "▁⁇▁", "▁an", "n"], saying([2, 1, 3])) == "ann"


def test_a_sentencepiece_model_also_tokenizes(tmp_path):
    import sentencepiece

    sentences, prefix = iter(["ask ann and nan"] * 9), tmp_path / "bpe"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences,
        model_prefix=prefix,
        vocab_size=14,
        model_type="bpe",
        minloglevel=2,
    )
    tokens = StoredLogits(f"{prefix}.model").tokenize("ask nan")
    for suffix in ".model", ".vocab":
        assert text(f"{prefix}{suffix}", saying(tokens, 15, -1)) == "ask nan"


def test_the_tokens_that_transformers_adds_may_have_columns_or_not(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps(tiny.numbered(["[PAD]", *LETTERS[1:]])))
    (tmp_path / "added_tokens.json").write_text('{"</s>": 5, "<s>": 4}')
    assert {text(tmp_path / "vocab.json", saying([2, 3], size)) for size in (4, 6)} == {"an"}


def test_every_form_of_scores_gives_the_same(tmp_path):
    tensor = torch.from_numpy(ANN_A)
    save_file({"logits": tensor.bfloat16(), "lengths": torch.ones(1)}, tmp_path / "a.safetensors")
    np.save(tmp_path / "a.npy", ANN_A.astype(">f8"))
    forms = [tensor.log_softmax(1), tensor.softmax(1).numpy(), tensor[None].requires_grad_()]
    forms += [ANN_A.astype(np.float16), tmp_path / "a.safetensors", str(tmp_path / "a.npy")]
    recognizer = Recognizer(StoredLogits(LETTERS, frame_ms=40))
    expected = recognizer.transcribe(ANN_A)
    assert [(word.start, word.end) for word in expected.words] == [(0, 0.28), (0.48, 0.52)]
    for result in recognizer.transcribe_all(forms):
        assert (result.text, result.error) == ("ann a", None)
        assert result.nbest[0].score == pytest.approx(expected.nbest[0].score, abs=1e-3)
    assert (
        recognizer.transcribe(Utterance("a", logits=ANN_A, offset=0.12, duration=0.24)).text == "nn"
    )


def test_long_logits_are_searched_whole():
    logits = np.concatenate([ANN_A, saying([0] * 40), saying([1, 3])])
    result = Recognizer(StoredLogits(LETTERS, frame_ms=1000)).transcribe(logits)
    assert (result.text, result.duration, result.flags) == ("ann a n", len(logits), ())


@pytest.mark.parametrize(
    ("logits", "cause"),
    [
        (saying([2], 7), "has 7 scores a frame, and the vocabulary has 4 tokens"),
        (saying([2], 5), "give model.blank=first or last"),
        (ANN_A.T, "look transposed"),
        (ANN_A.argmax(1), r"not int64 of \[15\]"),
        (ANN_A * np.nan, "NaN"),
        (ANN_A * 0, "holds only padding"),
        (saying([2, 1] * 9, blank=3), "token 3 has 67% of the frames; set model.blank"),
        ("clip.pt", "never read"),
        ("absent.npy", "absent.npy: not readable as logits"),
    ],
)
def test_bad_logits_are_refused_with_the_cause(logits, cause):
    with pytest.raises(InputError, match=cause):
        text(LETTERS, logits)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="not readable as logits"):
        text(LETTERS, tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokens.txt", "<blk> 0\na 1\nb\n", "line 3: 'b' lacks the number"),
        ("tokens.txt", "a\n\nb\n", "line 2: an empty line"),
        ("tokens.txt", "| 1\nE 2\n", "ids must count from 0"),
        ("tokenizer.json", '{"model": {"vocab": [1]}}', "not a tokenizer.json"),
        ("vocab.json", '{"a": 0, "b": 2}', "'b' has 2 where 1 is due"),
        ("vocab.json", '{"a": "b"}', "must map each token to its id"),
        ("vocab.json", "", "not valid JSON"),
        ("tokens.txt", "", "must be a list of tokens"),
        ("bpe.model", "text", "not a SentencePiece model"),
    ],
)
def test_a_bad_vocabulary_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        StoredLogits(tmp_path / name)


def test_an_audio_model_points_to_the_right_one(models):
    with pytest.raises(InputError, match="decode it with model=logits"):
        Recognizer(models["wav2vec2"]).transcribe(
            replace(tiny.clips()[0], audio=None, logits=ANN_A)
        )


@pytest.mark.parametrize(
    ("labels", "frame_ms", "lender"),
    [(LETTERS, 20, "wav2vec2"), (LETTERS, 80, "Parakeet"), (["▁an", "▁ann"], 20, "Parakeet")],
)
def test_default_weights_are_borrowed_from_a_like_model_and_say_so(
    tmp_path, labels, frame_ms, lender, caplog
):
    defaults._warn_once.cache_clear()
    model = StoredLogits(labels, frame_ms=frame_ms)
    (tmp_path / "text.txt").write_text("ann an\nan a\n")
    asrdecode.build_lm(tmp_path / "text.txt", path := tmp_path / "lm.arpa")
    given = {"lm": asrdecode.NgramLM(path, 2), "names": asrdecode.HotwordGraph(["ann"])}
    Recognizer(model, scorers=given)
    assert "borrows" not in caplog.text
    prepared = Recognizer(model, scorers={"lm": asrdecode.NgramLM(path)}).scorers["lm"]
    assert prepared.weight == getattr(defaults, lender.upper())["lm"][1]
    assert f"from {lender}" in caplog.text and "asrdecode calibrate" in caplog.text
