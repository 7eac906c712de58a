"""KenLM's binaries, held to KenLM and to their ARPA file; and the LM in a model's folder."""

import gzip
import json
import math
import pickle
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tiny
from lm_oracles import CPU, PlainLM, walk, write
from runs import write_lines

import asrdecode
from asrdecode import Beam, Greedy, InputError, NgramLM, Setup, Vocabulary
from asrdecode.scorers.ngram import binary
from asrdecode.text.plain_words import split_words

FILES = Path(__file__).with_name("binaries")
ARPA, PROBING = FILES / "words.arpa", FILES / "probing.bin"
WORDS = [word for word, *rest in PlainLM(ARPA).grams if not rest and word[0] != "<"]
LINES = ["", "the cat sat on the mat", "she said the cats don't sing", "a zebra is in the café"]
VOCABULARY = Vocabulary(tuple(x.encode() for x in [*" 'abcdefghijklmnopqrstuvwxyzé", "t s"]))
LABELS = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz"]
RUN = "run model=logits model.vocabulary=vocab.json data.path=set.jsonl lm=ngram output_dir=out"
forms = pytest.mark.parametrize("form", ["probing", "trie", "quantised"])


@pytest.fixture
def kenlm():
    return pytest.importorskip("kenlm", reason="KenLM's binaries need the kenlm extra")


def gains(path, line, **weights):
    """Each letter's gain, then the closing gain. "t s" is one token, which ends a word inside."""
    scorer = NgramLM(path, 1, **weights).prepare(Setup(VOCABULARY, CPU, "ctc", greedy=False))
    pieces = ("t s" if char == "#" else char for char in line.replace("t s", "#"))
    return walk(scorer, [VOCABULARY.pieces.index(piece.encode()) for piece in pieces], VOCABULARY)


@forms
@pytest.mark.parametrize("line", LINES)
def test_scores_equal_kenlms(kenlm, form, line):
    path = FILES / f"{form}.bin"
    expected = kenlm.Model(str(path)).score(line.upper()) * math.log(10)
    total = sum(gains(path, line, insertion_bonus=0, unknown_penalty=0))
    assert total == pytest.approx(expected, abs=1e-4)


@forms
@pytest.mark.parametrize("line", LINES)
def test_the_default_weights_give_the_arpa_files_total(kenlm, form, line):
    total = sum(gains(FILES / f"{form}.bin", line))
    assert total == pytest.approx(sum(gains(ARPA, line)), abs=1e-3)


@pytest.mark.parametrize(("history", "prefix"), [("THE", "CA"), ("SHE", "SE"), ("A CAT IS", "SI")])
def test_inside_a_word_all_that_begin_so_count_in_their_context(kenlm, history, prefix):
    lm, words = PlainLM(ARPA), ("<s>", *history.split())
    ended = sum(lm.log_prob(words[:at], words[at]) for at in range(1, len(words)))
    ahead = sum(math.exp(lm.log_prob(words, x)) for x in WORDS if x.startswith(prefix))
    so_far = gains(PROBING, f"{history} {prefix}".lower(), insertion_bonus=0)[:-1]
    assert sum(so_far) == pytest.approx(ended + math.log(ahead), abs=1e-4)


def test_the_rarer_words_of_a_prefix_back_off(kenlm):
    lm, likely = PlainLM(ARPA), [word for word in WORDS if word[0] == "S"]
    assert len(likely) > binary._LIKELIEST
    backed_off = sum(math.exp(lm.log_prob((), x)) for x in likely) * 10 ** lm.grams[("<s>",)][1]
    exact = sum(math.exp(lm.log_prob(("<s>",), x)) for x in likely)
    assert backed_off < math.exp(gains(PROBING, "s", insertion_bonus=0)[0]) < exact + 1e-6


@pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=2)], ids=["greedy", "beam"])
def test_every_kind_of_model_gets_kenlms_score(kenlm, model, strategy):
    lm, reference = NgramLM(PROBING, 0.4, insertion_bonus=3, unknown_penalty=0), PlainLM(ARPA)
    for best, *_ in tiny.decode(model, strategy, {"lm": lm}):
        words = split_words(best.text)
        expected = reference.sentence([word.upper() for word in words]) + 3 * len(words)
        assert best.parts["lm"] == pytest.approx(0.4 * expected, abs=2e-3)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_a_binary_over_tokens_decodes_as_its_arpa_file(kenlm, models, go_dense, as_on_a_gpu):
    if as_on_a_gpu:
        go_dense()
    found, expected = (
        tiny.decode(models["wav2vec2"], Beam(compiled=False), {"lm": NgramLM(FILES / name)})
        for name in ("letters.bin", "letters.arpa")
    )
    tiny.assert_same(found, expected)


@forms
def test_the_perplexity_is_the_arpa_files(kenlm, tmp_path, form):
    text = write(tmp_path / "text.txt", "\n".join(LINES))
    found, expected = (asrdecode.perplexity(x, text) for x in (FILES / f"{form}.bin", ARPA))
    assert asdict(found) == pytest.approx(asdict(expected), rel=1e-4)


def test_a_binary_without_its_words_takes_them_from_unigrams_txt(kenlm, tmp_path):
    path = shutil.copy(FILES / "wordless.bin", tmp_path)
    with pytest.raises(InputError, match="wordless.bin.*without its words.*unigrams.txt"):
        NgramLM(path)
    write(tmp_path / "unigrams.txt", "\ufeff" + "\r\n".join(["</s>", *WORDS, ""]))
    assert gains(path, LINES[2]) == pytest.approx(gains(PROBING, LINES[2]), abs=1e-4)
    write(tmp_path / "unigrams.txt", "dog\nfox\nCAT\n")
    with pytest.raises(InputError, match="unigrams.txt: the LM wordless.bin lacks 'dog', 'fox'"):
        NgramLM(path)


@forms
def test_a_binary_cut_anywhere_is_refused(kenlm, tmp_path, form):
    whole = (FILES / f"{form}.bin").read_bytes()
    for length in range(len(binary.MAGIC), len(whole)):
        with pytest.raises(InputError, match="cut.bin is a KenLM binary that is truncated"):
            NgramLM(write(tmp_path / "cut.bin", whole[:length]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"version 5", b"version 4", "not of format version 5"),
        (b"format version 5\n", b"incomplete\n\0\0\0\0\0\0", "unfinished"),
        (b"\0CATS\0", b"\0COTS\0", "list of words at its end"),
        (b"<unk>\0", b"<unk>x", "words are in the wrong place"),
    ],
)
def test_a_damaged_binary_is_refused_with_its_cause(kenlm, tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"lm.bin.*{message}"):
        NgramLM(write(tmp_path / "lm.bin", PROBING.read_bytes().replace(old, new)))


def test_a_gzipped_binary_is_refused(tmp_path):
    with pytest.raises(InputError, match="lm.bin.gz is a gzipped KenLM binary"):
        NgramLM(write(tmp_path / "lm.bin.gz", gzip.compress(PROBING.read_bytes())))


def test_a_binary_can_be_sent_to_another_process(kenlm, models):
    lm, model = NgramLM(PROBING), models["wav2vec2"]
    expected = tiny.decode(model, Greedy(), {"lm": lm})
    assert tiny.decode(model, Greedy(), {"lm": pickle.loads(pickle.dumps(lm))}) == expected


def test_without_the_package_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    with pytest.raises(InputError, match=r"probing.bin.*pip install '.\[kenlm\]'"):
        NgramLM(shutil.copy(PROBING, tmp_path))


