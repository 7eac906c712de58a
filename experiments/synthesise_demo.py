"""Remake the demo clips: `pip install piper-tts`, then `python -m experiments.synthesise_demo`."""

import json
import re
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16_000

# The rare words are in brackets.
SENTENCES = [
    "The train leaves early, so please pack your bags tonight.",
    "[Melchizedek] brought out bread and wine for the travellers.",
    "The new temple was begun by [Zerubbabel] in the second year.",
    "They sent the letter home with [Epaphroditus].",
    "We sailed from [Tromso] to [Spitsbergen] in light winds.",
    "The doctor changed her tablets from [warfarin] to [apixaban].",
    "Our annual report will be ready by the end of next week.",
    "The river [Brahmaputra] floods the plain every summer.",
    "She read [Scheherazade] to the children until they slept.",
    "Nobody could say why the lights had gone out.",
    "The old map shows [Tenochtitlan] in the middle of a lake.",
    "He keeps an [axolotl] in a glass tank beside the window.",
]


def main() -> None:
    from piper import PiperVoice, SynthesisConfig

    files = [hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")]
    voice, folder = PiperVoice.load(*files), Path(__file__).parents[1] / "asrdecode/demo"
    noiseless = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    silence = np.zeros(RATE // 4)
    rows = []
    for number, sentence in enumerate(SENTENCES, start=1):
        text = re.sub(r"[][]", "", sentence)
        samples = np.concatenate(
            [chunk.audio_float_array for chunk in voice.synthesize(text, noiseless)]
        )
        samples = 0.8 * soxr.resample(samples, voice.config.sample_rate, RATE)
        samples = np.concatenate([silence, samples, silence])
        name = f"synthetic-{number:02}"
        soundfile.write(folder / f"{name}.flac", samples, RATE)
        rows.append(
            {
                "id": name,
                "audio_filepath": f"{name}.flac",
                "duration": round(len(samples) / RATE, 3),
                "text": text,
                "lang": "en",
                "speaker": "synthetic-ljspeech",
                "rare_words": re.findall(r"\[(.+?)\]", sentence),
                "hotwords": re.findall(r"\[(.+?)\]", " ".join(SENTENCES)),
            }
        )
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
