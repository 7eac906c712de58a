"""Put a LibriSpeech test set and the lists of Le et al. into a data folder."""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from asrdecode import InputError
from asrdecode.data.transcripts import read_references

from .sets import write_manifest


def prepare(audio: Path, lists: Path, data: Path) -> None:
    rows = []
    for row in read_references(lists / "ref" / f"{audio.name}.biasing_100.tsv"):
        speaker, chapter, _ = row.id.split("-")
        if not (path := audio / speaker / chapter / f"{row.id}.flac").is_file():
            raise InputError(f"{path}: no such file; is the archive unpacked in full?")
        rows.append(replace(row, audio=path, speaker=speaker, lang="en"))
    write_manifest(data / "librispeech" / "manifest.jsonl", sorted(rows, key=lambda row: row.id))
    (data / "text").mkdir(exist_ok=True)
    shutil.copyfile(lists / "words" / "all_rare_words.txt", data / "text" / "rare_words.txt")
    print(f"Wrote {len(rows):,} utterances to {data / 'librispeech'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m experiments.librispeech", description=__doc__)
    parser.add_argument("audio", type=Path, help="LibriSpeech/test-other or test-clean")
    parser.add_argument("lists", type=Path, help="is21_deep_bias, in the fbai-speech repository")
    parser.add_argument("data", type=Path)
    try:
        prepare(**vars(parser.parse_args()))
    except (InputError, OSError) as error:
        sys.exit(f"study: error: {error}")
