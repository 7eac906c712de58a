"""Every strategy with every family. The README's table is what these tests find."""

from functools import cache
from itertools import groupby
from pathlib import Path

import pytest
import tiny
import transformers
from playback import play, whole
from tiny_lms import save_lm

import asrdecode
from asrdecode import Beam, Greedy, InputError, Recognizer
from asrdecode.data.audio import load_audio

pytest.importorskip("nemo", reason="needs the nemo extra")
import tiny_nemo  # noqa: E402

FAMILIES = {
    "Whisper": "whisper",
    "Canary": "canary",
    "Cohere": "cohere",
    "Qwen3-ASR": "qwen3_asr",
    "Granite Speech": "granite_speech",
    "Parakeet TDT": "parakeet_tdt",
    "Parakeet RNN-T": "parakeet_rnnt",
    "Nemotron": "nemotron",
    "wav2vec2": "wav2vec2",
    "HuBERT": "hubert",
    "WavLM": "wavlm",
    "wav2vec2-bert": "wav2vec2-bert",
    "MMS": "mms",
    "Parakeet CTC": "parakeet_ctc",
    "Citrinet": "citrinet",
    "Stored logits": "logits",
}
SOUND = tiny.noise(1.5)
LABELS = ["<blank>", "|", *tiny.LETTERS]


def transcribe(model, search=None, guard=None, **parts):
    clip = SOUND if model.reads_audio else tiny.noise(1)[: 50 * len(LABELS)].reshape(50, -1) * 30
    return Recognizer(model, search, guard=guard, language="en", **parts).transcribe(clip)


def best(model, search=None, **parts):
    return transcribe(model, search, **parts).nbest[0]


def beam_search(model, _):
    nbest = transcribe(model, Beam(nbest=3)).nbest
    assert len({tuple(tiny.ids(each)) for each in nbest}) > 1


def hotword_graph(model, _):
    graph = asrdecode.HotwordGraph(["tall"], weight=50, shortlist=False)
    assert "tall" in best(model, scorers={"hotwords": graph}).text.lower()


def lm_fusion(model, lms):
    for lm in lms:
        assert best(model, scorers={"lm": lm}).parts["lm"] != 0


class Stutter(asrdecode.Scorer):
    def start(self, batch):
        self.token = batch.vocabulary.pieces.index(b"t")
        return asrdecode.LengthBonus().start(batch)

    def gains(self, state, log_probs):
        gains = log_probs.new_zeros(log_probs.shape)
        gains[:, self.token] = 100
        return gains


def loop_guard(model, _):
    scorers = {"stutter": Stutter()}
    guarded = best(model, Beam(beam_size=2), scorers=scorers, guard=asrdecode.TailGuard())
    assert guarded.looped and len(guarded.tokens) < len(best(model, scorers=scorers).tokens)


def retried(model, fallback):
    attempts = transcribe(model, fallback=fallback).attempts
    assert len(attempts) > 1 and "unsure" in attempts[0].faults


def escalation(model, _):
    retried(model, asrdecode.Escalate(greedy_threshold=0))


def temperature_fallback(model, _):
    retried(model, asrdecode.WhisperFallback(log_prob_threshold=0, no_speech_threshold=None))


def streaming(model, _):
    """An attention model decodes only where there is a voice."""
    first = next(iter(asrdecode.read_manifest(Path(asrdecode.__path__[0], "demo/manifest.jsonl"))))
    sound = SOUND if model.frame_synchronous else load_audio(first, 16_000)[:24_000]
    for search in Greedy(), Beam():
        recognizer = Recognizer(model, search, scorers={"talkative": asrdecode.LengthBonus(5)})
        updates = play(recognizer, sound, sizes=[1000], chunk_ms=320, right_ms=320)
        assert len(updates) > 1 and whole(updates).tokens


STRATEGIES = {
    "Beam search": beam_search,
    "Hotword graph": hotword_graph,
    "N-gram, neural LM": lm_fusion,
    "Loop guard": loop_guard,
    "Escalation": escalation,
    "Temperature fallback": temperature_fallback,
    "Streaming": streaming,
}


@pytest.fixture(scope="module")
def works(models, checkpoints, tmp_path_factory):
    """Whether a strategy does its job. If not, it must be refused for the model's kind."""
    folder = tmp_path_factory.mktemp("support")
    citrinet = asrdecode.load_model(tiny_nemo.save_checkpoint("citrinet", folder), device="cpu")
    own = {"citrinet": citrinet, "logits": asrdecode.StoredLogits(LABELS, blank=0), **models}
    for family in {*FAMILIES.values()} - {*own}:
        saved = tiny.save_checkpoint(family, tmp_path_factory.mktemp(family))
        own[family] = asrdecode.load_model(saved, device="cpu")
    (folder / "text.txt").write_text("the tall tree\na tree")
    asrdecode.build_lm(folder / "text.txt", folder / "lm.arpa")
    file = str(checkpoints["whisper"] / "tokenizer.json")
    save_lm(
        folder, transformers.PreTrainedTokenizerFast(tokenizer_file=file, eos_token="<|endoftext|>")
    )
    lms = asrdecode.NgramLM(folder / "lm.arpa"), asrdecode.NeuralLM(folder)

    @cache
    def check(family, strategy):
        try:
            STRATEGIES[strategy](own[FAMILIES[family]], lms)
        except InputError as error:
            assert any(x in str(error) for x in ("attention", "does not read", "no word times"))
            return False
        return True

    return check


def test_the_readme_has_the_table(works):
    assert {*tiny.FAMILIES} <= {*FAMILIES.values()}
    rows = [["", *STRATEGIES], ["---", *[":---:"] * len(STRATEGIES)]]
    for found, names in groupby(FAMILIES, lambda name: [works(name, x) for x in STRATEGIES]):
        rows.append([", ".join(names), *("✓" * each for each in found)])
    table = "\n".join(f"| {' | '.join(row)} |".replace("  ", " ") for row in rows)
    assert table in (Path(__file__).parents[1] / "README.md").read_text("utf-8"), f"\n{table}"
