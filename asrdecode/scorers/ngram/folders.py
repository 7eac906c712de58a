"""Finding the LM that comes with a model, in the layout of pyctcdecode and transformers."""

import re
from pathlib import Path

from asrdecode.core.errors import InputError, blamed_on, first_few
from asrdecode.core.revisions import note_loaded, pinned
from asrdecode.scorers.ngram.binary import word_list

_FOLDER = "language_model"
_ENDINGS = (".arpa", ".bin", ".binary", ".gz", ".klm", ".lm", ".safetensors", ".trie")


def find_lm(path: Path, revision: str | None) -> list[Path]:
    """Give the LM file that a file, a folder or a Hugging Face id names, and any list of its words.

    What a run's config does not name is noted for the run: a commit, or else the files.
    """
    if not isinstance(revision, str | None):
        raise InputError(f"lm.revision must be text; on a command line, write \"'{revision}'\"")
    on_hub = _is_hub_id(path)
    if revision and not on_hub:
        raise InputError(f"lm.revision is for a Hugging Face id, which {path} is not")
    place = _download(path.as_posix(), revision) if on_hub else path
    file = _file_in(place, path) if on_hub or place.is_dir() else place
    files = [file, *filter(None, [word_list(file)])]
    for found in files:
        if not on_hub and found != path:
            note_loaded(str(found), None, None)
    return files


def _is_hub_id(path: Path) -> bool:
    """Whether a path has the form OWNER/NAME, and is not rather a file's or a folder's name."""
    has_form = bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix()))
    return has_form and not path.exists() and path.suffix.lower() not in _ENDINGS


def _download(name: str, revision: str | None) -> Path:
    """Fetch a repository's LM alone, and give the folder of its commit."""
    from huggingface_hub import snapshot_download

    with blamed_on(f"lm.path: {name} is no file or folder, and the Hugging Face Hub says"):
        wanted = pinned(name, revision)
        folder = Path(snapshot_download(name, revision=wanted, allow_patterns=f"{_FOLDER}/*"))
    note_loaded(name, revision, folder.name)
    return folder


def _file_in(folder: Path, name: Path) -> Path:
    """Give the one LM file in a model's `language_model/`, or in that folder itself."""
    is_lm_folder = folder.name == _FOLDER or (folder / "attrs.json").is_file()
    inner = folder if is_lm_folder else folder / _FOLDER
    files = sorted(file for file in inner.glob("[!.]*") if file.suffix.lower() in _ENDINGS)
    if not files:
        raise InputError(
            f"{name} is a folder or a repository with no LM file in {_FOLDER}/; "
            "give an LM's file with lm=ngram lm.path=FILE"
        )
    if len(files) > 1:
        names = first_few([file.name for file in files])
        raise InputError(f"{inner} has several LMs, {names}; choose one with lm.path=FILE")
    return files[0]
