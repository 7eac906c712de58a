"""Small causal LMs with random weights."""

import pytest
import torch
import transformers

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def save_lm(folder, tokenizer, architecture="gpt2", **settings):
    settings = {**SMALL, "vocab_size": len(tokenizer), "initializer_range": 0.4, **settings}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(architecture, **settings)
        network = transformers.AutoModelForCausalLM.from_config(config).eval()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, network, tokenizer


@pytest.fixture(scope="module")
def lms(checkpoints, tmp_path_factory):
    """A GPT-2 with the small Whisper's tokens, and a Llama with the small Parakeets'."""

    def save(family, architecture, **settings):
        file = str(checkpoints[family] / "tokenizer.json")
        end = "<|endoftext|>" if family == "whisper" else "<pad>"
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=file, eos_token=end)
        return save_lm(tmp_path_factory.mktemp("lm"), tokenizer, architecture, **settings)

    llama = save("parakeet_tdt", "llama", intermediate_size=16, num_key_value_heads=1)
    return {"whisper": save("whisper", "gpt2"), "parakeet_tdt": llama, "parakeet_ctc": llama}
