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

_CLIP_HASH_DIGITS = 16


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
    _clip_hashes: dict[str, bytes] = field(init=False)  # of the audio and the logits, by id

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
        digest, last_audio, audio = hashlib.sha256(), None, b""
        self.has_hotwords, self.unlabelled, self._clip_hashes = False, 0, {}
        for utterance in self.utterances():
            self.has_hotwords |= bool(utterance.hotwords)
            self.unlabelled += utterance.text is None
            digest.update(ascii(vars(replace(utterance, audio=None, logits=None))).encode())
            digest.update(logits := _content_hash(utterance.logits))
            if utterance.audio != last_audio:  # rows are often stretches of one long file
                last_audio = utterance.audio
                digest.update(audio := _content_hash(utterance.audio))
            short_hashes = audio[:_CLIP_HASH_DIGITS], logits[:_CLIP_HASH_DIGITS]
            self._clip_hashes[utterance.id] = b" ".join(short_hashes)
        self.evaluator.check_baseline(self._clip_hashes)
        self.clips, self.data_hash = len(self._clip_hashes), digest.hexdigest()

    def hashes_of(self, utterance: Utterance) -> dict[str, str]:
        """Give a row's `audio_hash` and `logits_hash`, as far as it has such files."""
        audio, _, logits = self._clip_hashes.get(utterance.id, b"").decode().partition(" ")
        hashes = {"audio_hash": audio, "logits_hash": logits}
        return {key: digest for key, digest in hashes.items() if digest}


def _content_hash(source: object) -> bytes:
    """Give the digest of audio or logits. If they are unreadable, their row says so."""
    with suppress(OSError, ValueError):
        if isinstance(source, LazyAudio):
            return hashlib.sha256(np.asarray(source).tobytes()).hexdigest().encode()
        if source is not None:
            return file_hash(str(source)).encode()
    return b""
