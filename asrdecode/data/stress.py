"""Harder versions of a clip: noise, the phone band and silence."""

import io
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile

from asrdecode.core.errors import InputError, check_flag, check_integer, check_number
from asrdecode.data.audio import load_audio, resample
from asrdecode.data.lazy import RATE, LazyAudio
from asrdecode.data.utterance import Utterance

_PHONE_RATE = 8000
_PHONE_BAND = (200, 300, 3400, 3500)  # Hz: where the response starts, is flat, and ends


@dataclass(frozen=True, kw_only=True)
class Stress:
    """Conditions that make a clip harder: silence, noise and a phone line.

    Silence is added first, then noise over all of it, and the phone line comes last. Give it to
    `run`, or `apply` it to one utterance.

    Args:
        snr_db: The clip's own power over that of the noise, in decibels. None adds no noise.
        noise: A recording of noise, which is looped from a random place. None is white noise.
        phone: Whether to keep only 300 to 3400 Hz, as 8 kHz mu-law.
        silence_before_s: The seconds of silence to put before the clip.
        silence_after_s: The seconds of silence to put after it.
        seed: With a clip's id, it decides the clip's noise.

    Examples:
        >>> clip = asrdecode.Utterance("call", "call.wav")
        >>> noisy = asrdecode.Stress(snr_db=10, phone=True).apply(clip)
        >>> result = asrdecode.Recognizer(model).transcribe(noisy)
    """

    snr_db: float | None = None
    noise: str | Path | None = None
    phone: bool = False
    silence_before_s: float = 0
    silence_after_s: float = 0
    seed: int = 0

    def __post_init__(self) -> None:
        check_flag("stress.phone", self.phone)
        check_integer("stress.seed", self.seed, 0)
        for name in "silence_before_s", "silence_after_s":
            check_number(f"stress.{name}", getattr(self, name), 0, 3600)
        check_number("stress.snr_db", self.snr_db, -60, 120, or_none=True)
        if self.noise is not None and not self._recording.any():
            raise InputError(f"stress.noise: {self.noise} is silent")
        if self.noise is not None and self.snr_db is None:
            raise InputError("stress.noise is not added without stress.snr_db")

    def apply(self, utterance: Utterance) -> Utterance:
        """Give the utterance under these conditions.

        Its audio is read and changed each time that it is used.
        """
        silence = self.silence_before_s + self.silence_after_s
        if self.snr_db is None and not self.phone and not silence:
            return utterance
        if utterance.logits is not None and utterance.audio is None:
            raise InputError(f"stress changes audio, and {utterance.id} has only logits")
        audio = LazyAudio(utterance.id, lambda: self._samples(utterance))
        return replace(
            utterance, audio=audio, offset=None, duration=None, logits=None, channel=None
        )

    @cached_property
    def _recording(self) -> np.ndarray:
        return load_audio(Utterance("stress.noise", str(self.noise)), RATE)

    def _samples(self, utterance: Utterance) -> tuple[np.ndarray, int]:
        clean = load_audio(utterance, RATE)
        silences = round(self.silence_before_s * RATE), round(self.silence_after_s * RATE)
        samples = np.pad(clean, silences)
        if self.snr_db is not None:
            noise = self._noise(utterance.id, len(samples))
            noise_power = clean.var(dtype=np.float64) * 10 ** (-self.snr_db / 10)
            samples = samples + noise * np.sqrt(
                noise_power / (noise.var(dtype=np.float64) or np.inf)
            )
        return (_by_phone(samples), _PHONE_RATE) if self.phone else (samples, RATE)

    def _noise(self, name: str, size: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, zlib.crc32(ascii(name).encode())])
        if self.noise is None:
            return random.standard_normal(size, np.float32)
        start = random.integers(len(self._recording))
        return self._recording.take(np.arange(start, start + size), mode="wrap")


def _by_phone(samples: np.ndarray) -> np.ndarray:
    """Send samples through the phone's band and mu-law, and give them at its rate."""
    narrow = resample(samples, RATE, _PHONE_RATE)
    size = len(narrow) + _PHONE_RATE // 10  # or the clip's end would ring into its start
    response = np.interp(np.fft.rfftfreq(size, 1 / _PHONE_RATE), _PHONE_BAND, (0, 1, 1, 0))
    narrow = np.fft.irfft(np.fft.rfft(narrow, size) * response, size)[: len(narrow)]
    line = io.BytesIO()
    peak = np.abs(narrow).max(initial=1)
    soundfile.write(line, narrow / peak, _PHONE_RATE, "ULAW", format="WAV")
    line.seek(0)
    return soundfile.read(line, dtype="float32")[0]
