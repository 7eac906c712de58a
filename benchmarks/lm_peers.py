"""wav2vec2 at beam 32 with one word LM: asrdecode, pyctcdecode and flashlight, on one thread.

Each gets 24 settings on the first half of the earnings call and is then run with its best. Needs
the `peers` extra, and `pip install --no-deps pyctcdecode`, which would otherwise downgrade NumPy.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import common
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import asrdecode
from asrdecode.ngram.loading import load_table
from asrdecode.search.networks import Encoded

BEAM = 32

Clips = Sequence[tuple[Any, Tensor]]  # a clip's record, and its log-probabilities [frames, vocab]
Decoder = Callable[[Clips], list[str]]


def ours(model: Any, path: Path, *settings: float) -> Decoder:
    from asrdecode.batching import EncodedBatch

    names = ("weight", "insertion_bonus", "unknown_penalty")
    lm = asrdecode.NgramLM(path, **dict(zip(names, settings, strict=False)))
    recognizer = asrdecode.Recognizer(model, asrdecode.Beam(beam_size=BEAM), scorers={"lm": lm})

    def batch(clips: Clips) -> EncodedBatch:
        records, frames = map(list, zip(*clips, strict=True))
        lengths = torch.tensor([len(each) for each in frames])
        return EncodedBatch(records, Encoded(pad_sequence(frames, batch_first=True), lengths), 0)

    def decode(clips: Clips) -> list[str]:
        clips = sorted(clips, key=lambda clip: len(clip[1]))
        batches = [batch(clips[first : first + 32]) for first in range(0, len(clips), 32)]
        return common.decode(recognizer, batches)

    return decode


def pyctcdecode(model: Any, path: Path, alpha: float, beta: float, unknown: float) -> Decoder:
    from pyctcdecode import build_ctcdecoder

    # Labels must differ, so the control tokens get symbols, which scoring drops.
    pieces = enumerate(model.vocabulary.pieces)
    labels = [piece.decode().lower() or chr(0x2500 + token) for token, piece in pieces]
    labels[model.blank] = ""
    decoder = build_ctcdecoder(labels, str(path), words(path), alpha, beta, unknown)
    return lambda clips: [decoder.decode(frames.numpy(), beam_width=BEAM) for _, frames in clips]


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

    return lambda clips: [decode_one(frames) for _, frames in clips]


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
    clips = [
        (clip, frames[:length].cpu().contiguous())
        for batch in found.batches
        for clip, frames, length in zip(batch.clips, *batch.encoded, strict=True)
    ]
    clips.sort(key=lambda clip: clip[0].index)
    path, half = data / "lm" / "earnings.3gram.arpa.gz", len(clips) // 2

    def tune(decoder: Callable[..., Decoder]) -> tuple[Any, ...]:
        def errors(settings: tuple[Any, ...]) -> float:
            return common.wer(found.count(decoder(found.model, path, *settings)(clips[:half])))

        return min(itertools.product(*GRIDS[decoder]), key=errors)

    decoders = {
        f"{decoder.__name__} {settings or 'defaults'}": decoder(found.model, path, *settings)
        for decoder, settings in [(ours, ()), *((each, tune(each)) for each in GRIDS)]
    }
    turns = [[common.timed(decode, clips) for decode in decoders.values()] for _ in range(3)]
    counts = [found.count(texts) for texts, _ in turns[0]]
    seconds = [min(time for _, time in runs) for runs in zip(*turns, strict=True)]
    common.print_head("Decoder", "WER", "WER, held out", "Against ours, held out", "Search time")
    for name, own, time in zip(decoders, counts, seconds, strict=True):
        against = common.change(own[half:], counts[0][half:])
        common.print_row(name, common.wer(own), common.wer(own[half:]), against, time / seconds[0])


if __name__ == "__main__":
    main()
