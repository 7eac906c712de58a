"""CTC search at beam 32 with one word LM: asrdecode, pyctcdecode and flashlight, on one thread.

We use our defaults, with the guard and its voice detector, and each peer the best of its settings
on the first half of the clips. Further rows have our weight chosen in the same way, and our search
with nothing around it, which like a peer gives only the text. Needs the `peers` extra, and
`pip install --no-deps pyctcdecode`, which would otherwise downgrade NumPy.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import common
import torch
from torch import Tensor

import asrdecode
from asrdecode.scorers.ngram.loading import load_table

BEAM = 32

Decoder = Callable[[Sequence[common.EncodedBatch]], list[str]]


def recognizer(model: Any, path: Path, weight: float | None = None) -> asrdecode.Recognizer:
    search, scorers = asrdecode.Beam(beam_size=BEAM), {"lm": asrdecode.NgramLM(path, weight)}
    return asrdecode.Recognizer(model, search, scorers=scorers)


def ours(model: Any, path: Path, weight: float | None = None) -> Decoder:
    return partial(common.decode, recognizer(model, path, weight))


def text_only(model: Any, path: Path) -> Decoder:
    """Our search without the retry policies, word times, confidences and alternatives."""
    pipeline = recognizer(model, path).pipeline

    @torch.inference_mode()
    def decode(batches: Sequence[common.EncodedBatch]) -> list[str]:
        texts, searcher = {}, pipeline.searcher
        for batch in batches:
            search = searcher.build(batch.encoded, [*map(pipeline.request, batch.clips)])
            for index, trellis in zip(batch.indices, searcher.engine.drive(search), strict=True):
                best = trellis.hypothesis(trellis.best_slots(1)[0])
                texts[index] = model.vocabulary.decode(best.tokens)
        return [texts[index] for index in sorted(texts)]

    return decode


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
    labels = labels if len(labels) < 100 else [x.replace(" ", "▁") for x in labels]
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
    lm, by_letters = KenLM(str(path), Dictionary([*known, "<unk>"])), len(tokens) < 100
    gap = tokens[" "] if by_letters else model.blank
    trie = fl.Trie(len(model.vocabulary), gap)
    for index, word in enumerate(known):
        spelling = [tokens[char] for char in word + " "] if by_letters else model.tokenize(word)
        trie.insert(spelling, index, lm.score(lm.start(False), index)[1])
    trie.smear(fl.SmearingMode.MAX)
    options = fl.LexiconDecoderOptions(
        beam_size=BEAM,
        beam_size_token=BEAM,
        beam_threshold=50,
        lm_weight=weight,
        word_score=word_score,
        unk_score=-math.inf,
        sil_score=0,
        log_add=log_add,
        criterion_type=fl.CriterionType.CTC,
    )
    decoder = fl.LexiconDecoder(options, trie, lm, gap, model.blank, len(known), [], False)

    def decode_one(frames: Tensor) -> str:
        best = decoder.decode(frames.data_ptr(), *frames.shape)[0]
        return " ".join(known[word] for word in best.words if word >= 0)

    return partial(clip_by_clip, decode_one)


def words(path: Path) -> list[str]:
    return list(load_table(path).real_words)


GRIDS: dict[str, dict[Callable[..., Decoder], list[Sequence[Any]]]] = {
    "wav2vec2": {
        ours: [(0.5, 0.8, 1.1)],
        pyctcdecode: [(0.7, 0.9, 1.1), (1.5, 3), (-10, -5)],
        flashlight: [(2, 2.5, 3), (-1, 0.5, 2), (False, True)],
    },
    "parakeet-ctc": {
        pyctcdecode: [(0.1, 0.3), (0.5, 1.5), (-5,)],
        flashlight: [(0.2, 0.6), (0.5, 2), (False, True)],
    },
}
EVERY = {"wav2vec2": 1, "parakeet-ctc": 4}


def race(name: str, data: Path) -> None:
    test_set = common.encode(name, data, "earnings", EVERY[name])
    torch.set_num_threads(1)
    path, half = data / "lm" / "earnings.3gram.arpa.gz", len(test_set.utterances) // 2
    tuning, batches = test_set.in_batches(half, half), test_set.batches

    def tuned(decoder: Callable[..., Decoder]) -> tuple[str, Callable[[], list[str]]]:
        def errors(settings: tuple[Any, ...]) -> float:
            return common.wer(test_set.count(decoder(test_set.model, path, *settings)(tuning)))

        best = min(itertools.product(*GRIDS[name][decoder]), key=errors)
        return f"{decoder.__name__} {best}", partial(decoder(test_set.model, path, *best), batches)

    work = {
        name: partial(ours(test_set.model, path), batches),
        "a clip at a time": partial(ours(test_set.model, path), test_set.in_batches(1)),
        "text only": partial(text_only(test_set.model, path), batches),
        "text only, a clip at a time": partial(
            text_only(test_set.model, path), test_set.in_batches(1)
        ),
        **dict(map(tuned, GRIDS[name])),
    }
    work[name]()  # which loads the compiled search
    common.race(test_set, work, turns=11)  # since a turn is short


def main() -> None:
    options = common.arguments(__doc__, list(GRIDS))
    for name in options.models:
        race(name, options.data)


if __name__ == "__main__":
    main()
