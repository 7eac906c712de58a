"""The adapters, on small checkpoints of the real classes."""

import itertools
import json
import logging
import math
import shutil
from dataclasses import replace

import numpy as np
import oracles
import pytest
import tiny
import torch
import toys
import transformers
from huggingface_hub.utils import are_progress_bars_disabled
from pytest import approx
from safetensors.torch import load_file, save_file

from asrdecode import (
    Beam,
    Greedy,
    InputError,
    LengthBonus,
    ModelWrapper,
    Recognizer,
    Sample,
    load_model,
)
from asrdecode.core import states as trees
from asrdecode.core.heads import Prompt
from asrdecode.core.scores import NEG_INF
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.transducer import lstm_step
from asrdecode.models.layers.transformer_decoder import TransformerDecoder
from asrdecode.models.pretrained import Checkpoint

strategies = pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=4)], ids=toys.label)


@pytest.fixture
def whisper(models):
    return models["whisper"]


@pytest.fixture
def copy_of(checkpoints, tmp_path):
    return lambda family: shutil.copytree(checkpoints[family], tmp_path / family)


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "edited", metadata={"format": "pt"})
    (folder / "edited").replace(folder / "model.safetensors")


def test_greedy_gives_the_tokens_that_transformers_gives(model):
    # transformers puts no cap on a TDT's tokens on one frame.
    greedy = Greedy(max_symbols=100 if len(getattr(model, "durations", ())) > 1 else 10)
    ours = [tiny.ids(best) for [best] in tiny.decode(model, greedy, language="en")]
    assert ours == [oracles.greedy_tokens(model, clip.audio) for clip in tiny.clips()]
    assert len(set(map(tuple, ours))) > 1, "the checkpoint ignores its audio"


def test_whisper_detects_the_language_that_transformers_detects(whisper):
    recognizer = Recognizer(whisper, Greedy(), guard=None, language="auto")
    for clip in tiny.clips():
        first = recognizer.transcribe(clip).attempts[0]
        expected = oracles.greedy_tokens(whisper, clip.audio, None)
        assert first.language_probs and first.text == whisper.vocabulary.decode(expected)


def test_each_utterance_has_its_own_language(whisper):
    clips = [
        replace(clip, lang=lang)
        for clip, lang in zip(tiny.clips(), ["de", "en", None], strict=True)
    ]
    ours = [tiny.ids(best) for [best] in tiny.decode(whisper, utterances=clips)]
    assert ours == [oracles.greedy_tokens(whisper, clip.audio, clip.lang) for clip in clips]


def test_whisper_takes_language_names_and_refuses_unknown_ones(whisper):
    assert list(map(whisper.language_code, ["en-US", "German", "DE_at"])) == ["en", "de", "de"]
    with pytest.raises(InputError, match="no language 'fr'; it has de en"):
        whisper.language_code("fr")


def test_an_english_only_whisper_is_not_told_a_language(copy_of):
    file = copy_of("whisper") / "generation_config.json"
    settings = json.loads(file.read_text())
    del settings["lang_to_id"], settings["task_to_id"], settings["alignment_heads"]
    file.write_text(json.dumps({**settings, "is_multilingual": False}))
    model = load_model(file.parent, device="cpu")
    ours = [tiny.ids(best) for [best] in tiny.decode(model, language="en")]
    assert ours == [oracles.greedy_tokens(model, clip.audio) for clip in tiny.clips()]


def prompt_of(model, prompt):
    encoded = model.encode([torch.from_numpy(tiny.noise(0.3))])
    return model.decoder(encoded, [prompt]).prompts[0]


def test_canarys_prompt_holds_its_languages_punctuation_and_context(checkpoints):
    model = load_model(checkpoints["canary"], target_language="English", punctuation=False)
    expected = oracles.canary_prompt(model, "de", "en", "nopnc", "the cat")
    assert prompt_of(model, Prompt("de", "the cat")) == expected


