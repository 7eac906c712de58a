"""How a bare search's time and memory grow with ten times the batch, beam, list and audio length.

The base is 4 clips of under 3 s, beam 4 and 2,000 hotwords. A long clip is ten short ones joined.
"""

import weakref
from dataclasses import replace
from functools import partial
from typing import Any

import common
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import asrdecode


class PeakMemory(TorchDispatchMode):
    """The most bytes that the tensors made inside it ever held together."""

    def __init__(self) -> None:
        super().__init__()
        self.in_use = self.peak = 0

    def add(self, size: int) -> None:
        self.in_use += size
        self.peak = max(self.peak, self.in_use)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        inputs = storages(args)
        for address, storage in storages(result).items():
            if address not in inputs:
                self.add(storage.nbytes())
                weakref.finalize(storage, self.add, -storage.nbytes())
        return result


def storages(nested: Any) -> dict[int, Any]:
    tensors = (x for x in tree_leaves(nested) if isinstance(x, torch.Tensor) and not x.is_mkldnn)
    return {x.untyped_storage().data_ptr(): x.untyped_storage() for x in tensors}


def one_batch(name: str, utterances: "list[asrdecode.Utterance]") -> list[common.EncodedBatch]:
    return common.encode_clips(name, utterances).in_batches(len(utterances))


def main() -> None:
    options = common.arguments(__doc__, ["parakeet", "wav2vec2", "whisper"])
    short = [x for x in common.read(options.data, "librispeech") if x.duration < 3]
    short = sorted(short, key=lambda clip: clip.duration)[-40:]
    waves = list(map(common.samples, short))
    long = [replace(short[first], audio=np.concatenate(waves[first::4])) for first in range(4)]
    phrases = common.long_list(options.data)
    common.print_head("Model", "Base", "Batch 40", "Beam 40", "20,000 hotwords", "Audio x 10")
    for name in options.models:
        base, work = one_batch(name, short[5::10]), []
        for batches, beam, size in (
            (base, 4, 2000),
            (one_batch(name, short), 4, 2000),
            (base, 40, 2000),
            (base, 4, 20_000),
            (one_batch(name, long), 4, 2000),
        ):
            scorers = {"hotwords": asrdecode.HotwordGraph(phrases[:size], per_utterance=False)}
            search = asrdecode.Beam(beam_size=beam)
            recognizer = asrdecode.Recognizer(
                common.load(name), search, scorers=scorers, guard=None
            )
            work.append(partial(common.decode, recognizer, batches))
        seconds, peaks = np.median(common.interleaved(work)[1], 0), []
        for decode in work:
            with PeakMemory() as memory:
                decode()
            peaks.append(memory.peak / 2**20)
        common.print_row(f"{name}, time", f"{seconds[0]:.2f} s", *seconds[1:] / seconds[0])
        common.print_row(f"{name}, memory", f"{peaks[0]:.1f} MiB", *np.divide(peaks[1:], peaks[0]))


if __name__ == "__main__":
    main()
