"""The share of each bare search's time that is the model's own matrix products."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import common

import asrdecode
from asrdecode.models.layers import linear, slot_cache, transducer

PRODUCTS = [
    ("linear", linear, "linear"),
    ("linear", transducer, "linear"),
    ("attention", slot_cache, "scaled_dot_product_attention"),
]


def shares(work: Callable[[], Any]) -> list[str]:
    """The shares of the time of `work` that go to linear layers, to attention and to all else."""
    spent = Counter[str]()

    def clocked(kind: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result, seconds = common.timed(partial(function, *args, **kwargs))
        spent[kind] += seconds
        return result

    work()  # weights are packed on their first use
    with ExitStack() as stack:
        for kind, module, name in PRODUCTS:
            timed = partial(clocked, kind, getattr(module, name))
            stack.enter_context(patch.object(module, name, timed))
        _, total = common.timed(work)
    return [
        f"{x / total:.0%}" for x in (spent["linear"], spent["attention"], total - spent.total())
    ]


def main() -> None:
    data = common.arguments(__doc__).data
    hotwords = {"hotwords": asrdecode.HotwordGraph(common.long_list(data), per_utterance=False)}
    common.print_head("Search", "Linear layers", "Attention", "All else")
    for name, every, batch, beam in ("parakeet", 1, 32, 4), ("whisper", 5, 8, 5):
        test_set = common.encode(name, data, "librispeech", every)
        batches = test_set.in_batches(batch)
        for label, search, scorers in (
            ("greedy", asrdecode.Greedy(), {}),
            (f"beam {beam}", asrdecode.Beam(beam_size=beam), {}),
            (f"beam {beam}, 20,000 hotwords", asrdecode.Beam(beam_size=beam), hotwords),
        ):
            recognizer = asrdecode.Recognizer(test_set.model, search, scorers=scorers, guard=None)
            common.print_row(
                f"{name}, {label}", *shares(partial(common.decode, recognizer, batches))
            )


if __name__ == "__main__":
    main()
