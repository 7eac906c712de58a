"""The ARPA text format, as KenLM, SRILM and IRSTLM write it."""

import gzip
import re
from array import array
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrdecode.core.errors import InputError, log
from asrdecode.scorers.ngram.files import byte_lines, write_bytes

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
_WORTH_TELLING = 2_000_000  # n-grams, from which reading shows its progress
LOG_ZERO = -99.0  # the format's stand-in for probability 0

Lines = Iterator[tuple[int, bytes]]


class Section(NamedTuple):
    """The n-grams of one order. Values are log10."""

    words: np.ndarray  # [count, order], indices into `Arpa.words`
    log_probs: np.ndarray  # [count]
    backoffs: np.ndarray  # [count], but those of a file's highest order are not kept


class Arpa(NamedTuple):
    words: list[str]  # in the order of the 1-grams
    sections: list[Section]


def read_arpa(path: Path) -> Arpa:
    """Read a file, plain or gzipped, or refuse it with the line at fault."""
    lines = byte_lines(path)
    counts, (number, heading) = _read_header(path, lines)
    ids: dict[bytes, int] = {}
    sections = []
    if sum(counts) >= _WORTH_TELLING:
        lines = _with_progress(path, lines, sum(counts))
    for order, count in enumerate(counts, start=1):
        _expect(path, number, heading, f"\\{order}-grams:")
        section, listed, (number, heading) = _read_section(path, lines, order, ids)
        if listed != count:
            raise InputError(
                f"{path}, line {number}: the header promises {count} {order}-grams, but there are "
                f"{listed}; build the LM again, or if you edited it, write "
                f"'ngram {order}={listed}' in the header"
            )
        sections.append(
            section._replace(backoffs=np.zeros(0, "f")) if order == len(counts) > 1 else section
        )
    _expect(path, number, heading, "\\end\\")
    # Reading to the end also makes gzip verify its checksum.
    for number, line in lines:
        if line.endswith(b"\\data\\"):
            raise InputError(f"{path}, line {number}: a second LM starts here; keep one in a file")

    words = [word.decode() for word in ids]
    if UNKNOWN not in words:
        words = [UNKNOWN if word == "<UNK>" else word for word in words]
    for mark in (START, END):
        if mark not in words:
            raise InputError(f"{path} has no 1-gram for {mark}; build it with sentence boundaries")
    return Arpa(words, sections)


def _with_progress(path: Path, lines: Lines, total: int) -> Lines:
    """Pass the lines on, and log each tenth."""
    for tenth in range(1, 11):
        yield from islice(lines, total // 10)
        log.info(f"{path}: read {10 * tenth}% of {total:,} n-grams")
    yield from lines


def _read_header(path: Path, lines: Lines) -> tuple[list[int], tuple[int, bytes]]:
    """Read the count of each order, and the line after them."""
    for number, line in lines:
        if line == b"\\data\\":
            break
        if line.startswith((b"iARPA", b"qARPA")):  # like ARPA, but the numbers mean other things
            raise InputError(
                f"{path}, line {number}: this is IRSTLM's own {line[:5].decode()} format; "
                "convert it with `compile-lm --text=yes`"
            )
    else:
        raise InputError(
            f"{path} is not an ARPA file: it has no \\data\\ line. "
            "To build an LM from text, run `asrdecode lm text=FILE output=lm.arpa.gz`"
        )
    counts: list[int] = []
    for number, line in lines:
        if counts and line.startswith(b"\\"):
            return counts, (number, line)
        match = re.fullmatch(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", line)
        if not match or int(match[1]) != len(counts) + 1:
            if next(lines, None) is None:
                break
            raise _bad_line(path, number, line, f"expected 'ngram {len(counts) + 1}=COUNT'")
        counts.append(int(match[2]))
    raise _truncated(path, number, "header")


def _read_section(
    path: Path, lines: Lines, order: int, ids: dict[bytes, int]
) -> tuple[Section, int, tuple[int, bytes]]:
    """Read one order's n-grams, and give them, their lines' count and the line after them.

    The 1-grams fill `ids`.
    """
    words, log_probs, backoffs = array("i"), array("f"), array("f")
    number, repeated = None, 0
    for number, line in lines:
        if line.startswith(b"\\"):
            values = (
                column.clip(LOG_ZERO, out=column)
                for column in map(np.asarray, (log_probs, backoffs))
            )
            section = Section(np.asarray(words).reshape(-1, order), *values)
            return section, len(log_probs) + repeated, (number, line)
        fields = line.split()
        try:
            if not order < len(fields) <= order + 2:
                raise ValueError
            log_prob = float(fields[0])
            backoff = float(fields[-1]) if len(fields) == order + 2 else 0.0
            # IRSTLM rounds some certain events to just above 0. NaN fails both tests.
            if not (log_prob < 1e-3 and backoff < 1e3):
                raise ValueError
            if order == 1:
                ids.setdefault(fields[1], len(ids))
            words.extend([ids[word] for word in fields[1 : order + 1]])
        except (ValueError, KeyError) as error:
            if next(lines, None) is None:
                break
            cause = f"expected a log10 probability, {order} word(s) and perhaps a back-off weight"
            if isinstance(error, KeyError):
                cause = f"{error.args[0].decode()!r} is not among the 1-grams"
            raise _bad_line(path, number, line, cause) from None
        if order == 1 and len(ids) < len(words):
            if fields[1].decode() not in (START, END, UNKNOWN):
                raise _bad_line(path, number, line, "this word is listed twice")
            log.warning(f"{path}, line {number}: this mark is listed twice; the first counts")
            repeated += 1
            words.pop()
            continue
        log_probs.append(log_prob)
        backoffs.append(backoff)
    raise _truncated(path, number, f"{order}-grams")


def _expect(path: Path, number: int, line: bytes, heading: str) -> None:
    if line != heading.encode():
        cause = f"by the counts in the header, {heading} comes next"
        raise _bad_line(path, number, line, cause)


def _bad_line(path: Path, number: int, line: bytes, cause: str) -> InputError:
    return InputError(
        f"{path}, line {number}: {cause}, but the line is '{line.decode()[:80]}'; "
        "correct it, or build the LM again"
    )


def _truncated(path: Path, number: int | None, part: str) -> InputError:
    place = f"{path}, line {number}" if number else str(path)
    return InputError(
        f"{place}: the file is truncated: it stops in the {part}, without \\end\\; "
        "copy or build it again"
    )


def write_arpa(arpa: Arpa, path: Path) -> None:
    """Write the file, gzipped if its name ends in .gz."""
    with write_bytes(path) as file:
        # With no name or time inside, the same model gives the same bytes.
        packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if packed else nullcontext(file) as output:
            for text in _format(arpa):
                output.write(text.encode())


def _format(arpa: Arpa, block: int = 50_000) -> Iterator[str]:
    """Give the file's text, a `block` of n-grams at a time."""
    names = np.array(arpa.words, dtype=object)
    yield "\\data\\\n"
    for order, section in enumerate(arpa.sections, start=1):
        yield f"ngram {order}={len(section.words)}\n"
    for order, section in enumerate(arpa.sections, start=1):
        yield f"\n\\{order}-grams:\n"
        line = "{:.7g}\t{}\t{:.7g}\n" if order < len(arpa.sections) else "{:.7g}\t{}\n"
        for first in range(0, len(section.words), block):
            words, log_probs, backoffs = (field[first : first + block] for field in section)
            backoffs = np.resize(backoffs, len(words))
            grams = map(" ".join, names[words].tolist())
            yield "".join(map(line.format, log_probs.tolist(), grams, backoffs.tolist()))
    yield "\n\\end\\\n"
