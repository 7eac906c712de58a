"""What a run decodes and how it is judged, apart from the recogniser."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from asrdecode.core.errors import InputError, check_flag, check_integer
from asrdecode.core.hashing import file_hash
from asrdecode.data.inputs import read_manifest
from asrdecode.data.lazy import LazyAudio
from asrdecode.data.stress import Stress
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.folder import check_writable


@dataclass
class Job:
    """A run's set, folder and measures.

    Making one checks every row, so that a bad line stops a run at its start.
    """

    manifest: Path
    folder: Path
    evaluator: Evaluator
    limit: int | None = None
    streaming: Streaming | None = None
    stress: Stress = Stress()
    diagnose: bool = False
    shard: int = 0
    shards: int = 1

    clips: int = field(init=False)
    has_hotwords: bool = field(init=False)
    unlabelled: int = field(init=False)
    data_hash: str = field(init=False)  # of the rows and their audio

    def __post_init__(self) -> None:
        check_integer("data.limit", self.limit, or_none=True)
        check_flag("diagnose", self.diagnose)
        if self.diagnose and self.streaming:
            raise InputError("diagnose searches whole clips again; it cannot judge a stream")
        check_integer("shards", self.shards)
        check_integer(f"with shards={self.shards}, shard", self.shard, 0, self.shards - 1)
        baseline = self.evaluator.baseline_path
        check_writable(self.folder, self.manifest, Path(baseline) if baseline else None)
        self._survey()

    def utterances(self) -> Iterator[Utterance]:
        return islice(read_manifest(self.manifest), self.limit)

    def _survey(self) -> None:
        """Read every row once, to count the clips and to digest them wherever their files lie."""
        digest, ids, last_audio = hashlib.sha256(), [], None
        self.has_hotwords, self.unlabelled = False, 0
        for utterance in self.utterances():
            ids.append(utterance.id)
            self.has_hotwords |= bool(utterance.hotwords)
            self.unlabelled += utterance.text is None
            digest.update(ascii(vars(replace(utterance, audio=None, logits=None))).encode())
            digest.update(_content(utterance.logits))
            if utterance.audio != last_audio:  # rows are often stretches of one long file
                last_audio = utterance.audio
                digest.update(_content(utterance.audio))
        self.evaluator.check_baseline(ids)
        self.clips, self.data_hash = len(ids), digest.hexdigest()


def _content(source: object) -> bytes:
    """Give the bytes that stand for audio or logits. If they are unreadable, their row says so."""
    with suppress(OSError, ValueError):
        if isinstance(source, LazyAudio):
            return np.asarray(source).tobytes()
        if source is not None:
            return file_hash(str(source)).encode()
    return b""
