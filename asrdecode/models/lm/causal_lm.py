"""A neural LM as the user states it: chooses between shallow fusion and rescoring."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_choice, check_integer, log
from asrdecode.models.lm.causal_network import load_causal_lm
from asrdecode.scorers.base import Rescorer, Scorer, Setup
from asrdecode.scorers.delayed import FIELD, DelayedFusion
from asrdecode.scorers.internal_lm import LessInternalLM, internal_scores
from asrdecode.scorers.lm_weights import LanguageModel, NeedsBeam, Weights
from asrdecode.scorers.neural import NeuralFusion, NeuralRescorer
from asrdecode.text.plain_words import only_case


class NeuralLM(LanguageModel):
    """A causal language model from transformers, for shallow fusion or for n-best rescoring.

    Args:
        path: A Hugging Face id or a folder.
        weight: The weight of the LM, as for `NgramLM`.
        insertion_bonus: The bonus against dropped words, as for `NgramLM`.
        ilm_weight: The share of a transducer's internal LM to subtract, as for `NgramLM`.
        mode: With fuse it joins the search, for which it must have the model's tokens. With delayed
            it joins with any tokenizer, and scores whole words after pruning (Hori et al., 2025).
            With rescore it reorders the hypotheses that the search ends with. With auto it fuses if
            it can, and rescores if not; but with a prompt it is delayed.
        context: How many of the last tokens it sees with fuse.
        prompt: Text that it reads before each transcript, such as the talk's title. In delayed
            fusion, `{key}` stands for that key of the clip's row, such as the text so far.

    Examples:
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
        prompt: str = "",
    ) -> None:
        super().__init__(Weights(weight, insertion_bonus, None, ilm_weight))
        check_choice("lm.mode", mode, ("auto", "fuse", "delayed", "rescore"))
        check_integer("lm.context", context, 1, 4096)
        if not isinstance(path, str | Path) or not str(path):
            raise InputError(f"lm.path must be a hub id or a folder, not {path!r}")
        self.path, self.mode, self.context = os.path.expanduser(path), mode, context
        if not isinstance(prompt, str):
            raise InputError(f"lm.prompt must be text, not {prompt!r}")
        if mode == "fuse" and prompt or mode == "rescore" and FIELD.search(prompt):
            raise InputError(f"with lm.mode={mode}, the LM takes no such prompt; use delayed")
        self.prompt = prompt.strip()
        self._network = load_causal_lm(self.path)

    def prepare(self, setup: Setup) -> Scorer[Any] | Rescorer:  # type: ignore[override]
        """Give a scorer that fuses the LM for this model, or a rescorer, as `mode` allows."""
        if self.mode == "rescore":
            return self._rescorer(setup)
        if self.mode == "delayed" or self.mode == "auto" and self.prompt:
            return self._delayed(setup)
        tokens = self._network.shared_tokens(setup.vocabulary)
        obstacle = "lacks this model's tokens" if tokens is None else self._network.cache_obstacle()
        if tokens is None or obstacle:
            if self.mode == "fuse":
                raise InputError(f"{self.path} {obstacle}; use lm.mode=rescore")
            return self._rescorer(setup)
        network, weights = self._network.to(setup.device), self.weights_for(setup, "neural_lm")
        log.info("%s has the model's tokens and joins the search; %s", self.path, weights)
        scorer = NeuralFusion(network, tokens.to(setup.device), weights, self.context)
        return LessInternalLM(scorer, setup.model) if weights.ilm_weight else scorer

    def _delayed(self, setup: Setup) -> Scorer[Any]:
        if obstacle := self._network.cache_obstacle():
            raise InputError(f"{self.path} {obstacle}; use lm.mode=rescore")
        if self.ilm_weight:
            raise InputError("delayed fusion subtracts no internal LM; use lm.ilm_weight=null")
        weights, pieces = self.weights_for(setup, "rescoring_lm"), setup.vocabulary.pieces
        self._require_choice(setup, weights)
        log.info("%s joins the search by delayed fusion; %s", self.path, weights)
        network = self._network.to(setup.device)
        return DelayedFusion(network, weights, _recase(setup), self.prompt, pieces)

    def _rescorer(self, setup: Setup) -> Rescorer:
        weights, model = self.weights_for(setup, "rescoring_lm"), setup.model
        self._require_choice(setup, weights)
        log.info("%s rescores the n-best list; %s", self.path, weights)

        def internal_lm(texts: Sequence[str]) -> list[float]:
            return internal_scores(model, [model.tokenize(text) for text in texts])

        network = self._network.to(setup.device)
        return NeuralRescorer(network, weights, _recase(setup), internal_lm, self.prompt)

    def _require_choice(self, setup: Setup, weights: Weights[float]) -> None:
        if weights.weight and setup.search and setup.search.width == 1:
            raise NeedsBeam(
                f"{self.path} can only choose among hypotheses, and this search holds one; "
                "use search=beam"
            )


def _recase(setup: Setup) -> Callable[[str], str]:
    """Lower a one-case model's text, since an LM reads lower case far better than capitals."""
    return str.lower if only_case(setup.vocabulary.pieces) else str
