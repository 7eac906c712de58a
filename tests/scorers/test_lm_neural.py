"""Causal LMs, in the search and after it, against transformers' own loss."""

import shutil

import pytest
import tiny
import tiny_lms
import torch
from fake_cuda import step_on_fake_cuda
from lm_oracles import CPU, internal_log_prob, walk, words_of
from tiny_lms import save_lm

from asrdecode import Beam, Greedy, InputError, Recognizer, Sample, Vocabulary, load_run
from asrdecode.models.lm.causal_lm import NeuralLM
from asrdecode.scorers.base import Rescorer, Setup

lms = tiny_lms.lms  # the fixture


@torch.no_grad()
def log_prob(network, tokenizer, tokens):
    whole = torch.tensor([[tokenizer.eos_token_id, *tokens, tokenizer.eos_token_id]])
    return -float(network(whole, labels=whole).loss) * (len(tokens) + 1)


def setup_for(model, kind="attention", greedy=False):
    return Setup(model.vocabulary, CPU, kind, greedy, {}, model)


@pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=3)], ids=["greedy", "beam"])
@pytest.mark.parametrize("family", ["whisper", "parakeet_tdt", "parakeet_ctc"])
def test_fusion_with_a_cache_equals_one_pass_over_the_transcript(models, lms, family, strategy):
    folder, *oracle = lms[family]
    lm = NeuralLM(folder, 0.3, insertion_bonus=4, ilm_weight=0, mode="fuse")
    for nbest in tiny.decode(models[family], strategy, {"lm": lm}):
        for hypothesis in nbest:
            tokens = [token.id for token in hypothesis.tokens if token.text]
            expected = 0.3 * (log_prob(*oracle, tokens) + 4 * len(tokens))
            assert hypothesis.parts["lm"] == pytest.approx(expected, abs=2e-3)


def test_fusion_skips_control_tokens_and_forgets_past_its_context(models, lms, tmp_path):
    # With one layer, a token's keys hold nothing of the tokens before it.
    folder = save_lm(tmp_path, lms["whisper"][2], num_hidden_layers=1)[0]
    model = models["whisper"]
    scorer = NeuralLM(folder, context=3).prepare(setup_for(model))

    def closing(*tokens):
        return walk(scorer, tokens, model.vocabulary)[-1]

    control = len(model.vocabulary) - 1
    assert closing(1, 2, 3, 4, 5, 6) == pytest.approx(closing(9, 8, 3, 4, 5, control, 6))
    assert closing(1, 2, 3, 4, 5, 6) != pytest.approx(closing(1, 2, 9, 4, 5, 6))


def test_fusion_is_the_same_on_the_gpu_path(go_dense, models, lms):
    scorers = {"lm": NeuralLM(lms["parakeet_tdt"][0], 0.3, ilm_weight=0.3, context=4)}
    expected = tiny.decode(models["parakeet_tdt"], Beam(), scorers, batch_size=1)
    go_dense()
    tiny.assert_same(tiny.decode(models["parakeet_tdt"], Beam(), scorers), expected)


@pytest.mark.parametrize("family", ["whisper", "parakeet_tdt"])
def test_a_step_stays_on_the_device(monkeypatch, models, lms, family):
    def move(network, device):  # Module.to cannot swap real tensors for fake ones
        for module in network.modules():
            for tensors in module._parameters, module._buffers:
                tensors.update({name: x.to(device) for name, x in tensors.items() if x is not None})
        return network

    lm = NeuralLM(lms[family][0], mode="fuse")
    monkeypatch.setattr(type(lms[family][1]), "to", move)
    assert step_on_fake_cuda(models[family], Beam(), {"lm": lm}).scorers.names == ["lm"]


