"""Other programs' ways from files to text, and the conversion of our checkpoints for them.

No peer imports PyTorch to decode unless it is built on it, so each one's memory is its own.
"""

import json
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

RATE, BATCH, BEAM, LONG_SECONDS = 16_000, 8, 5, 30

Transcriber = Callable[[Sequence[str]], list[str]]  # gives a text for each file


def _read(files: Sequence[str]) -> list[np.ndarray]:
    return [soundfile.read(file, dtype="float32")[0] for file in files]


def onnx_asr(folder: Path, threads: int, quantization: str | None) -> Transcriber:
    """Parakeet's greedy search. Padding costs it more than a batch saves, so clips go alone."""
    import onnx_asr
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    settings = {"sess_options": options, "providers": ["CPUExecutionProvider"]}
    model = onnx_asr.load_model("nemo-conformer-tdt", folder, quantization=quantization, **settings)
    detector = Path(find_spec("silero_vad").origin).with_name("data")
    cutting = model.with_vad(onnx_asr.load_vad("silero", detector, **settings), batch_size=1)

    def transcribe(wave: np.ndarray) -> str:
        if len(wave) <= LONG_SECONDS * RATE:
            return model.recognize(wave)
        return " ".join(segment.text for segment in cutting.recognize(wave))

    return lambda files: list(map(transcribe, _read(files)))


def faster_whisper(folder: Path, threads: int, precision: str) -> Transcriber:
    """Whisper's beam search in batches, without timestamps or a fallback."""
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(str(folder), "cpu", compute_type=precision, cpu_threads=threads)
    pipeline = BatchedInferencePipeline(model)

    def transcribe(files: Sequence[str]) -> list[str]:
        waves = _read(files)
        ends = [samples / RATE for samples in accumulate(map(len, waves), initial=0)]
        clips = [{"start": start, "end": end} for start, end in pairwise(ends)]
        is_long = max(map(len, waves)) > LONG_SECONDS * RATE
        segments, _ = pipeline.transcribe(
            np.concatenate(waves),
            "en",
            beam_size=BEAM,
            batch_size=BATCH,
            clip_timestamps=None if is_long else clips,
        )
        texts = [segment.text for segment in segments]
        return ["".join(texts)] if is_long else texts

    return transcribe


def transformers_ctc(checkpoint: str, threads: int) -> Transcriber:
    """Greedy decoding by the pipeline, with a long recording in overlapping chunks."""
    import torch
    import transformers

    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    pipeline = transformers.pipeline("automatic-speech-recognition", checkpoint, device="cpu")
    chunks = {"chunk_length_s": 20, "stride_length_s": 2}
    return lambda files: [
        pipeline(wave, **chunks if len(wave) > LONG_SECONDS * RATE else {})["text"]
        for wave in _read(files)
    ]


def convert_whisper(checkpoint: str, folder: Path) -> None:
    import ctranslate2

    converter = ctranslate2.converters.TransformersConverter(
        checkpoint, copy_files=["tokenizer.json"]
    )
    converter.convert(str(folder), force=True)


def convert_parakeet(checkpoint: str, folder: Path) -> None:
    """Export the graphs that onnx-asr reads, with the names that NeMo's export gives."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from transformers import AutoTokenizer, ParakeetForTDT

    network = ParakeetForTDT.from_pretrained(checkpoint, attn_implementation="eager").eval()
    config, lstm = network.config, network.decoder.lstm

    def encode(features: Any, lengths: Any) -> tuple[Any, ...]:
        is_audio = torch.arange(features.shape[2]) < lengths[:, None]
        output = network.encoder(features.transpose(1, 2), is_audio)
        frames = network.encoder_projector(output.last_hidden_state)
        return frames.transpose(1, 2), output.attention_mask.sum(1)

    def step(frame: Any, token: Any, length: Any, hidden: Any, cell: Any) -> tuple[Any, ...]:
        output, state = lstm(network.decoder.embedding(token), (hidden, cell))
        joined = frame.transpose(1, 2) + network.decoder.decoder_projector(
            output[:, : length.long()[0]]
        )
        return network.joint.head(network.joint.activation(joined)), *state

    def export(name: str, function: Any, inputs: dict[str, Any], outputs: str, axes: Any) -> None:
        graph, path = torch.nn.Module(), folder / f"{name}-model.onnx"
        graph.network, graph.forward = network, function
        names = {"input_names": list(inputs), "output_names": outputs.split()}
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                graph, (*inputs.values(),), str(path), dynamo=False, dynamic_axes=axes, **names
            )
        rounded = path.with_suffix(".int8.onnx")
        kinds = ["MatMul", "LSTM"]  # its 8-bit convolutions are slower than its float ones
        quantize_dynamic(path, rounded, kinds, per_channel=True, weight_type=QuantType.QInt8)

    folder.mkdir(parents=True, exist_ok=True)
    bins, state = (
        config.encoder_config.num_mel_bins,
        torch.zeros(lstm.num_layers, 1, lstm.hidden_size),
    )
    one = torch.ones(1, dtype=torch.int32)
    inputs = {"encoder_outputs": state[:1].mT, "targets": one[None], "target_length": one}
    inputs |= {"input_states_1": state, "input_states_2": state.clone()}
    export("decoder_joint", step, inputs, "outputs output_states_1 output_states_2", None)
    inputs = {"audio_signal": torch.zeros(1, bins, 200), "length": torch.tensor([200])}
    axes = {"audio_signal": {0: "batch", 2: "time"}, "length": {0: "batch"}}
    export("encoder", encode, inputs, "outputs encoded_lengths", axes)
    pieces = AutoTokenizer.from_pretrained(checkpoint).convert_ids_to_tokens(
        range(config.vocab_size)
    )
    pieces[config.blank_token_id] = "<blk>"
    lines = (f"{piece} {index}\n" for index, piece in enumerate(pieces))
    (folder / "vocab.txt").write_text("".join(lines), encoding="utf-8")
    (folder / "config.json").write_text(json.dumps({"features_size": bins}))
