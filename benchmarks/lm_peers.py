"""wav2vec2 at beam 32 with one word LM: asrdecode, pyctcdecode and flashlight, on one thread.

Each gets 24 settings on the first half of the set and is then run with its best. Needs
`pip install kenlm flashlight-text pygtrie` and `pip install --no-deps pyctcdecode`.
"""

import itertools
import math

import lm_common as common
import torch
from torch.nn.utils.rnn import pad_sequence

import asrdecode
from asrdecode.batching import EncodedBatch
from asrdecode.ngram.loading import load_table
from asrdecode.scorers.ngram import NgramLM
from asrdecode.search.networks import Encoded

BEAM = 32

# Each decoder is a function from its settings to a function from clips to texts. A clip is a
# pair of its record and its log-probabilities, `[frames, vocab]`.


def ours(model, path, weight=None, insertion_bonus=None, unknown_penalty=None):
    lm = NgramLM(path, weight, insertion_bonus=insertion_bonus, unknown_penalty=unknown_penalty)
    recognizer = asrdecode.Recognizer(model, asrdecode.Beam(beam_size=BEAM), scorers={"lm": lm})

    def batch(clips):
        records, frames = zip(*clips, strict=True)
        lengths = torch.tensor([len(each) for each in frames])
        return EncodedBatch(records, Encoded(pad_sequence(frames, batch_first=True), lengths), 0)

    def decode(clips):
        clips = sorted(clips, key=lambda clip: len(clip[1]))
        batches = [batch(clips[first : first + 32]) for first in range(0, len(clips), 32)]
        return common.decode(recognizer, batches)

    return decode


def pyctcdecode(model, path, alpha, beta, unk_score_offset):
    from pyctcdecode import build_ctcdecoder

    # Labels must differ, so the control tokens get symbols, which scoring drops.
    pieces = enumerate(model.vocabulary.pieces)
    labels = [piece.decode().lower() or chr(0x2500 + token) for token, piece in pieces]
    labels[model.blank] = ""
    decoder = build_ctcdecoder(labels, str(path), words(path), alpha, beta, unk_score_offset)
    return lambda clips: [decoder.decode(frames.numpy(), beam_width=BEAM) for _, frames in clips]


def flashlight(model, path, lm_weight, word_score, log_add):
    """The lexicon decoder, set up as `torchaudio.models.decoder.ctc_decoder` does."""
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    tokens = {piece.decode().lower(): i for i, piece in enumerate(model.vocabulary.pieces)}
    known = [word for word in words(path) if set(word) <= tokens.keys()]
    lm = KenLM(str(path), Dictionary([*known, "<unk>"]))
    trie = fl.Trie(len(model.vocabulary), tokens[" "])
    for index, word in enumerate(known):
        trie.insert(
            [tokens[char] for char in word + " "], index, lm.score(lm.start(False), index)[1]
        )
    trie.smear(fl.SmearingMode.MAX)
    options = fl.LexiconDecoderOptions(
        beam_size=BEAM,
        beam_size_token=len(model.vocabulary),
        beam_threshold=50,
        lm_weight=lm_weight,
        word_score=word_score,
        unk_score=-math.inf,
        sil_score=0,
        log_add=log_add,
        criterion_type=fl.CriterionType.CTC,
    )
    decoder = fl.LexiconDecoder(options, trie, lm, tokens[" "], model.blank, len(known), [], False)

    def decode_one(frames):
        best = decoder.decode(frames.data_ptr(), *frames.shape)[0]
        return " ".join(known[word] for word in best.words if word >= 0)

    return lambda clips: [decode_one(frames) for _, frames in clips]


def words(path):
    return list(load_table(path).real_words)


GRIDS = {
    ours: [(0.7, 0.9, 1.1, 1.3), (1, 2, 3), (0.5, 1)],
    pyctcdecode: [(0.5, 0.7, 0.9, 1.1), (0, 1.5, 3), (-10, -5)],
    flashlight: [(1.5, 2, 2.5, 3), (-1, 0.5, 2), (False, True)],
}


def main():
    data = common.arguments(__doc__).parse_args().data
    model, references, batches = common.encode("wav2vec2", data)
    torch.set_num_threads(1)
    clips = [
        (clip, frames[:length].cpu().contiguous())
        for batch in batches
        for clip, frames, length in zip(batch.clips, *batch.encoded, strict=True)
    ]
    clips.sort(key=lambda clip: clip[0].index)
    path, half = common.word_lm(data), len(clips) // 2

    def tune(decoder):
        def errors(settings):
            texts = decoder(model, path, *settings)(clips[:half])
            return common.wer(common.count(references[:half], texts))

        return min(itertools.product(*GRIDS[decoder]), key=errors)

    rows = {}
    for decoder, settings in [(ours, ()), *((each, tune(each)) for each in GRIDS)]:
        decode = decoder(model, path, *settings)
        runs = [common.timed(decode, clips) for _ in range(3)]
        counts = common.count(references, runs[0][0])
        rows[f"{decoder.__name__} {settings or 'defaults'}"] = counts, min(t for _, t in runs)

    base, base_seconds = next(iter(rows.values()))
    print("| Decoder | WER, all | WER, held out | Against the first, held out | Time |")
    for name, (counts, seconds) in rows.items():
        held = common.held_out(counts)
        print(
            f"| {name} | {common.wer(counts):.1f} | {common.wer(held):.1f} "
            f"| {common.change(held, common.held_out(base))} | {seconds / base_seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
