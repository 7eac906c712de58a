"""Finding a NeMo checkpoint and reading its files, packed or unpacked. This needs no NeMo."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from pickle import UnpicklingError
from typing import IO, Any

import torch
import yaml
from torch import Tensor

from asrdecode.core.errors import InputError

CONFIG, WEIGHTS = "model_config.yaml", "model_weights.ckpt"
_REMEDY = "download, copy or save it again"


def find_in_folder(folder: Path) -> Path | None:
    """Give the folder itself if it is an unpacked checkpoint, or else its one .nemo file."""
    if (folder / CONFIG).exists() or (folder / WEIGHTS).exists():
        return folder
    files = sorted(folder.glob("[!.]*.nemo"))
    if len(files) > 1:
        raise InputError(
            f"{folder} holds {', '.join(file.name for file in files)}; name one of them"
        )
    return files[0] if files else None


@contextmanager
def member(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Open one of a checkpoint's files. Nothing is unpacked, so no name in it is trusted."""
    lacking = InputError(f"{path} has no {name}, so it is not a whole NeMo checkpoint; {_REMEDY}")
    if path.is_dir():
        if not (path / name).is_file():
            raise lacking
        with open(path / name, "rb") as file:
            yield file
        return
    try:
        with tarfile.open(path) as archive:
            files = {PurePosixPath(info.name).name: info for info in archive if not info.isdir()}
            while archive.fileobj.read(2**20):  # gzip checks its sum only at the very end
                pass
            if name not in files or not (packed := archive.extractfile(files[name])):
                raise lacking
            yield packed
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a .nemo file, which is a tar archive, or it is cut short or damaged "
            f"({path.stat().st_size:,} bytes); {_REMEDY}"
        ) from error


def read_config(path: Path) -> dict[str, Any]:
    from omegaconf import OmegaConf  # as NeMo reads it: to PyYAML, 1e-5 is a string

    with member(path, CONFIG) as file:
        try:
            config: Any = OmegaConf.to_container(OmegaConf.load(io.BytesIO(file.read())))
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{path}: {CONFIG} is not valid YAML: {cause}") from error
    if isinstance(config, dict):
        config = config.get("model", config)
    if not isinstance(config, dict) or not {"preprocessor", "encoder"} <= config.keys():
        raise InputError(f"{path}: {CONFIG} names no preprocessor and encoder of a speech model")
    return config


def read_weights(path: Path) -> dict[str, Tensor]:
    # From memory, since torch.load seeks, and in gzip each seek back starts from the beginning.
    with member(path, WEIGHTS) as stored, io.BytesIO(stored.read()) as file:
        try:
            # torch.load does not look at the checksums that torch.save writes.
            if zipfile.is_zipfile(file) and (broken := zipfile.ZipFile(file).testzip()):
                raise zipfile.BadZipFile(f"the checksum of {broken} is wrong")
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except UnpicklingError as error:
            raise InputError(
                f"{path}: {WEIGHTS} is damaged, or holds pickled objects besides tensors, which "
                f"are never run; {_REMEDY}"
            ) from error
        except (RuntimeError, EOFError, OSError, zipfile.BadZipFile) as error:
            cause = str(error).split(". ")[0] or "it is empty"
            raise InputError(f"{path}: {WEIGHTS} is damaged ({cause}); {_REMEDY}") from error
