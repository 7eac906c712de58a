"""A scorer's lists as one model can write them: each phrase by the patterns that match it."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache

from asrdecode.core.errors import log
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.hotwords.lists import HotwordLists, Phrase
from asrdecode.scorers.hotwords.pieces import pieces_of
from asrdecode.scorers.hotwords.sound_alikes import SoundIndex
from asrdecode.text.folded_bytes import pattern
from asrdecode.text.sounds import is_latin
from asrdecode.text.spoken import spoken_forms

_KEPT_LISTS = 64  # of utterances, since a clip's own list is asked for in each of its searches


class Phrases:
    """One list, by its phrases' patterns."""

    def __init__(self, by_pattern: dict[bytes, Phrase]) -> None:
        self.by_pattern = by_pattern
        self.size = len({phrase.written for phrase in by_pattern.values()})  # however each is said

    @cached_property
    def other_scripts(self) -> dict[bytes, Phrase]:
        """The patterns that are not in Latin letters, and so cannot be compared by sound."""
        pairs = self.by_pattern.items()
        return {
            text: phrase for text, phrase in pairs if not is_latin(text.decode(errors="ignore"))
        }

    @cached_property
    def sounds(self) -> SoundIndex:
        """All other patterns, by their sound."""
        pairs = self.by_pattern.items()
        return SoundIndex(
            {text: phrase for text, phrase in pairs if text not in self.other_scripts}
        )


class Phrasebook:
    """The shared list and utterances' own, for one vocabulary. Numbers are said in `language`."""

    def __init__(self, lists: HotwordLists, vocabulary: Vocabulary, language: str) -> None:
        self.lists, self.pieces, self.language = lists, pieces_of(vocabulary), language
        self._unwritable: set[str] = set()
        self.shared = Phrases(self.by_pattern(lists.shared))
        self.of_utterance = lru_cache(_KEPT_LISTS)(self._of_utterance)

    def _of_utterance(self, items: tuple[str, ...]) -> Phrases:
        return Phrases(self.by_pattern(self.lists.for_utterance(items)))

    def by_pattern(self, phrases: Iterable[Phrase]) -> dict[bytes, Phrase]:
        """Index phrases by their folded forms, and warn of those that the model cannot spell.

        Of phrases that read alike the first counts, unless only a later one has a weight.
        """
        by_pattern: dict[bytes, Phrase] = {}
        unwritable = []
        for phrase in map(self._with_spoken_forms, phrases):
            texts = self._writable(phrase.forms)
            if not texts:
                texts = self._writable(map(_without_marks, phrase.forms))
                if phrase.written not in self._unwritable:
                    tried = " (tried without accents)" if texts else ""
                    unwritable.append(f"{phrase.written!r}{tried}")
                self._unwritable.add(phrase.written)
            for text in texts:
                earlier = by_pattern.get(text)
                if earlier is None or (earlier.weight is None and phrase.weight is not None):
                    by_pattern[text] = phrase
        if unwritable:
            more = f" and {len(unwritable) - 20} more" if len(unwritable) > 20 else ""
            log.warning(
                f"the model cannot spell {', '.join(unwritable[:20])}{more}; "
                "give a spoken form, as in 'Москва <- moskva'"
            )
        return by_pattern

    def forms_of(self, phrase: Phrase) -> list[str]:
        """List the ways in which the model may write a phrase, the written form first."""
        return list(dict.fromkeys([*phrase.forms, *map(_without_marks, phrase.forms)]))

    def _with_spoken_forms(self, phrase: Phrase) -> Phrase:
        """Add how a phrase's digits, symbols and acronyms are said, unless the list says that."""
        forms = () if phrase.spoken else spoken_forms(phrase.written, self.language)
        return replace(phrase, spoken=tuple(forms)) if forms else phrase

    def _writable(self, forms: Iterable[str]) -> list[bytes]:
        """List the patterns of those forms that the model has the letters for."""
        return [text for text in map(pattern, forms) if self.pieces.can_write(text)]


def _without_marks(text: str) -> str:
    """Take the marks off letters of any script, for a model that cannot write them at all."""
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(char for char in decomposed if not unicodedata.combining(char))
