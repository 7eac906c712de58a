"""A neural LM as the user states it: chooses between shallow fusion and rescoring."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_choice, check_integer, log
from asrdecode.models.causal_network import TransformersLM, load_causal_lm
from asrdecode.scorers.base import Rescorer, Scorer, Setup
from asrdecode.scorers.internal_lm import LessInternalLM, internal_scores
from asrdecode.scorers.lm_weights import LanguageModel, Weights
from asrdecode.scorers.neural import NeuralFusion, NeuralRescorer
from asrdecode.scorers.ngram.spelling import only_case


class NeuralLM(LanguageModel):
    """A causal language model from transformers, for shallow fusion or for n-best rescoring.

    Args:
        path: A Hugging Face id or a folder.
        weight: The weight of the LM, as for `NgramLM`.
        insertion_bonus: The bonus against dropped words, as for `NgramLM`.
        ilm_weight: The share of a transducer's internal LM to subtract, as for `NgramLM`.
        mode: With fuse it joins the search, for which it must have the model's tokens. With rescore
            it reorders the hypotheses that the search ends with. With auto it fuses if it can.
        context: How many of the last tokens it sees in the search.

    Example:
        >>> lm = asrdecode.NeuralLM("distilbert/distilgpt2", weight=0.2, mode="rescore")
        >>> result = asrdecode.Recognizer(model, scorers={"lm": lm}).transcribe("call.wav")
    """

    def __init__(
        self,
        path: str | Path,
        weight: float | None = None,
        *,
        insertion_bonus: float | None = None,
        ilm_weight: float | None = None,
        mode: str = "auto",
        context: int = 64,
    ) -> None:
        super().__init__(Weights(weight, insertion_bonus, None, ilm_weight))
        check_choice("lm.mode", mode, ("auto", "fuse", "rescore"))
        check_integer("lm.context", context, 1, 4096)
        if not isinstance(path, str | Path) or not str(path):
            raise InputError(f"lm.path must be a hub id or a folder, not {path!r}")
        self.path, self.mode, self.context = os.path.expanduser(path), mode, context
        self._network = load_causal_lm(self.path)

    def prepare(self, setup: Setup) -> Scorer[Any] | Rescorer:  # type: ignore[override]
        """Give a scorer that fuses the LM for this model, or a rescorer, as `mode` allows."""
        network, tokens = self._network, None
        if self.mode != "rescore":
            tokens = network.shared_tokens(setup.vocabulary)
            obstacle = "lacks this model's tokens" if tokens is None else network.cache_obstacle()
            if obstacle and self.mode == "fuse":
                raise InputError(f"{self.path} {obstacle}; use lm.mode=rescore")
            tokens = None if obstacle else tokens
        network = network.to(setup.device)
        if tokens is None:
            return self._rescorer(network, setup)
        weights = self.weights_for(setup, "neural_lm")
        log.info("%s has the model's tokens and joins the search; %s", self.path, weights)
        scorer = NeuralFusion(network, tokens.to(setup.device), weights, self.context)
        return LessInternalLM(scorer, setup.model) if weights.ilm_weight else scorer

    def _rescorer(self, network: TransformersLM, setup: Setup) -> Rescorer:
        weights, model = self.weights_for(setup, "rescoring_lm"), setup.model
        log.info("%s rescores the n-best list; %s", self.path, weights)
        if setup.greedy and weights.weight:
            log.warning(
                "%s can only reorder finished hypotheses, and greedy search has one; "
                "use search=beam",
                self.path,
            )

        def internal_lm(texts: Sequence[str]) -> list[float]:
            return internal_scores(model, [model.tokenize(text) for text in texts])

        # An LM of ordinary text reads lower case far better than capitals.
        recase = str.lower if only_case(setup.vocabulary.pieces) else str
        return NeuralRescorer(network, weights, recase, internal_lm)
