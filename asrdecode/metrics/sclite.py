"""Rows that are scored as sclite scores them, which are those that came from its formats."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from asrdecode.metrics.alignment import Pair, parts
from asrdecode.metrics.networks import Network, align_networks
from asrdecode.text.alternatives import Token, parse, plain_transcript
from asrdecode.text.normalizers import Normalizer
from asrdecode.text.scripts import units


class Alignment(NamedTuple):
    pairs: list[Pair]
    tokens: list[Token]  # that were chosen of a marked hypothesis


def sclite_alignment(row: Mapping[str, Any], normalize: Normalizer) -> Alignment:
    """Align a row's texts.

    Its `sclite` may hold the reference in sclite's syntax as `text`, and whether `fragments` match
    whole words. Its `marked_pred_text` is the hypothesis in that syntax.
    """
    rules = row.get("sclite", {})
    marked_texts = rules.get("text"), row.get("marked_pred_text")
    texts, fragments = (row["text"] or "", row["pred_text"]), bool(rules.get("fragments"))
    if not any(marked_texts) and not fragments:
        return Alignment(_plain_pairs(*(units(normalize(text)) for text in texts)), [])
    networks = (
        Network(parse(marked) if marked else plain_transcript(text), normalize, fragments)
        for marked, text in zip(marked_texts, texts, strict=True)
    )
    return Alignment(*align_networks(*networks))


def _plain_pairs(reference: list[str], hypothesis: list[str]) -> list[Pair]:
    """Align normalised words, in parts if they are many."""
    if reference == hypothesis:
        return [Pair(word, word, True) for word in reference]
    pairs = []
    for sides in parts(reference, hypothesis):
        networks = (Network(plain_transcript(" ".join(words)), str, False) for words in sides)
        pairs += align_networks(*networks)[0]
    return pairs
