"""wav2vec2 at beam 32 with one word LM: asrdecode, pyctcdecode and flashlight, on one thread.

Each gets 24 settings on the first half of the earnings call and is then run with its best. Needs
the `peers` extra, and `pip install --no-deps pyctcdecode`, which would otherwise downgrade NumPy.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import common
import numpy as np
import torch
from torch import Tensor

import asrdecode
from asrdecode.scorers.ngram.loading import load_table

BEAM = 32

Decoder = Callable[[Sequence[common.EncodedBatch]], list[str]]


def ours(model: Any, path: Path, *settings: float, skip_above: float | None = None) -> Decoder:
    names = ("weight", "insertion_bonus", "unknown_penalty")
    lm = asrdecode.NgramLM(path, **dict(zip(names, settings, strict=False)))
    search = asrdecode.Beam(beam_size=BEAM, skip_above=skip_above)
    return partial(common.decode, asrdecode.Recognizer(model, search, scorers={"lm": lm}))


def clip_by_clip(
    decode: Callable[[Tensor], str], batches: Sequence[common.EncodedBatch]
) -> list[str]:
    texts = {
        clip.index: decode(frames[:length])
        for batch in batches
        for clip, frames, length in zip(batch.clips, *batch.encoded, strict=True)
    }
    return [texts[index] for index in sorted(texts)]


def pyctcdecode(model: Any, path: Path, alpha: float, beta: float, unknown: float) -> Decoder:
    from pyctcdecode import build_ctcdecoder

    # Labels must differ, so the control tokens get symbols, which scoring drops.
    pieces = enumerate(model.vocabulary.pieces)
    labels = [piece.decode().lower() or chr(0x2500 + token) for token, piece in pieces]
    labels[model.blank] = ""
    decoder = build_ctcdecoder(labels, str(path), words(path), alpha, beta, unknown)
    return partial(clip_by_clip, lambda frames: decoder.decode(frames.numpy(), beam_width=BEAM))


def flashlight(model: Any, path: Path, weight: float, word_score: float, log_add: bool) -> Decoder:
    """The lexicon decoder, set up as `torchaudio.models.decoder.ctc_decoder` does."""
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    tokens = {piece.decode().lower(): i for i, piece in enumerate(model.vocabulary.pieces)}
    known = [word for word in words(path) if set(word) <= tokens.keys()]
    lm = KenLM(str(path), Dictionary([*known, "<unk>"]))
    trie = fl.Trie(len(model.vocabulary), tokens[" "])
    for index, word in enumerate(known):
        letters = [tokens[char] for char in word + " "]
        trie.insert(letters, index, lm.score(lm.start(False), index)[1])
    trie.smear(fl.SmearingMode.MAX)
    options = fl.LexiconDecoderOptions(
        beam_size=BEAM,
        beam_size_token=len(model.vocabulary),
        beam_threshold=50,
        lm_weight=weight,
        word_score=word_score,
        unk_score=-math.inf,
        sil_score=0,
        log_add=log_add,
        criterion_type=fl.CriterionType.CTC,
    )
    decoder = fl.LexiconDecoder(options, trie, lm, tokens[" "], model.blank, len(known), [], False)

    def decode_one(frames: Tensor) -> str:
        best = decoder.decode(frames.data_ptr(), *frames.shape)[0]
        return " ".join(known[word] for word in best.words if word >= 0)

    return partial(clip_by_clip, decode_one)


def words(path: Path) -> list[str]:
    return list(load_table(path).real_words)


GRIDS: dict[Callable[..., Decoder], list[Sequence[Any]]] = {
    ours: [(0.7, 0.9, 1.1, 1.3), (1, 2, 3), (0.5, 1)],
    pyctcdecode: [(0.5, 0.7, 0.9, 1.1), (0, 1.5, 3), (-10, -5)],
    flashlight: [(1.5, 2, 2.5, 3), (-1, 0.5, 2), (False, True)],
}


def main() -> None:
    data = common.arguments(__doc__).data
    found = common.encode("wav2vec2", data, "earnings")
    torch.set_num_threads(1)
    path, half = data / "lm" / "earnings.3gram.arpa.gz", len(found.utterances) // 2
    tuning, whole = found.in_batches(half, half), found.in_batches(len(found.utterances))

    def tuned(decoder: Callable[..., Decoder]) -> tuple[str, Callable[[], list[str]]]:
        def errors(settings: tuple[Any, ...]) -> float:
            return common.wer(found.count(decoder(found.model, path, *settings)(tuning)))

        best = min(itertools.product(*GRIDS[decoder]), key=errors)
        return f"{decoder.__name__} {best}", partial(decoder(found.model, path, *best), whole)

    work = {
        "ours, defaults": partial(ours(found.model, path), whole),
        "ours, skip_above=0.99": partial(ours(found.model, path, skip_above=0.99), whole),
        "ours, skip_above=0.9": partial(ours(found.model, path, skip_above=0.9), whole),
        "ours, batches of 16": partial(ours(found.model, path), found.in_batches(16)),
        **dict(map(tuned, GRIDS)),
    }
    texts, seconds = common.interleaved(list(work.values()), turns=7)
    counts = list(map(found.count, texts))
    common.print_head("Decoder", "WER", "Held out", "Against ours", "Seconds", "To flashlight's")
    for name, own, times in zip(work, counts, seconds.T, strict=True):
        rates = common.wer(own), common.wer(own[half:]), common.change(own[half:], counts[0][half:])
        common.print_row(name, *rates, np.median(times), common.ratio(times, seconds[:, -1]))


if __name__ == "__main__":
    main()
