"""Operator calls and host reads in one step, which are what an eager step costs on a GPU.

They are counted on a CPU, with random weights. Views are left out, since they launch nothing.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import common
import random_models
import torch

import asrdecode
from asrdecode.core.devices import as_on_a_gpu
from asrdecode.runtime.graphs import record_step


@torch.inference_mode()
def count(recognizer: Any) -> tuple[int, int]:
    """The calls and the host reads of the first step."""
    [batch] = recognizer.encode(random_models.clips(4, 1.0))
    pipeline = recognizer.pipeline
    search = pipeline.searcher.build(batch.encoded, [*map(pipeline.request, batch.clips)])
    step = record_step(search, search.start())
    return sum(not call.operator.is_view for call in step.program.calls), len(step.host_reads)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    models = {
        name: build("cpu", torch.float32, encoder_layers=1)
        for name, build in (
            ("Parakeet", random_models.parakeet),
            ("Whisper", random_models.whisper),
        )
    }
    words = random_models.words(100)
    with tempfile.TemporaryDirectory() as folder:
        (text := Path(folder, "text.txt")).write_text(" ".join(words))
        asrdecode.build_lm(text, text.with_suffix(".arpa"), order=3)
        lm = asrdecode.NgramLM(text.with_suffix(".arpa"), ilm_weight=0)
    additions = {
        "Plain": {"guard": None},
        "Hotwords": {"scorers": {"hotwords": asrdecode.HotwordGraph(words)}, "guard": None},
        "Word 3-gram": {"scorers": {"lm": lm}, "guard": None},
        "Default guard": {},
    }
    common.print_head("Search", *additions, "Host reads", "Host reads on a CPU")
    for name, model in models.items():
        for search in asrdecode.Greedy(), asrdecode.Beam():
            each = [asrdecode.Recognizer(model, search, **x) for x in additions.values()]
            with as_on_a_gpu():
                calls, reads = zip(*map(count, each), strict=True)
            label = f"{name} {type(search).__name__.lower()}"
            common.print_row(label, *calls, max(reads), count(each[0])[1])


if __name__ == "__main__":
    main()
