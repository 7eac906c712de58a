"""What `asrdecode lm` does: build an LM, compile it, and measure its perplexity."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.errors import InputError, check_choice, check_integer
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.ngram.arpa import END, START, UNKNOWN, write_arpa
from asrdecode.scorers.ngram.binary import MAGIC
from asrdecode.scorers.ngram.compiled import write_compiled
from asrdecode.scorers.ngram.files import byte_lines, file_path, first_bytes
from asrdecode.scorers.ngram.indexing import index
from asrdecode.scorers.ngram.kneser_ney import estimate
from asrdecode.scorers.ngram.loading import load_table
from asrdecode.scorers.ngram.table import Table
from asrdecode.scorers.ngram.tokens import UNITS, form_of, token_name, token_words
from asrdecode.text.plain_words import only_case, spelled_words, split_words
from asrdecode.text.scripts import units

MAX_ORDER = 32

Unit = TypeVar("Unit")


class Tokens(Protocol):
    """What a token LM needs of a model."""

    vocabulary: Vocabulary

    def tokenize(self, text: str) -> list[int]: ...


@dataclass(frozen=True)
class Perplexity:
    """How well an LM predicts a text."""

    perplexity: float
    """Over all words or tokens and each sentence's end, with <unk> as the file has it."""
    known_perplexity: float
    """Without the unknown ones, whose probability each toolkit defines in its own way."""
    sentences: int
    units: int
    unknown: int


def build_lm(
    text: str | Path, output: str | Path, *, order: int = 3, model: Tokens | None = None
) -> tuple[int, ...]:
    """Estimate an n-gram LM from a text, and give the number of n-grams of each order.

    It uses Kneser and Ney's smoothing as modified by Chen and Goodman, and works in memory.

    Args:
        text: A file with one sentence a line. It may be gzipped.
        output: The file to write. One that ends in .safetensors is compiled. Any other is ARPA,
            gzipped for .gz.
        order: The length of the longest n-grams.
        model: With a model, the LM is over its tokens and not over words.

    Examples:
        >>> counts = asrdecode.build_lm("corpus.txt", "words.arpa", order=2)
        >>> len(counts)
        2
    """
    text, output = file_path("text", text), file_path("output", output)
    check_integer("order", order, 1, MAX_ORDER)
    _check_apart(text, output)
    if model is None:
        sentences = _sentences(text, lambda line: _words(line, ()))
    else:
        names = [token_name(i, model.vocabulary) for i in range(len(model.vocabulary))]
        encode = _encoder(model)
        sentences = _sentences(text, lambda line: [names[token] for token in encode(line)])
    arpa = estimate(sentences, order)
    if output.suffix.lower() == ".safetensors":
        write_compiled(index(arpa, text), output)
    else:
        write_arpa(arpa, output)
    return tuple(len(section.words) for section in arpa.sections)


def compile_lm(path: str | Path, output: str | Path) -> tuple[int, ...]:
    """Write an LM as a file that loads fast, and give the number of n-grams of each order.

    Args:
        path: An ARPA file, plain or gzipped.
        output: The file to write, which must end in .safetensors.

    Examples:
        >>> counts = asrdecode.compile_lm("lm.arpa", "lm.safetensors")
        >>> lm = asrdecode.NgramLM("lm.safetensors")
    """
    path, output = file_path("path", path), file_path("output", output)
    if output.suffix.lower() != ".safetensors":
        raise InputError(f"output must end in .safetensors to compile an LM, not {str(output)!r}")
    _check_apart(path, output)
    if first_bytes(path).startswith(MAGIC):
        raise InputError(
            f"{path} is a KenLM binary, whose n-grams the kenlm package cannot list; use it as it "
            "is with lm.path, or compile the ARPA file that it was built from"
        )
    table = load_table(path)
    write_compiled(table, output)
    return table.counts


