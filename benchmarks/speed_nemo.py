"""Parakeet TDT's search alone, against NeMo's batched decoders on the same weights and frames.

Both get frames that are already projected for the joint, in the same batches of the default size.
We have the default guard.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import common
import torch

import asrdecode
from asrdecode.models.nemo.checkpoint import quiet_nemo

BEAM, MAX_SYMBOLS = 4, 10
ALPHA = 0.5  # the boosting tree's weight, which is not tuned: only its time is compared


def nemo_modules(model: Any) -> dict[str, Any]:
    """NeMo's predictor and joint with the model's weights."""
    from nemo.collections.asr.modules import RNNTDecoder, RNNTJoint

    network, size = model.network, model.checkpoint.config.decoder_hidden_size
    layers = network.decoder.lstm.num_layers
    predictor = RNNTDecoder({"pred_hidden": size, "pred_rnn_layers": layers}, model.blank)
    predictor.prediction.embed.load_state_dict(network.decoder.embedding.state_dict())
    predictor.prediction.dec_rnn.lstm.load_state_dict(network.decoder.lstm.state_dict())
    sizes = dict.fromkeys(("encoder_hidden", "pred_hidden", "joint_hidden"), size)
    joint = RNNTJoint({**sizes, "activation": "relu"}, model.blank, len(model.durations))
    joint.enc = torch.nn.Identity()
    joint.pred.load_state_dict(network.decoder.decoder_projector.state_dict())
    joint.joint_net[-1].load_state_dict(network.joint.head.state_dict())
    return {
        "decoder_model": predictor.eval(),
        "joint_model": joint.eval(),
        "blank_index": model.blank,
        "durations": list(model.durations),
        "max_symbols_per_step": MAX_SYMBOLS,
    }


def nemo_greedy(model: Any) -> Any:
    from nemo.collections.asr.parts.submodules.rnnt_greedy_decoding import GreedyBatchedTDTInfer

    return GreedyBatchedTDTInfer(**nemo_modules(model), use_cuda_graph_decoder=False)


def nemo_beam(model: Any, phrases: Sequence[str] = (), alpha: float = ALPHA) -> Any:
    """With the defaults of NeMo's decoding config."""
    from nemo.collections.asr.parts import context_biasing
    from nemo.collections.asr.parts.submodules.tdt_beam_decoding import BeamBatchedTDTInfer

    settings: dict[str, Any] = {"blank_lm_score_mode": "lm_weighted_full", "pruning_mode": "late"}
    if phrases:
        # The tree matches tokens, and the model writes most names with a capital.
        forms = [form for phrase in phrases for form in (phrase, phrase.capitalize())]
        config = context_biasing.BoostingTreeModelConfig(key_phrases_list=forms, use_triton=False)
        tokenizer = SimpleNamespace(text_to_ids=model.tokenize, vocab_size=model.blank)
        tree = context_biasing.GPUBoostingTreeModel.from_config(config, tokenizer)
        settings |= {"fusion_models": [tree], "fusion_models_alpha": [alpha]}
    modules = nemo_modules(model)
    return BeamBatchedTDTInfer(**modules, beam_size=BEAM, allow_cuda_graphs=False, **settings)


def run_nemo(model: Any, decoder: Any, batches: Sequence[common.EncodedBatch]) -> list[str]:
    texts = {}
    for batch in batches:
        frames, lengths = batch.encoded
        [hypotheses] = decoder(encoder_output=frames.transpose(1, 2), encoded_lengths=lengths)
        for clip, hypothesis in zip(batch.clips, hypotheses, strict=True):
            texts[clip.index] = model.vocabulary.decode(hypothesis.y_sequence.tolist())
    return [texts[index] for index in sorted(texts)]


def main() -> None:
    data = common.arguments(__doc__).data
    test_set, phrases = common.encode("parakeet", data, "librispeech"), common.long_list(data)
    model, batches = test_set.model, test_set.batches

    def ours(search: Any, **scorers: Any) -> Callable[[], list[str]]:
        recognizer = asrdecode.Recognizer(model, search, scorers=scorers)
        recognizer.decode(batches[-1])  # which loads the compiled search
        return partial(common.decode, recognizer, batches)

    with quiet_nemo():
        peers = nemo_greedy(model), nemo_beam(model), nemo_beam(model, phrases)
    greedy, beam, boosted = (partial(run_nemo, model, peer, batches) for peer in peers)
    graph = asrdecode.HotwordGraph(phrases, per_utterance=False)
    search = asrdecode.Beam(beam_size=BEAM)
    race = partial(common.race, test_set, turns=7)
    race({"greedy": ours(asrdecode.Greedy()), "NeMo label looping": greedy})
    race({"beam 4": ours(search), "NeMo malsd_batch": beam})
    race({"hotwords": ours(search, hotwords=graph), "NeMo boosting tree": boosted})


if __name__ == "__main__":
    main()
