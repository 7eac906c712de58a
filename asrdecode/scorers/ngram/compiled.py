"""A table as a safetensors file, which loads without parsing and cannot hold code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from asrdecode.core.errors import InputError
from asrdecode.scorers.ngram.files import write_bytes
from asrdecode.scorers.ngram.table import Table

FORMAT = "asrdecode-ngram"
VERSION = "1"  # raise it when the tensors change. The words' order only sharpens the look-ahead


def write_compiled(table: Table, path: Path) -> None:
    """Write a table, without a copy of it in memory.

    The library's `save_file` would hide the file from other users. It also orders the metadata at
    random, so the same LM would get another hash each time.
    """
    arrays = {  # the widest types first, which keeps each one aligned
        "counts": np.array(table.counts),
        "keys": table.keys.numpy(),
        "widest": np.array(table.widest),
        "backoffs": table.backoffs.numpy(),
        "log_probs": table.log_probs.numpy(),
        "words": np.frombuffer("\n".join(table.words).encode(), np.uint8),
    }
    with write_bytes(path) as file:
        file.write(_header(arrays))
        file.writelines(array.data for array in arrays.values())


def _header(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Give the start of a safetensors file for these arrays."""
    about = {"format": FORMAT, "version": VERSION, "crc32": _checksum(arrays)}
    entries, end = dict[str, object](__metadata__=about), 0
    for name, array in arrays.items():
        span = end, (end := end + array.nbytes)
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        entries[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": span}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def read_compiled(path: Path) -> Table:
    """Read a table, or refuse a file that is damaged or of another kind or version."""
    remedy = "compile the ARPA file again with `asrdecode lm path=FILE output=lm.safetensors`"
    try:
        with safe_open(path, "numpy") as file:
            about = file.metadata() or {}
            if about.get("format") != FORMAT:
                raise InputError(
                    f"{path} holds tensors, but not an n-gram LM; for a neural LM use lm=neural"
                )
            if about.get("version") != VERSION:
                raise InputError(
                    f"{path} has format version {about.get('version')}, and this release reads "
                    f"version {VERSION}; {remedy}"
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or damaged ({error}); {remedy}") from error
    if _checksum(arrays) != about.get("crc32"):
        raise InputError(f"{path} is damaged: its checksum is wrong; {remedy}")
    return Table(
        tuple(arrays["words"].tobytes().decode().split("\n")),
        tuple(arrays["counts"].tolist()),
        tuple(arrays["widest"].tolist()),
        *(torch.from_numpy(arrays[name]) for name in ("keys", "log_probs", "backoffs")),
    )


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return str(checksum)