def test_what_needs_the_ngrams_as_tensors_is_refused(kenlm, models, tmp_path, go_dense):
    model, scorers = models["wav2vec2"], {"lm": NgramLM(PROBING)}
    with pytest.raises(InputError, match="probing.bin.*cannot list"):
        asrdecode.compile_lm(PROBING, tmp_path / "lm.safetensors")
    with pytest.raises(InputError, match="probing.bin.*search.compiled"):
        tiny.decode(model, Beam(compiled=True), scorers)
    go_dense()
    with pytest.raises(InputError, match="probing.bin.*cuda_graphs=false"):
        tiny.decode(model, Beam(), scorers, cuda_graphs=True)


def with_lm(folder, file=ARPA):
    """Add an LM to a model's folder, as `Wav2Vec2ProcessorWithLM` saves it."""
    (inner := folder / "language_model").mkdir(parents=True)
    write(inner / "attrs.json", '{"alpha": 0.5, "beta": 1.5}')
    write(inner / "unigrams.txt", "\n".join(WORDS))
    return Path(shutil.copy(file, inner))


@pytest.fixture
def misheard(cli):
    """Stored logits that slightly prefer "the cot" to "the cat"."""
    write(Path("vocab.json"), json.dumps(LABELS))
    logits = 12 * np.eye(len(LABELS), dtype="f")[[LABELS.index(x) for x in "the|cot"]]
    logits[5, LABELS.index("a")] = 11
    np.save("clip.npy", logits)
    write_lines(Path("set.jsonl"), [{"id": "a", "logits_filepath": "clip.npy", "text": "the cat"}])


def test_lm_own_finds_the_checkpoints_binary(kenlm, cli, checkpoints, manifest):
    file = with_lm(Path(shutil.copytree(checkpoints["wav2vec2"], "model")), PROBING)
    model = "model=wav2vec2", "model.checkpoint=model"
    cli("run", *model, "lm=own", "lm.weight=0.2", f"data.path={manifest}", "output_dir=out")
    run = asrdecode.load_run("out")
    assert str(file.resolve()) in run.provenance["inputs"]
    assert all(row["score_parts"]["lm"] for row in run.rows())


def test_a_changed_lm_in_a_folder_alters_the_fingerprint_and_rerun_names_it(kenlm, cli, misheard):
    file = with_lm(Path("model"), PROBING)
    cli(*RUN.split(), "lm.path=model")
    first = asrdecode.load_run("out")
    assert [row["pred_text"] for row in first.rows()] == ["the cat"]
    assert "No difference" in cli("rerun", "out", "output_dir=same").out
    file.unlink()
    shutil.copy(FILES / "trie.bin", file)
    assert "probing.bin has changed" in cli("rerun", "out", "output_dir=again", fails=3).out
    assert asrdecode.load_run("again").provenance["fingerprint"] != first.provenance["fingerprint"]


def test_a_hub_id_gives_its_lm_and_a_rerun_takes_the_same_commit(cli, misheard, monkeypatch):
    with_lm(snapshot := Path("snapshots", "abc123").resolve())
    asked = []

    def download(name, revision, allow_patterns):
        asked.append((name, revision, allow_patterns))
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    cli(*RUN.split(), "lm.path=owner/model", "search.compiled=false")
    assert asrdecode.load_run("out").provenance["revisions"] == {"owner/model": "abc123"}
    cli("rerun", "out", "output_dir=again")
    assert asked == [("owner/model", commit, "language_model/*") for commit in (None, "abc123")]
    with pytest.raises(InputError, match="lms/absent.bin: No such file"):
        NgramLM("lms/absent.bin")


def test_a_folder_must_have_one_lm(tmp_path):
    write(tmp_path / "pytorch_model.bin", b"PK\3\4")
    with pytest.raises(InputError, match="no LM file in language_model/"):
        NgramLM(tmp_path)
    file = with_lm(tmp_path)
    assert NgramLM(tmp_path).path == NgramLM(file.parent).path == file
    with pytest.raises(InputError, match="lm.revision is for a Hugging Face id"):
        NgramLM(tmp_path, revision="main")
    shutil.copy(PROBING, file.parent)
    with pytest.raises(InputError, match="several LMs, 'probing.bin', 'words.arpa'"):
        NgramLM(tmp_path)
