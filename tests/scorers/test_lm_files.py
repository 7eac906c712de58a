"""Reading, writing and estimating n-gram LMs, against plain Python and against KenLM."""

import gzip
import math
import os
import random
import re
import shutil
import subprocess
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from lm_oracles import ARPA, PlainLM, write

from asrdecode.core.errors import InputError
from asrdecode.scorers.ngram import compiled
from asrdecode.scorers.ngram.loading import load_table
from asrdecode.scorers.ngram.tools import build_lm, compile_lm, perplexity, score_sentences

SENTENCES = [["the", "cat"], ["the", "café", "cat"], ["dog", "the", "dog"], []]
LOG10_SCORES = [-0.35, -2.3, -6.1, -1.2]  # worked out from the file above


def log10_scores(path, sentences):
    lm = load_table(path)
    ids = [[lm.ids.get(word, lm.ids["<unk>"]) for word in words] for words in sentences]
    return (score_sentences(lm, ids)[1].sum(1) / math.log(10)).tolist()


def babble(seed, count, words=400):
    """Sentences whose words follow Zipf's law and depend on the word before."""
    rng, sentences = random.Random(seed), []
    for _ in range(count):
        last, sentence = 0, []
        for _ in range(rng.randint(1, 9)):
            last = (last % 3 + int(rng.paretovariate(0.7))) % words
            sentence.append(f"w{last}")
        sentences.append(sentence)
    return sentences


def built(folder, sentences, order, name="lm.arpa"):
    text = write(folder / "text.txt", "".join(" ".join(words) + "\n" for words in sentences))
    build_lm(text, folder / name, order=order)
    return folder / name


SAVED = {
    "as it is": lambda text: text,
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "gzip, whatever the name": lambda text: gzip.compress(text.encode()),
    "spaces": lambda text: text.replace("\t", "  ").replace("\n", " \n"),
    "no back-offs of 0": lambda text: text.replace("\t0\n", "\n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n").strip(),
    "a preamble": lambda text: "made by a toolkit\n\n" + text.replace("ngram 1=", "ngram  1=  "),
    "upper-case <UNK>": lambda text: text.replace("<unk>", "<UNK>"),
    "minus infinity": lambda text: text.replace("-99", "-inf"),
    "an empty order": lambda text: text.replace("3=2", "3=2\nngram 4=0").replace(
        "\\end", "\\4-grams:\n\\end"
    ),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_scores_the_same_however_it_was_saved(tmp_path, saved):
    path = write(tmp_path / "lm.arpa", SAVED[saved](ARPA))
    assert log10_scores(path, SENTENCES) == pytest.approx(LOG10_SCORES, abs=1e-5)


DAMAGED = [
    (ARPA[: ARPA.index("-0.8")], "line 16: the file is truncated.*2-grams.*again"),
    (ARPA[: ARPA.index("he café")], "line 17: the file is truncated"),
    (ARPA[:15], "truncated.*header"),
    (ARPA.replace("\\end\\", ""), "truncated"),
    (gzip.compress(ARPA.encode())[:-30], "gzip data is truncated"),
    (gzip.compress(ARPA.encode())[:-8] + bytes(8), "gzip data is truncated or damaged"),
    (ARPA.replace("2=4", "2=5"), "line 20: the header promises 5 2-grams.*'ngram 2=4'"),
    (ARPA.replace("1=6", "1=2"), "promises 2 1-grams, but there are 6"),
    (ARPA.replace("ngram 3=2\n", ""), "line 19: .*end.* comes next"),
    (ARPA.replace("ngram 2=4", "ngram 2=many"), "line 3: expected 'ngram 2=COUNT'"),
    (ARPA.replace("-0.4", "-0,4"), "line 16: expected a log10 probability"),
    (ARPA.replace("-0.4", "0.4"), "line 16: expected a log10 probability"),
    (ARPA.replace("-0.15", "nan"), "line 16: expected"),
    (ARPA.replace("the café", "the dog"), "line 17: 'dog' is not among the 1-grams"),
    (ARPA.replace("the café", "the cat"), "2-gram 'the cat' is listed twice"),
    (ARPA.replace("\tcafé", "\tcat"), "line 12: this word is listed twice"),
    (ARPA.replace("</s>", "end"), "no 1-gram for </s>"),
    (ARPA + ARPA, "line 25: a second LM"),
    (ARPA.encode("latin-1"), "line 12: not UTF-8"),
    (ARPA.encode("utf-16"), "line 1: not UTF-8"),
    ("iARPA\n" + ARPA, "IRSTLM's own iARPA.*compile-lm"),
    (
        b"mmap lm http://kheafield.com/code format version 5\n\0\0",
        "KenLM binary.*header is cut off",
    ),
    (b"PK\3\4", "archive"),
    ("some words\n", "not an ARPA file.*asrdecode lm text="),
    ("", "not an ARPA file"),
    (safetensors.torch.save({"weights": torch.ones(2)}), "not an n-gram LM"),
]


@pytest.mark.parametrize(("content", "message"), DAMAGED, ids=[each[1] for each in DAMAGED])
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"lm.arpa.*{message}"):
        load_table(write(tmp_path / "lm.arpa", content))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for length in range(len(ARPA.encode()) - 1):
        with pytest.raises(InputError):
            load_table(write(tmp_path / f"{length}.arpa", ARPA.encode()[:length]))