def test_other_tokens_mean_rescoring_of_the_whole_beam(models, lms):
    folder, network, tokenizer = lms["whisper"]
    plain = tiny.decode(models["wav2vec2"], Beam(nbest=4))
    found = tiny.decode(models["wav2vec2"], Beam(), {"lm": NeuralLM(folder, 2, insertion_bonus=1)})

    def total(hypothesis):
        tokens = tokenizer.encode(hypothesis.text, add_special_tokens=False)
        own = log_prob(network, tokenizer, tokens) + len(words_of(hypothesis.text))
        return hypothesis.score + 2 * own

    for (best,), nbest in zip(found, plain, strict=True):
        assert best.score == pytest.approx(max(map(total, nbest)), abs=2e-3)


def test_rescoring_subtracts_the_internal_lm(models, lms):
    model, texts = models["parakeet_tdt"], ["the cat is here", "", "a"]
    lms = [NeuralLM(lms["whisper"][0], ilm_weight=x, mode="rescore") for x in (0, 0.5)]
    plain, less = (lm.prepare(setup_for(model, "transducer")).score(texts) for lm in lms)
    for text, before, after in zip(texts, plain, less, strict=True):
        internal = internal_log_prob(model, model.tokenizer.encode(text, add_special_tokens=False))
        assert after == pytest.approx(before - 0.5 * internal, abs=1e-3)


def test_rescoring_reads_capitals_as_lower_case_and_texts_past_the_window(lms, tmp_path):
    folder = save_lm(tmp_path, lms["whisper"][2], max_position_embeddings=8)[0]
    lm = NeuralLM(folder, insertion_bonus=0)
    rescorer = lm.prepare(Setup(Vocabulary((b"", b" ", b"A")), CPU, "ctc", False))
    upper, lower, long = rescorer.score(["A CAT", "a cat", "a cat " * 20])
    assert upper == pytest.approx(lower) and long < 10 * lower


def test_an_architecture_without_a_plain_cache_rescores(models, lms, tmp_path):
    folder = save_lm(tmp_path, lms["whisper"][2], "mamba")[0]
    assert isinstance(NeuralLM(folder).prepare(setup_for(models["whisper"])), Rescorer)


@pytest.mark.parametrize("mode", ["auto", "delayed"])
def test_an_lm_that_only_ranks_needs_several_hypotheses(models, lms, mode):
    model, scorers = models["wav2vec2"], {"lm": NeuralLM(lms["whisper"][0], mode=mode)}
    with pytest.raises(InputError, match="use search=beam"):
        Recognizer(model, Greedy(), scorers=scorers)
    assert Recognizer(model, Sample(best_of=2), scorers=scorers).scorers["lm"].weight


def test_a_sweep_may_cross_such_an_lm_with_greedy_search(cli, wav2vec2, manifest, lms, tmp_path):
    lm = "lm=neural", f"lm.path={lms['whisper'][0]}", "search.compiled=false"
    run = "run", *wav2vec2, *lm, f"data.path={manifest}", "data.limit=1", "output_dir=out"
    assert "use search=beam" in cli(*run, "search.beam_size=1", fails=True).err
    cli(*run, "-m", "search.beam_size=1,2")
    rows = (next(iter(load_run(tmp_path / "out" / name).rows())) for name in "01")
    assert ["lm" in row["score_parts"] for row in rows] == [False, True]


@pytest.mark.parametrize("mode", ["fuse", "rescore"])
def test_weight_zero_is_no_lm(models, lms, mode):
    scorers = {"lm": NeuralLM(lms["whisper"][0], 0, mode=mode)}
    assert tiny.decode(models["whisper"], Beam(), scorers) == tiny.decode(models["whisper"], Beam())


def test_what_cannot_work_is_refused(models, checkpoints, lms, tmp_path):
    folder = lms["whisper"][0]
    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    for checkpoint, message in [
        (tmp_path / "absent", "no such folder"),
        (folder / "config.json", "use lm=ngram"),
        (checkpoints["whisper"], "it is a WhisperForConditionalGeneration"),
        (bare, "tokenizer"),
        (None, "lm.path must be"),
    ]:
        with pytest.raises(InputError, match=message):
            NeuralLM(checkpoint)
    with pytest.raises(InputError, match="lacks this model's tokens; use lm.mode=rescore"):
        NeuralLM(folder, mode="fuse").prepare(setup_for(models["wav2vec2"], "ctc"))
