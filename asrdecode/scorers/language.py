"""Holding a search to given languages, for a multilingual model that cannot be told one."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from asrdecode.core.scores import NEG_INF
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.base import Batch, Scorer
from asrdecode.text.frequencies import common_words
from asrdecode.text.languages import letters_of

_FOREIGN_COST = 3.0  # nats, for a token that is in none of the language's words
_FOREIGN_SHARE = 1 / 3  # of a text's letters, past which it is in another language
# A vocabulary is multilingual if it is larger than any one alphabet or set of phones, has the
# language's letters, and has a good share of tokens that the language does not use.
MULTILINGUAL_SIZE, _ALPHABET, _MULTILINGUAL_SHARE = 500, 20, 0.1


class TokenBias(Scorer[Tensor]):
    """Gives each token a fixed gain. `bias` has one for each, and `-inf` masks a token."""

    def __init__(self, bias: Tensor) -> None:
        super().__init__(1.0)
        self.bias = bias

    def start(self, batch: Batch) -> Tensor:
        return torch.zeros(len(batch), device=batch.device)

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return self.bias


class LanguageLock:
    """Tells which of a vocabulary's tokens belong to some languages, by their letters and words.

    A token in another script is barred. One that is in none of the languages' common words only
    has a cost, so that names stay possible. So has one in Latin letters, in which any language may
    quote a brand, and one made of the `listed` letters, which are those of the hotwords.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        languages: Sequence[str],
        listed: frozenset[str],
        device: torch.device,
    ) -> None:
        self.pieces, self.listed, self.device = vocabulary.pieces, listed, device
        self.scripts = [letters_of(language) for language in languages]
        self.latin = letters_of("en")
        # Each language's words as one text, in which a token is looked for with its space.
        self.words = [
            "".join(f" {word}" for word in common_words(language) if script.search(word))
            for language, script in zip(languages, self.scripts, strict=True)
        ]
        self._gains: dict[int, float] = {}

    def gain(self, token: int) -> float:
        """Give 0 for a token of the languages, a cost for a foreign one, and `-inf` to bar it."""
        if token not in self._gains:
            self._gains[token] = self._judge(self._text(token))
        return self._gains[token]

    def _text(self, token: int) -> str:
        return self.pieces[token].decode(errors="ignore").casefold()

    def _judge(self, text: str) -> float:
        letters = [char for char in text if char.isalpha()]
        for script, words in zip(self.scripts, self.words, strict=True):
            if all(map(script.match, letters)) and (not letters or not words or text in words):
                return 0.0
        possible = [*self.scripts, self.latin]
        for letter in letters:
            if letter not in self.listed and not any(script.match(letter) for script in possible):
                return NEG_INF
        return -_FOREIGN_COST

    def is_broken_by(self, tokens: Iterable[int]) -> bool:
        """Say whether a text has a barred token, or so many foreign ones that it is not a quote."""
        letters = foreign_letters = 0
        for token in tokens:
            if self.gain(token) == NEG_INF:
                return True
            count = sum(map(str.isalpha, self._text(token)))
            letters += count
            foreign_letters += count if self.gain(token) else 0
        return foreign_letters > _FOREIGN_SHARE * letters

    @cached_property
    def scorer(self) -> TokenBias | None:
        """The scorer that holds a search to the languages, or None if the model has only one."""
        tokens = range(len(self.pieces))
        bias = torch.tensor([self.gain(token) for token in tokens])
        spelled = torch.tensor([any(map(str.isalpha, self._text(token))) for token in tokens])
        native, foreign = int((spelled & (bias == 0)).sum()), int((bias < 0).sum())
        if native < _ALPHABET or foreign < _MULTILINGUAL_SHARE * len(tokens):
            return None
        return TokenBias(bias.to(self.device))


language_lock = lru_cache(maxsize=32)(LanguageLock)