def perplexity(
    path: str | Path, text: str | Path, *, model: Tokens | None = None, unit: str = "auto"
) -> Perplexity:
    """Measure how well an n-gram LM predicts a text.

    The result has the `perplexity` over all words or tokens and each sentence's end, the
    `known_perplexity` without the unknown ones, and the counts `sentences`, `units` and `unknown`.

    Args:
        path: An ARPA file, a KenLM binary or a compiled LM.
        text: A file with one sentence a line.
        model: For a token LM, the model whose tokens it has.
        unit: Whether the LM's entries are words or tokens. With auto, the file decides.

    Examples:
        >>> measured = asrdecode.perplexity("lm.arpa", "test.txt")
        >>> measured.sentences, measured.units, measured.unknown
        (2, 4, 0)
    """
    path, text = file_path("path", path), file_path("text", text)
    check_choice("unit", unit, UNITS)
    table = load_table(path)
    form, unknown = form_of(table, unit, path), table.ids[UNKNOWN]
    if form == "words":
        ids = spelled_words(table.real_words, table.unigrams.tolist()) | table.real_words
        sentences = _sentences(text, lambda line: [ids.get(w, unknown) for w in _words(line, ids)])
    elif model is None:
        raise InputError(f"{path} is a token LM; add model=MODEL to say whose tokens it has")
    else:
        words, encode = token_words(table, form, model.vocabulary, path), _encoder(model)
        sentences = _sentences(text, lambda line: [words.get(t, unknown) for t in encode(line)])

    total = known = 0.0
    lines = events = missing = 0
    while block := list(islice(sentences, 256)):
        predicted, log_probs = score_sentences(table, block)
        total += float(log_probs.sum())
        known += float(log_probs[predicted != unknown].sum())
        lines, events = lines + len(block), events + int((predicted >= 0).sum())
        missing += int((predicted == unknown).sum())
    means = -total / events, -known / (events - missing)
    of_all, of_known = (math.exp(min(mean, 700)) for mean in means)
    return Perplexity(of_all, of_known, lines, events - lines, missing)


def score_sentences(table: Table, sentences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Give the words with </s>, padded with -1, and their log-probabilities, `[rows, length]`."""
    closed = [torch.tensor([*sentence, table.ids[END]]) for sentence in sentences]
    words = pad_sequence(closed, batch_first=True, padding_value=-1)
    context, columns = table.start(len(words)), []
    for column in words.clamp(min=0).T:
        log_probs, context = table.step(context, column)
        columns.append(log_probs)
    return words, torch.stack(columns, 1).double().masked_fill(words < 0, 0)


def _sentences(path: Path, split: Callable[[str], list[Unit]]) -> Iterator[list[Unit]]:
    """Read the words or tokens of each line that has any."""
    sentences = filter(None, map(split, _lines(path)))
    first = next(sentences, None)
    if first is None:
        raise InputError(f"{path} has no words; give a text with one sentence a line")
    return chain([first], sentences)


def _lines(path: Path) -> Iterator[str]:
    """Read a text's lines without their sentence marks."""
    for number, line in byte_lines(path):
        if line == b"\\data\\":
            raise InputError(f"{path}, line {number}: this is an LM, not a text; give it as path=")
        # Texts for IRSTLM come with <s> and </s>. Files joined with `cat` keep byte order marks.
        words = line.decode().removeprefix("\ufeff").split()
        yield " ".join(word for word in words if word not in (START, END))


def _words(line: str, known: Container[str]) -> list[str]:
    """Split a line into words as a transcript is in decoding, but keep the `known` ones whole.

    Each character of a script without spaces is a word.
    """
    words = []
    for word in line.split():
        if word.lower() == UNKNOWN:
            words.append(UNKNOWN)
        else:
            words.extend([word] if word in known else units(" ".join(split_words(word))))
    return words


def _encoder(model: Tokens) -> Callable[[str], list[int]]:
    """Make a function that tokenizes a line in the model's case, and drops silent tokens."""
    pieces, recase = model.vocabulary.pieces, only_case(model.vocabulary.pieces) or str
    return lambda line: [token for token in model.tokenize(recase(line)) if pieces[token]]


def _check_apart(source: Path, output: Path) -> None:
    if source.exists() and output.exists() and source.samefile(output):
        raise InputError(f"output would overwrite the input {source}; choose another name")
