"""Qwen3-ASR and Granite Speech, on small checkpoints of the real classes, against `generate`."""

import shutil
from dataclasses import replace

import pytest
import tiny
import tiny_llm
import torch
import transformers

import asrdecode
from asrdecode import Beam, Greedy, InputError, Prompt, Recognizer, Sample, load_model
from asrdecode.models.speech_llm.model import LlmDecoder

pytest.importorskip("torchaudio", reason="needs the granite extra")
MOST = 20


@pytest.fixture(scope="module", params=tiny.LLMS)
def folder(request, tmp_path_factory):
    return tiny.save_checkpoint(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def llm(folder):
    return load_model(folder, device="cpu")


def theirs(folder):
    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder).eval()


def assert_greedy_is_generate(folder, llm, **told):
    ours = [
        tiny.ids(best)
        for [best] in tiny.decode(llm, Greedy(max_tokens=MOST), **{"language": "auto", **told})
    ]
    inputs = [tiny_llm.request(folder, clip.audio, **told) for clip in tiny.clips()]
    assert ours == [tiny_llm.generated(theirs(folder), prompt, MOST) for prompt in inputs]
    assert len(set(map(tuple, ours))) > 1, "the checkpoint ignores its audio"
    return ours


@pytest.mark.parametrize("told", [{}, {"language": "de"}, {"context": "ask ann"}], ids=str)
def test_greedy_gives_the_tokens_of_generate(folder, llm, told):
    assert_greedy_is_generate(folder, llm, **told)


@pytest.mark.parametrize("strategy", [Beam(nbest=4), Sample(nbest=3)], ids=["beam", "sample"])
def test_scores_equal_teacher_forcing_in_transformers(folder, llm, strategy):
    network, lists = (
        theirs(folder),
        tiny.decode(llm, replace(strategy, max_tokens=MOST), language="auto"),
    )
    for clip, nbest in zip(tiny.clips(), lists, strict=True):
        for hypothesis in filter(tiny.ids, nbest):
            inputs, written = (
                tiny_llm.request(folder, clip.audio),
                torch.tensor([tiny.ids(hypothesis)]),
            )
            inputs["input_ids"] = torch.cat([inputs["input_ids"], written], 1)
            inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
            with torch.no_grad():
                logits = network(**inputs).logits[0, -written.shape[1] - 1 : -1]
            ends = logits[:, llm.ends].amax(1)  # of which only the likeliest counts
            logits[:, llm.ends] = -torch.inf
            total = torch.logaddexp(logits.logsumexp(1), ends)
            expected = logits.gather(1, written.T)[:, 0] - total
            assert [token.log_prob for token in hypothesis.tokens] == pytest.approx(
                expected.tolist(), abs=1e-3
            )


def test_a_clip_decodes_the_same_alone_in_a_batch_and_as_on_a_gpu(llm, go_dense):
    beam = Beam(nbest=2)
    together = tiny.decode(llm, beam)
    tiny.assert_same(tiny.decode(llm, beam, batch_size=1), together)
    go_dense()
    tiny.assert_same(tiny.decode(llm, beam, cuda_graphs=True), together)


def test_several_tokens_in_a_step_and_a_rewind_give_what_single_steps_give(llm):
    [batch] = Recognizer(llm).encode(tiny.clips())
    tokens = torch.arange(1, 5).repeat(3, 1, 1)
    with torch.inference_mode():
        decoder = llm.decoder(batch.encoded, [Prompt()] * 3)
        cache, at_once = decoder.step(decoder.start(1)[0], tokens)
        cache = decoder.rewind(cache, torch.full((3,), 2))
        again = decoder.step(cache, tokens[:, :, 2:3])[1]
    torch.testing.assert_close(again[:, :, 0], at_once[:, :, 2], atol=1e-4, rtol=0)


def test_a_result_says_that_it_has_no_word_times(llm):
    graph = asrdecode.HotwordGraph(["tall"], weight=50, shortlist=False)
    result = Recognizer(llm, scorers={"hotwords": graph}, guard=None).transcribe(tiny.noise(3))
    assert "tall" in result.text and "untimed" in result.flags and not result.gaps
    assert {word.start for word in result.words} == {0} and result.words[0].end == pytest.approx(
        3, abs=0.1
    )
    with pytest.raises(InputError, match="subtitles need word times"):
        asrdecode.subtitles(result)


def test_a_context_cannot_hold_the_audios_token(llm):
    token = llm.tokenizer.convert_ids_to_tokens(llm.audio_token)
    assert llm.prompt_tokens(f"a {token}").count(llm.audio_token) == 1


def test_qwens_heading_gives_the_language_and_is_no_part_of_the_text(tmp_path, monkeypatch):
    model = load_model(tiny.save_checkpoint("qwen3_asr", tmp_path), device="cpu")
    told = Recognizer(model, language="de", guard=None).transcribe(tiny.noise(1))
    heading = iter(model.tokenizer.encode("language German<asr_text>", add_special_tokens=False))
    step = LlmDecoder.step

    def writes_the_heading(self, cache, tokens):
        cache, log_probs = step(self, cache, tokens)
        if (token := next(heading, None)) is not None:
            log_probs[..., token] = 1
        return cache, log_probs

    monkeypatch.setattr(LlmDecoder, "step", writes_the_heading)
    monkeypatch.setattr("asrdecode.models.speech_llm.qwen3._LONGEST_HEADING", 20)
    detected = Recognizer(model, guard=None).transcribe(tiny.noise(1))
    assert (detected.language, detected.text) == ("de", told.text)


def test_granites_lora_adapter_is_applied_and_is_missed_if_absent(tmp_path):
    peft = pytest.importorskip("peft")
    plain = tiny.save_checkpoint("granite_speech", tmp_path / "plain")
    before = assert_greedy_is_generate(plain, load_model(plain, device="cpu"))
    folder, network = shutil.copytree(plain, tmp_path / "lora"), theirs(plain)
    network.config.has_lora_adapter = True
    network.config.save_pretrained(folder)
    with pytest.raises(InputError, match="no adapter files"):
        load_model(folder, device="cpu")
    torch.manual_seed(0)
    network.add_adapter(
        peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    )
    transformers.PreTrainedModel.save_pretrained(network, folder)
    assert assert_greedy_is_generate(folder, load_model(folder, device="cpu")) != before


def test_each_generation_of_granite_gets_ibms_prompt(tmp_path):
    def prompt(context, **options):
        return load_model(tmp_path, device="cpu", **options).prompt_text(context)

    tiny.save_checkpoint("granite_speech", tmp_path)
    assert f"system {tiny_llm.GRANITE_SYSTEM}<|end_of_text|>" in prompt("")
    (tmp_path / "chat_template.jinja").write_text(
        "{{ messages | map(attribute='content') | join }}"
    )
    assert prompt("ann, bob") == "<|audio|>transcribe the speech to text. Keywords: ann, bob"
    assert prompt("Keywords: ann", instruction="write it.") == "<|audio|>write it. Keywords: ann"

    sizes = transformers.AutoConfig.from_pretrained(tmp_path).to_dict()
    del sizes["model_type"], sizes["encoder_config"]["model_type"]
    config = transformers.GraniteSpeechPlusConfig(**sizes)
    transformers.GraniteSpeechPlusForConditionalGeneration(config).save_pretrained(tmp_path)
    assert prompt("ann") == (
        tiny_llm.GRANITE_SYSTEM.replace("April 9, 2025", "December 19, 2024")
        + "<|audio|> can you transcribe the speech into a written format? Keywords: ann"
    )
