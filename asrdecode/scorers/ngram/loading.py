"""From a path to a table, whichever format the file has."""

from functools import lru_cache
from pathlib import Path

from asrdecode.core.errors import InputError
from asrdecode.scorers.ngram.arpa import read_arpa
from asrdecode.scorers.ngram.compiled import read_compiled
from asrdecode.scorers.ngram.files import first_bytes
from asrdecode.scorers.ngram.indexing import index
from asrdecode.scorers.ngram.table import Table


def load_table(path: Path) -> Table:
    """Read an LM. The last two stay in memory, so a sweep reads an unchanged file once."""
    head = first_bytes(path)
    if head.startswith(b"mmap lm "):
        raise InputError(
            f"{path} is a KenLM binary, whose usual form holds only hashes of its n-grams; give "
            "the ARPA file that it was built from, which its publisher often has beside it. "
            "Failing that, estimate one from the same text, with KenLM's `lmplz -o 4 <corpus.txt "
            ">lm.arpa` or with `asrdecode lm text=corpus.txt output=lm.arpa order=4`"
        )
    if head.startswith((b"blmt", b"Qblmt")):
        raise InputError(f"{path} is an IRSTLM binary; convert it with `compile-lm --text=yes`")
    if head.startswith(b"PK\3\4") or head[257:262] == b"ustar":
        raise InputError(f"{path} is an archive or a .nemo checkpoint; give the ARPA file itself")
    status = path.stat()
    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    # A safetensors file starts with the length of its header in 8 bytes, then that header.
    return _load(path, head[4:9] == b"\0\0\0\0{", identity)


@lru_cache(maxsize=2)
def _load(path: Path, compiled: bool, identity: tuple[int, ...]) -> Table:
    """Read a file. `identity` only keys the cache, so that a changed file is read again."""
    table = read_compiled(path) if compiled else index(read_arpa(path), path)
    if not table.real_words:
        raise InputError(f"{path} has no words but <s>, </s> and <unk>; build it from more text")
    return table
