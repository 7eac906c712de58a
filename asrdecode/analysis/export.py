"""A run in the formats of NIST's sclite."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, log
from asrdecode.core.ownership import locked
from asrdecode.core.textfile import write_whole
from asrdecode.harness.ballots import ballot_of, clip_normalizer
from asrdecode.harness.folder import Run, check_writable, load_run, writing
from asrdecode.text.alternatives import NO_WORD, Token, Transcript, parse
from asrdecode.text.normalizers import Normalizer
from asrdecode.text.scripts import units

_SYNTAX = re.compile(r"[%(){}/@;*<>\\]")  # sclite's alternatives, optional words, comments and tags
_NOT_IN_IDS = re.compile(r"[^a-z0-9.]")  # it folds their case, and splits them at - and _


def export(run: Run | str | Path, output_dir: str | Path) -> list[Path]:
    """Write a run in the formats of NIST's sclite, and give the paths of the files.

    They are ref.trn and hyp.trn, and for a run with word times ref.stm and hyp.ctm. Texts are
    normalised as in the run. Characters that mean something to sclite become %xx.

    Args:
        run: A run that has references, or its folder.
        output_dir: The folder to write to.

    Examples:
        >>> run = asrdecode.score("set.jsonl", "other.tsv", "out")
        >>> [path.name for path in asrdecode.export(run, "nist")]
        ['ref.trn', 'hyp.trn']
    """
    run, folder = run if isinstance(run, Run) else load_run(str(run)), Path(str(output_dir))
    check_writable(folder)
    files: dict[str, dict[str, str]] = defaultdict(dict)  # each file's lines, by utterance
    timed = untimed = False
    for row in run.rows():
        if row["text"] is None:
            continue
        normalize = clip_normalizer(run.metrics["normalizer"], [row])
        speaker = _escaped(_NOT_IN_IDS, row.get("speaker") or "all")
        name = f"{speaker}-{_escaped(_NOT_IN_IDS, row['id'])}"
        said, written = (_words(row[key], normalize) for key in ("text", "pred_text"))
        if marked_text := row.get("sclite", {}).get("text"):
            said = _in_syntax(parse(marked_text), normalize)
        files["ref.trn"][name] = f"{said} ({name})\n"
        files["hyp.trn"][name] = f"{written} ({name})\n"
        # A second more, since sclite takes a word that ends on the boundary to lie outside.
        end = (row["duration"] or 0) + 1
        files["ref.stm"][name] = f"{name} 1 {speaker} 0.000 {end:.3f} {said}\n"
        files["hyp.ctm"][name] = "".join(
            f"{name} 1 {word}\n" for word in _timed_words(row, normalize)
        )
        timed |= "words" in row
        untimed |= "untimed" in row.get("flags", ())
    if not files["ref.trn"]:
        raise InputError(f"{run.folder} has no references, so sclite has nothing to score")
    timed &= not untimed
    paths = [folder / name for name in files if timed or name.endswith(".trn")]
    with writing(folder), locked(folder):
        for path in paths:
            with write_whole(path, "export") as file:
                file.writelines(lines for _, lines in sorted(files[path.name].items()))
    if not timed and (folder / "hyp.ctm").exists():
        log.warning(f"{run.folder} has no word times; {folder / 'hyp.ctm'} is from something else")
    return paths


def _words(text: str, normalize: Normalizer) -> str:
    return _escaped(_SYNTAX, " ".join(units(normalize(text))))


def _in_syntax(transcript: Transcript, normalize: Normalizer) -> str:
    """Write a reference again with its alternatives and optional words, but normalised."""
    parts, plain_words = [], []
    for item in transcript:
        if isinstance(item, Token) and not item.optional:
            plain_words.append(item.text)
            continue
        parts.append(_words(" ".join(plain_words), normalize))
        plain_words.clear()
        if isinstance(item, Token):
            parts += [f"({word})" for word in _words(item.text, normalize).split()]
        else:
            choices = (_in_syntax(choice, normalize) or NO_WORD for choice in item)
            parts.append(f"{{ {' / '.join(choices)} }}")
    return " ".join(filter(None, [*parts, _words(" ".join(plain_words), normalize)]))


def _escaped(special: re.Pattern[str], text: str) -> str:
    return special.sub(
        lambda match: "%" + match[0].encode(errors="backslashreplace").hex("%"), text
    )


def _timed_words(row: Mapping[str, Any], normalize: Normalizer) -> Iterator[str]:
    for word in ballot_of(row, normalize):
        times = f"{word.start:.3f} {word.end - word.start:.3f}"
        yield f"{times} {_escaped(_SYNTAX, word.text)} {word.confidence:.6f}"