def test_whisper_with_a_context_gives_the_tokens_that_transformers_gives(whisper):
    ours = tiny.decode(whisper, language="en", context="the cat")
    assert ours != tiny.decode(whisper, language="en")
    options = {"language": "en", "prompt_ids": whisper.tokenizer.get_prompt_ids("the cat", "pt")}
    for clip, [best] in zip(tiny.clips(), ours, strict=True):
        written = whisper.network.generate(**oracles.inputs(whisper, clip.audio), **options)
        assert tiny.ids(best) == [
            token for token in written[0].tolist() if token != whisper.transformer.eos
        ]


@pytest.mark.parametrize("family", ["whisper", "canary"])
def test_a_long_context_keeps_its_end_and_cannot_hold_control_tokens(models, family):
    model = models[family]
    plain = prompt_of(model, Prompt("en"))
    prompt = prompt_of(model, Prompt("en", "a b " * 100 + "<|de|> zebra"))
    assert model.vocabulary.decode(prompt).endswith("zebra")
    assert len(prompt) <= len(plain) + model.transformer.positions // 2
    assert model.tokenizer.convert_tokens_to_ids("<|de|>") not in prompt


@pytest.mark.parametrize("family", ["whisper", "canary", "parakeet_rnnt"])
def test_a_beam_of_one_is_greedy(models, family):
    model = models[family]
    beam = Beam(beam_size=1, patience=None if model.frame_synchronous else 1)
    tiny.assert_same(tiny.decode(model, beam), tiny.decode(model))


@pytest.mark.parametrize("strategy", [Beam(nbest=4), Sample(nbest=5)], ids=toys.label)
def test_whispers_scores_equal_teacher_forcing_in_transformers(whisper, strategy):
    settings = whisper.network.generation_config
    prompt = whisper.tokenizer.convert_tokens_to_ids(
        ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    )
    ours = tiny.decode(whisper, strategy, {"history": toys.History(1)}, language="en")
    for clip, nbest in zip(tiny.clips(), ours, strict=True):
        heard = oracles.inputs(whisper, clip.audio)
        for hypothesis in nbest:
            forced = torch.tensor([prompt + tiny.ids(hypothesis)])
            logits = whisper.network(**heard, decoder_input_ids=forced).logits[0, len(prompt) - 1 :]
            logits[:, settings.suppress_tokens] = logits[0, settings.begin_suppress_tokens] = (
                NEG_INF
            )
            written = tiny.ids(hypothesis) + [settings.eos_token_id] * (not hypothesis.truncated)
            expected = logits.log_softmax(1)[range(len(written)), written].tolist()
            assert hypothesis.parts["acoustic"] == approx(sum(expected), abs=2e-3)
            assert [token.log_prob for token in hypothesis.tokens] == approx(
                expected[: len(hypothesis.tokens)], abs=1e-3
            )


