"""Audio files to mono samples. Samples that are given as such need no audio library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asrdecode.core.errors import InputError, blamed_on
from asrdecode.data.utterance import Utterance

MAX_HOURS = 48  # of one clip; a stream has no limit
_ROUNDING_SECONDS = 0.1  # by which a manifest's stretch may run past the end of its file
_MP3_LEAD_SECONDS = 2  # a frame borrows up to 511 bytes from those before it, which a seek loses
_NO_LENGTH = 2**63 - 1


def source_name(utterance: Utterance) -> str:
    return str(utterance.audio) if isinstance(utterance.audio, str | Path) else utterance.id


def audio_seconds(utterance: Utterance, sample_rate: int) -> float:
    """The clip's length, from the file's header: a manifest's duration may be stale."""
    if not isinstance(utterance.audio, str | Path):
        seconds = len(given_samples(utterance)) / sample_rate
    else:
        with _opened(utterance) as (file, _, frames):
            seconds = frames / file.samplerate
    if seconds > MAX_HOURS * 3600:
        raise InputError(
            f"{source_name(utterance)}: a clip may be {MAX_HOURS} hours long, and this one claims "
            f"{seconds / 3600:.3g}; split it, or if it is shorter, save it again"
        )
    return seconds


def load_audio(utterance: Utterance, sample_rate: int) -> np.ndarray:
    """Float32 samples at `sample_rate`, with the channels averaged."""
    if isinstance(utterance.audio, str | Path):
        with _opened(utterance) as (file, first, frames):
            _start_reading(file, first)
            samples, rate = file.read(frames, "float32", always_2d=True).mean(1), file.samplerate
    else:
        samples, rate = given_samples(utterance).astype(np.float32), sample_rate
    if len(samples) == 0:
        early = f" from {utterance.offset:g} s on; is it cut short?" if utterance.offset else ""
        raise InputError(f"{source_name(utterance)}: holds no audio{early}")
    check_finite(samples, source_name(utterance))
    if rate == sample_rate:
        return samples
    import soxr

    return soxr.resample(samples, rate, sample_rate)


def read_blocks(utterance: Utterance, seconds: float) -> Iterator[np.ndarray]:
    """A file's clip in mono blocks of about `seconds`, at the file's own rate."""
    with _opened(utterance) as (file, first, frames):
        _start_reading(file, first)
        left, size = frames, max(round(seconds * file.samplerate), 1)
        while len(block := file.read(min(size, left), "float32", always_2d=True)):
            left -= len(block)
            check_finite(block, source_name(utterance))
            yield block.mean(1)
        if left == frames:
            raise InputError(f"{source_name(utterance)}: holds no audio")


def file_rate(utterance: Utterance) -> int:
    with _opened(utterance) as (file, _, _):
        return file.samplerate


def check_finite(samples: np.ndarray, name: str) -> None:
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: some samples are NaN or infinite")


def stretch(utterance: Utterance, start: float, end: float, sample_rate: int) -> Utterance:
    """The part of a clip between two times, without reading it."""
    if isinstance(utterance.audio, str | Path):
        return replace(utterance, offset=(utterance.offset or 0) + start, duration=end - start)
    samples = given_samples(utterance)
    return replace(utterance, audio=samples[round(start * sample_rate) : round(end * sample_rate)])


def given_samples(utterance: Utterance) -> np.ndarray:
    if utterance.audio is None and utterance.logits is not None:
        raise InputError(f"{utterance.id} has logits and no audio; decode it with model=logits")
    with blamed_on(f"{utterance.id}: not readable as audio"):
        samples = np.asarray(utterance.audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise InputError(
            f"{utterance.id}: audio in memory must be one channel of floating-point samples, "
            f"not {samples.dtype} of shape {samples.shape}"
        )
    return samples


def _span(utterance: Utterance, frames: int, rate: int) -> tuple[int, int]:
    """The clip's first frame in a file of so many, and its length."""
    if utterance.offset is None:
        return 0, frames
    total, end = frames / rate, utterance.offset + (utterance.duration or 0)
    if utterance.offset >= total or end > total + _ROUNDING_SECONDS:
        raise InputError(
            f"{utterance.audio}: the clip runs to {end:.2f} s, the file to {total:.2f} s"
        )
    first = int(utterance.offset * rate + 0.5)
    return first, min(frames - first, round((utterance.duration or total) * rate))


def _start_reading(file: Any, first: int) -> None:
    """Go to a frame, for reads that follow one another."""
    lead = min(first, _MP3_LEAD_SECONDS * file.samplerate) if file.format == "MP3" else 0
    lead = lead if file.seekable() else first  # as in GSM
    if first > lead:
        file.seek(first - lead)
    file.seekable = lambda: False  # or soundfile seeks after every read
    file.read(lead, "float32")


@contextmanager
def _opened(utterance: Utterance) -> Iterator[tuple[Any, int, int]]:
    """The file, with only its header read, and the clip's first frame and length in it."""
    import soundfile

    path = str(utterance.audio)
    try:
        with open(path, "rb") as raw, soundfile.SoundFile(raw) as file:
            if file.frames == _NO_LENGTH:
                raise InputError(f"{path}: its header has no length, as from a pipe; save it again")
            yield file, *_span(utterance, file.frames, file.samplerate)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: not readable as audio: {error.error_string}") from error
    except (TypeError, ValueError) as error:  # a .raw name, or a NUL in the path
        raise InputError(f"{path}: not readable as audio: {error}") from error
