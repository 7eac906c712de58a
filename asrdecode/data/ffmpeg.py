"""Decoding a whole audio file with FFmpeg."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import av
import numpy as np

from asrdecode.core.errors import InputError, warn_once

_IN_MEMORY = 16 << 20  # bytes of one decoded file


class Decoded:
    """All samples of a file, as FFmpeg decodes them."""

    def __init__(self, source: IO[bytes], name: str) -> None:
        self.store = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - closed with this object
        self.rate, self.frames, self.channels = 16_000, 0, 1  # for a file without samples
        try:
            # A playlist must not make FFmpeg open other files or addresses.
            options = {"protocol_whitelist": "none"}
            with av.open(source, "r", options=options, metadata_errors="ignore") as container:
                if not (stream := container.streams.best("audio")):
                    raise InputError(f"{name}: holds no audio")
                for block in self._blocks(_frames(container, stream, name)):
                    self.store.write(block.to_ndarray().tobytes())
                    self.frames += block.samples
        except av.FFmpegError as error:
            raise InputError(f"{name}: not readable as audio: {error.strerror}") from error

    def _blocks(self, frames: Iterator[Any]) -> Iterator[Any]:
        """Convert to the first frame's rate and channels, which a joined file may later leave."""
        form = converter = None
        for frame in frames:
            if not converter:
                self.rate, layout = frame.rate, frame.layout
                self.channels = layout.nb_channels
            if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                yield from converter.resample(None) if converter else ()
                converter = av.AudioResampler("flt", layout, self.rate)
            frame.pts = None
            yield from converter.resample(frame)  # type: ignore[union-attr]
        yield from converter.resample(None) if converter else ()

    def read(self, first: int, count: int) -> np.ndarray:
        self.store.seek(4 * self.channels * first)
        content = self.store.read(4 * self.channels * count)
        return np.frombuffer(content, np.float32).reshape(-1, self.channels)


def _frames(container: Any, stream: Any, name: str) -> Iterator[Any]:
    """Yield the frames that can be decoded, and warn of damage or of an early end."""
    seconds, damaged = 0.0, list[float]()
    try:
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                frames = []
                if bytes(packet)[:3] not in (b"ID3", b"TAG"):  # which lie between joined MP3s
                    damaged.append(seconds)
            seconds += sum(frame.samples / frame.rate for frame in frames)
            yield from frames
    except av.FFmpegError:
        if not seconds:
            raise
        damaged.append(seconds)
    # An MP3's length is a guess unless it has an encoder's header, which also delays its start.
    is_known = container.format.name != "mp3" or bool(stream.start_time)
    stated = float((stream.duration or 0) * stream.time_base) if is_known else 0
    if seconds and (damaged or stated > seconds + 0.25):
        where = damaged[0] if damaged else seconds
        warn_once(f"{name} is damaged or cut short at {where:.1f} s, and gives {seconds:.1f} s")