@pytest.mark.parametrize("family", ["parakeet_rnnt", "parakeet_tdt"])
def test_a_transducers_scores_equal_teacher_forcing_in_transformers(models, family):
    model = models[family]
    network, vocab = model.network, len(model.vocabulary)
    ours = tiny.decode(model, Beam(nbest=4), {"length": LengthBonus(1)})
    for clip, nbest in zip(tiny.clips(), ours, strict=True):
        frames = network.get_audio_features(**oracles.inputs(model, clip.audio)).pooler_output[0]
        for hypothesis in nbest:
            tokens = tiny.ids(hypothesis)
            predicted = network.decoder(torch.tensor([[model.blank, *tokens]]))[0]
            grid = network.joint(predicted[None], frames[:, None])[..., :vocab].log_softmax(2)
            starts = [round(token.start / model.frame_seconds) for token in hypothesis.tokens]
            expected = grid[starts, range(len(tokens)), tokens].tolist()
            assert [token.log_prob for token in hypothesis.tokens] == approx(expected, abs=1e-3)
            if family == "parakeet_rnnt":  # where the tokens' frames fix the blanks too
                blanks = sum(
                    float(grid[frame, sum(start <= frame for start in starts), model.blank])
                    for frame in range(math.ceil(len(clip.audio) // 160 / 8))
                    if starts.count(frame) < 10
                )
                assert hypothesis.parts["acoustic"] == approx(sum(expected) + blanks, abs=2e-3)


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_ctc"])
def test_a_ctc_score_is_at_most_the_exact_sum(models, family):
    model = models[family]
    for clip, nbest in zip(tiny.clips(), tiny.decode(model, Beam(nbest=4)), strict=True):
        frames, lengths = model.encode([torch.from_numpy(clip.audio)])
        for hypothesis in nbest:
            tokens = torch.tensor(tiny.ids(hypothesis))
            loss = torch.nn.functional.ctc_loss(
                frames[0], tokens, lengths[0], torch.tensor(len(tokens)), model.blank, "sum"
            )
            assert hypothesis.parts["acoustic"] <= -float(loss) + 1e-3


@strategies
def test_a_clip_decodes_the_same_alone_and_in_any_batch(model, strategy):
    scorers = {"history": toys.History(1, keyed=True)}
    alone = tiny.decode(model, strategy, scorers, batch_size=1)
    tiny.assert_same(tiny.decode(model, strategy, scorers), alone)
    tiny.assert_same(tiny.decode(model, strategy, scorers, tiny.clips()[:0:-1]), alone[:0:-1])


def test_samples_are_the_same_alone_and_in_a_batch(whisper):
    sample = Sample(temperature=1.0, nbest=5)
    tiny.assert_same(tiny.decode(whisper, sample), tiny.decode(whisper, sample, batch_size=1))


def test_a_clips_frames_do_not_depend_on_padding(model):
    waves = [torch.from_numpy(tiny.noise(seconds)) for seconds in (0.1, 0.64, 0.651, 0.33, 1.5)]
    together = model.encode(waves)
    for row, wave in enumerate(waves):
        frames, [length] = model.encode([wave])
        assert together.lengths[row] == length
        slack = 0.16 if model.cached_encoder else 0.08  # causal padding adds a frame
        assert length * model.frame_seconds == approx(len(wave) / 16_000, abs=slack)
        torch.testing.assert_close(
            together.frames[row, :length], frames[0, :length], atol=1e-3, rtol=0
        )


@pytest.mark.parametrize(("family", "searches"), [("parakeet_tdt", 1), ("wav2vec2", 3)])
def test_a_transducer_searches_several_of_its_encoders_batches_at_once(models, family, searches):
    encoded = []

    class Counted(ModelWrapper):
        def encode(self, waves):
            encoded.append(len(waves))
            return self.model.encode(waves)

    clips = [tiny.noise(seconds) for seconds in (0.7, 1.0, 0.8)]
    recognizer = Recognizer(Counted(models[family]), batch_seconds=1, guard=None)
    together = recognizer.transcribe_all(clips)
    assert (encoded, recognizer.engine.used.total()) == ([1, 1, 1], searches)
    tiny.assert_same([x.nbest for x in together], [recognizer.transcribe(x).nbest for x in clips])


def test_whispers_frames_are_those_of_transformers(models):
    model, waves = (
        models["whisper"],
        [torch.from_numpy(tiny.noise(seconds)) for seconds in (0.3, 1)],
    )
    expected = model.network.model.encoder(model.log_mel(waves)[0]).last_hidden_state
    torch.testing.assert_close(model.encode(waves).frames, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["whisper", "canary"])
def test_utterances_leave_a_batch_in_any_order_and_no_cache_is_copied(models, family):
    model, kept = models[family], torch.arange(7)
    encoded = model.encode([torch.from_numpy(tiny.noise(0.3 + index / 10)) for index in range(7)])
    decoder = model.decoder(encoded, [Prompt("en")] * 7)
    (whole, tokens), (part, _) = decoder.start(2), decoder.start(2)
    stored = [tensor.data_ptr() for tensor in trees.tensors((part.past, part.audio.memory))]
    for left in [0, 1, 3, 4, 5, 6], [1, 2, 3, 5], [0, 1, 3], [2]:
        part, kept = decoder.select(part, torch.tensor(left)), kept[left]
        whole, expected = decoder.step(whole, tokens[:, :, None])
        part, selected = decoder.step(part, tokens[kept, :, None])
        torch.testing.assert_close(selected, expected[kept], atol=1e-4, rtol=0)
        tokens = expected[:, 0, 0].topk(2).indices
    assert stored == [tensor.data_ptr() for tensor in trees.tensors((part.past, part.audio.memory))]


def test_prompts_of_different_lengths_share_a_batch(whisper):
    encoded = whisper.encode([torch.from_numpy(clip.audio) for clip in tiny.clips()[:2]])
    plain = whisper.decoder(encoded, [Prompt("en")] * 2)
    short, long = plain.prompts[0], [1, 2, 3, *plain.prompts[0]]

    def first_step(*prompts):
        decoder = TransformerDecoder(plain.transformer, plain.audio, plain.lengths, prompts)
        cache, tokens = decoder.start(1)
        return decoder.step(cache, tokens[:, :, None])[1]

    mixed = first_step(short, long)
    torch.testing.assert_close(mixed[0], first_step(short, short)[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(mixed[1], first_step(long, long)[1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_half_precision_gives_finite_float32_scores(checkpoints, family, dtype):
    model = load_model(checkpoints[family], device="cpu", dtype=dtype)
    for strategy in Greedy(), Beam():
        for [best] in tiny.decode(model, strategy, {"length": LengthBonus(0.1)}, tiny.clips()[:2]):
            numbers = [best.score, *(token.log_prob for token in best.tokens)]
            assert all(map(math.isfinite, numbers))
            # Summed in half precision, this would be off in its third digit.
            assert best.parts["length"] == approx(0.1 * len(best.tokens), rel=1e-5)


@strategies
def test_times_run_forward_inside_the_clip_and_parts_add_up(model, strategy):
    scorers = {"length": LengthBonus(0.5), "space": toys.Fixed({1: 1.0})}
    for clip, nbest in zip(tiny.clips(), tiny.decode(model, strategy, scorers), strict=True):
        for hypothesis in nbest:
            assert " ".join(word.text for word in hypothesis.words) == hypothesis.text
            assert all(0 <= word.confidence <= 1 for word in hypothesis.words)
            for spans in hypothesis.tokens, hypothesis.words:
                assert all(0 <= span.start < span.end <= len(clip.audio) / 16_000 for span in spans)
                for earlier, later in itertools.pairwise(spans):
                    assert earlier.start <= later.start and earlier.end <= later.end
            gained = sum(sum(token.gains.values()) for token in hypothesis.tokens)
            assert list(hypothesis.parts) == ["acoustic", "length", "space"]
            assert hypothesis.score == approx(hypothesis.parts["acoustic"] + gained, abs=1e-4)


@strategies
@pytest.mark.parametrize("samples", [np.zeros(8000, "f"), tiny.noise(0.001)], ids=["zeros", "1 ms"])
def test_silence_and_very_short_clips_decode(model, strategy, samples):
    assert math.isfinite(Recognizer(model, strategy, guard=None).transcribe(samples).nbest[0].score)


@pytest.mark.parametrize("strategy", [Greedy, Beam, Sample])
@pytest.mark.parametrize(("limit", "length"), [(3, 3), (None, tiny.WHISPER_POSITIONS - 4)])
def test_whisper_flags_the_token_limit(whisper, strategy, limit, length):
    recognizer = Recognizer(
        whisper, strategy(max_tokens=limit), scorers={"on": LengthBonus(50)}, guard=None
    )
    result = recognizer.transcribe(tiny.noise(0.3))
    assert (len(result.nbest[0].tokens), result.flags) == (length, ("token_limit",))


def test_the_vocabulary_writes_what_the_tokenizer_read(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.checkpoint.name)
    text = "the quick brown fox isn't jumping over a lazy dog"
    tokens = tokenizer(text, add_special_tokens=False).input_ids
    assert model.vocabulary.decode([*tokens, *tokenizer.all_special_ids]) == text


def test_missing_weights_are_refused(copy_of):
    folder = copy_of("wav2vec2")
    edit_weights(folder, lambda weights: weights.pop("lm_head.weight"))
    with pytest.raises(InputError, match="no weights for lm_head.weight"):
        load_model(folder)


def test_weights_of_the_wrong_shape_are_named(copy_of):
    folder = copy_of("wav2vec2")
    edit_weights(folder, lambda weights: weights.update({"lm_head.bias": torch.zeros(3)}))
    with pytest.raises(InputError, match="lm_head.bias"):
        load_model(folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "use device=cpu"),
        ({"dtype": "int4"}, "dtype must be"),
        ({"pace": 2}, "model.pace is not an option"),
    ],
)
def test_a_bad_option_is_named(checkpoints, options, message):
    with pytest.raises(InputError, match=message):
        load_model(checkpoints["wav2vec2"], **options)


def test_a_folder_without_a_known_model_is_explained(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        load_model(tmp_path / "absent")
    with pytest.raises(InputError, match="cannot load the model"):
        load_model(tmp_path)
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="is a gpt2 model; there are adapters for"):
        load_model(tmp_path)


def test_loading_is_quiet_and_leaves_transformers_as_it_was(copy_of, capfd, monkeypatch):
    folder = copy_of("wav2vec2")
    edit_weights(folder, lambda weights: weights.update(unused=torch.zeros(1)))
    records, downloads_hidden = [], []
    handler = logging.Handler()
    handler.emit = records.append
    monkeypatch.setattr(logging.getLogger("transformers"), "handlers", [handler])
    load = Checkpoint.load

    def watched(*arguments):
        downloads_hidden.append(are_progress_bars_disabled())
        return load(*arguments)

    monkeypatch.setattr(Checkpoint, "load", watched)
    capfd.readouterr()
    load_model(folder)
    assert (capfd.readouterr().err, records) == ("", [])
    assert downloads_hidden == [are_progress_bars_disabled()]

    transformers.Wav2Vec2ForCTC.from_pretrained(folder)
    assert any("LOAD REPORT" in record.getMessage() for record in records)
    if transformers.logging.is_progress_bar_enabled():
        assert "Loading weights" in capfd.readouterr().err


@pytest.mark.parametrize("bias", [True, False])
def test_packed_weights_give_an_lstms_steps_and_follow_an_edit(bias):
    lstm = torch.nn.LSTM(200, 200, 2, bias).requires_grad_(False)
    embedding, tokens = torch.nn.Embedding(9, 200).requires_grad_(False), torch.randint(9, (3, 5))
    for edited in lstm.weight_hh_l1, lstm.weight_ih_l0, embedding.weight, lstm.weight_ih_l1:
        edited.mul_(2)
        state, outputs = (
            ((torch.zeros(5, lstm.hidden_size),) * 2,) * lstm.num_layers,
            lstm(embedding(tokens))[0],
        )
        for step, expected in zip(tokens, outputs, strict=True):
            with torch.inference_mode():
                hidden, state = lstm_step(embedding, lstm, step, state)
            torch.testing.assert_close(hidden, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize("avx512", [False, True])
def test_a_layer_that_uses_onednn_gives_the_same_and_can_still_be_trained(
    dtype, count, avx512, monkeypatch
):
    monkeypatch.setattr("asrdecode.models.layers.linear._HAS_AVX512", avx512)
    layer, rows = torch.nn.Linear(400, 300, dtype=dtype), torch.randn(4, count, 400, dtype=dtype)
    rows = rows.transpose(0, 1)
    expected = layer(rows)
    use_onednn(layer)
    with torch.inference_mode():
        torch.testing.assert_close(layer(rows), expected, atol=2e-2, rtol=0)
    layer(rows).sum().backward()
    assert layer.weight.grad.any()