@pytest.mark.parametrize(("name", "message"), [("absent", "No such file"), (".", "folder")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load_table(tmp_path / name)


def test_a_file_is_read_again_only_when_it_changes(tmp_path):
    path = write(tmp_path / "lm.arpa", ARPA)
    first = load_table(path)
    assert load_table(path) is first
    os.utime(write(path, ARPA.replace("-0.7", "-0.8")), ns=(1, 1))
    assert load_table(path) is not first


@pytest.mark.parametrize("order", [1, 2, 3, 5, 9])
def test_scores_follow_the_back_off_rule(tmp_path, order):
    path = built(tmp_path, babble(0, 300), order)
    plain, sentences = PlainLM(path), babble(0, 20) + babble(1, 60)
    expected = [plain.sentence(words) / math.log(10) for words in sentences]
    assert log10_scores(path, sentences) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_pruned_file_may_lack_contexts_suffixes_and_unk(tmp_path, seed):
    rng, sections = random.Random(seed), defaultdict(list)
    for line in built(tmp_path, babble(seed, 200), 4).read_text().splitlines():
        gram = line.split("\t")[1].split() if "\t" in line else []
        if gram and gram != ["<unk>"] and (len(gram) == 1 or rng.random() < 0.6):
            sections[len(gram)].append(line + "\n")
    header = "".join(f"ngram {order}={len(lines)}\n" for order, lines in sections.items())
    body = "".join(f"\\{order}-grams:\n" + "".join(lines) for order, lines in sections.items())
    path = write(tmp_path / "pruned.arpa", f"\\data\\\n{header}{body}\\end\\\n")
    plain, sentences = PlainLM(path), babble(seed, 250)
    expected = [plain.sentence(words) / math.log(10) for words in sentences]
    assert log10_scores(path, sentences) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("padded", [False, True], ids=["as on a CPU", "as on a GPU"])
@pytest.mark.parametrize("order", [1, 2, 4])
def test_all_words_at_once_equal_each_alone_and_sum_to_one(tmp_path, go_dense, order, padded):
    if padded:
        go_dense()
    lm = load_table(built(tmp_path, babble(0, 200), order))
    size, context = len(lm.words), lm.start(30)
    likely, words = lm.unigrams.exp(), torch.arange(size).repeat(30)
    generator = torch.Generator().manual_seed(0)
    for _ in range(5):
        alone = lm.step(context.repeat_interleave(size, 0), words)[0].view(30, size)
        torch.testing.assert_close(lm.all_words(context)[:, :-1], alone)
        torch.testing.assert_close(alone.exp().sum(1), torch.ones(30))
        each = context.repeat_interleave(size, 0)
        single = lm.any_word(each.T, lm.backed_off(each).T, torch.stack([words, words + 1]))
        torch.testing.assert_close(single.exp().view(30, size), alone.exp())
        context = lm.step(context, likely.multinomial(30, True, generator=generator))[1]


def assert_equals_kenlm(path, sentences):
    model = pytest.importorskip("kenlm").Model(str(path))
    expected = [sum(each[0] for each in model.full_scores(" ".join(s))) for s in sentences]
    assert log10_scores(path, sentences) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("order", [2, 3, 6])
def test_kenlm_reads_our_files_and_gives_our_scores(tmp_path, order):
    assert_equals_kenlm(built(tmp_path, babble(0, 300), order, "lm.arpa.gz"), babble(1, 100))


def test_scores_equal_kenlms_on_a_file_from_irstlm(shared_data):
    lines = (shared_data / "text" / "earnings.txt").read_text().splitlines()[:200]
    lines += (shared_data / "text" / "books.txt").read_text().lower().splitlines()[:200]
    assert_equals_kenlm(shared_data / "lm" / "earnings.3gram.arpa.gz", [s.split() for s in lines])


def plain_kneser_ney(sentences, order):
    """Chen and Goodman's recursion, as a function from an n-gram to its probability."""
    padded = [("<s>", *words, "</s>") for words in sentences]
    spans = (
        (s, at, n) for s in padded for n in range(1, order + 1) for at in range(len(s) - n + 1)
    )
    seen = Counter(s[at : at + n] for s, at, n in spans)
    preceded = Counter(gram[1:] for gram in seen)
    counts = {g: seen[g] if len(g) == order or g[0] == "<s>" else preceded[g] for g in seen}
    del counts["<s>",]
    n = Counter((len(gram), count) for gram, count in counts.items())

    def discount(gram):
        size, k = len(gram), min(counts[gram], 3)
        return (
            k - (k + 1) * n[size, 1] / (n[size, 1] + 2 * n[size, 2]) * n[size, k + 1] / n[size, k]
        )

    total, freed = Counter(), Counter()
    for gram, count in counts.items():
        total[gram[:-1]] += count
        freed[gram[:-1]] += discount(gram)
    uniform = 1 / (1 + sum(len(gram) == 1 for gram in counts))

    def probability(gram):
        if not gram:
            return uniform
        own = counts[gram] - discount(gram) if gram in counts else 0
        return (own + freed[gram[:-1]] * probability(gram[1:])) / total[gram[:-1]]

    return probability


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_estimate_is_interpolated_modified_kneser_ney(tmp_path, order):
    sentences = babble(2, 400)
    probability = plain_kneser_ney(sentences, order)
    for gram, (log_prob, _) in PlainLM(built(tmp_path, sentences, order)).grams.items():
        if gram != ("<s>",):
            assert log_prob == pytest.approx(math.log10(probability(gram)), abs=1e-5)


@pytest.mark.skipif(not shutil.which("lmplz"), reason="needs KenLM's lmplz on the PATH")
@pytest.mark.parametrize("order", [2, 3, 5])
def test_the_estimate_equals_lmplzs(tmp_path, order):
    ours = PlainLM(built(tmp_path, babble(3, 1000), order)).grams
    command = f"lmplz -o {order} -S 100M --discount_fallback --text text.txt --arpa theirs.arpa"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    theirs = PlainLM(tmp_path / "theirs.arpa").grams
    theirs["<s>",] = -99, theirs["<s>",][1]  # lmplz writes 0; it is never used
    assert ours.keys() == theirs.keys()
    for gram, values in ours.items():
        assert values == pytest.approx(theirs[gram], abs=1e-4)


def test_one_short_line_makes_a_proper_lm_of_any_order(tmp_path):
    lm = load_table(built(tmp_path, [["hello"]], 5))
    assert lm.counts == (4, 2, 1, 0, 0)
    assert float(lm.all_words(lm.start(1))[0, :-1].exp().sum()) == pytest.approx(1)


def test_a_corpus_is_read_as_transcripts_are(tmp_path):
    clean = write(tmp_path / "clean.txt", "don't e mail the café\nthe end\n")
    messy = "\ufeff<s> “Don’t e-mail\tthe 'CAFE\u0301'!” </s>\r\n\r\n...\r\nThe\u00a0end."
    for text in clean, write(tmp_path / "messy.txt.gz", gzip.compress(messy.encode())):
        build_lm(text, tmp_path / "new" / f"{text.name}.arpa.gz")
    assert len({path.read_bytes() for path in (tmp_path / "new").iterdir()}) == 1


def test_perplexity_counts_sentence_ends_and_unknown_words(tmp_path):
    text = write(tmp_path / "text.txt", "The cat.\nthe café cat\ndog the dog\n")
    found = perplexity(write(tmp_path / "lm.arpa", ARPA), text)
    assert (found.sentences, found.units, found.unknown) == (3, 8, 2)
    assert found.perplexity == pytest.approx(10 ** (8.75 / 11), rel=1e-5)
    assert found.known_perplexity == pytest.approx(10 ** ((8.75 - 2.5 - 2.3) / 9), rel=1e-5)


def test_a_compiled_file_scores_as_its_source(tmp_path):
    arpa, sentences = built(tmp_path, babble(0, 100), 3), babble(1, 30)
    assert compile_lm(arpa, tmp_path / "a.safetensors") == load_table(arpa).counts
    assert log10_scores(tmp_path / "a.safetensors", sentences) == log10_scores(arpa, sentences)
    direct = log10_scores(built(tmp_path, babble(0, 100), 3, "b.safetensors"), sentences)
    assert direct == pytest.approx(log10_scores(arpa, sentences), abs=1e-4)


def test_a_compiled_file_is_written_without_a_copy_of_the_table(tmp_path):
    table = load_table(built(tmp_path, babble(0, 100), 3))
    values = torch.rand(1_000_000)
    table = replace(table, keys=torch.arange(len(values)), log_probs=values, backoffs=values)
    tracemalloc.start()
    compiled.write_compiled(table, tmp_path / "a.safetensors")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes
    assert load_table(tmp_path / "a.safetensors").log_probs.equal(values)


def test_a_compiled_file_has_the_same_bytes_each_time_and_a_plain_files_permissions(tmp_path):
    arpa, outputs = (
        write(tmp_path / "lm.arpa", ARPA),
        [tmp_path / f"{n}.safetensors" for n in range(6)],
    )
    for output in outputs:
        compile_lm(arpa, output)
    assert len({output.read_bytes() for output in outputs}) == 1
    assert outputs[0].stat().st_mode == arpa.stat().st_mode


def test_a_damaged_or_newer_compiled_file_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "lm.safetensors"
    compile_lm(write(tmp_path / "lm.arpa", ARPA), path)
    whole = path.read_bytes()
    with pytest.raises(InputError, match="truncated.*compile the ARPA file again"):
        load_table(write(tmp_path / "cut", whole[:-20]))
    with pytest.raises(InputError, match="checksum"):
        load_table(write(tmp_path / "flipped", whole[:-1] + b"?"))
    monkeypatch.setattr(compiled, "VERSION", "0")
    with pytest.raises(InputError, match="format version 1.*reads version 0"):
        load_table(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build_lm("text.txt", "out.arpa", order=0), "order must be at least 1"),
        (lambda: build_lm("empty.txt", "out.arpa"), "empty.txt has no words"),
        (lambda: build_lm("text.txt", "text.txt"), "would overwrite"),
        (lambda: build_lm("text.txt", "."), "is a folder"),
        (lambda: build_lm("text.txt", "text.txt/out.arpa"), "cannot write"),
        (lambda: build_lm("lm.arpa", "out.arpa"), "is an LM, not a text"),
        (lambda: build_lm(None, "out.arpa"), "text must be a file's path"),
        (lambda: compile_lm("lm.arpa", "out.bin"), "must end in .safetensors"),
        (lambda: perplexity("lm.arpa", "empty.txt"), "has no words"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    files = {"text.txt": "a b\n", "empty.txt": "\n--\n", "lm.arpa": ARPA}
    for name, content in files.items():
        write(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        call()
    assert {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()} == files


def test_a_mark_that_is_listed_twice_counts_by_its_first_line(tmp_path, caplog):
    (tmp_path / "clean.arpa").write_text(ARPA, encoding="utf-8")
    count = int(re.search(r"ngram 1=(\d+)", ARPA)[1])
    twice = ARPA.replace(f"ngram 1={count}", f"ngram 1={count + 1}")
    twice = twice.replace("\n\n\\2-grams", "\n-5\t</s>\t0\n\n\\2-grams")
    (tmp_path / "twice.arpa").write_text(twice, encoding="utf-8")
    clean, found = (load_table(tmp_path / f"{name}.arpa") for name in ("clean", "twice"))
    assert torch.equal(clean.log_probs, found.log_probs) and "listed twice" in caplog.text


def test_reading_a_large_file_shows_its_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("asrdecode.scorers.ngram.arpa._WORTH_TELLING", 1)
    (tmp_path / "lm.arpa").write_text(ARPA, encoding="utf-8")
    with caplog.at_level("INFO", "asrdecode"):
        compile_lm(tmp_path / "lm.arpa", tmp_path / "lm.safetensors")
    assert len(caplog.messages) == 10 and "read 100% of" in caplog.messages[-1]
