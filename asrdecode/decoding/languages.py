"""The languages that a recogniser was given, and what they mean for one utterance."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from asrdecode.data.utterance import Utterance
from asrdecode.models.base import Model
from asrdecode.scorers.hotwords.lists import HotwordLists, Phrase
from asrdecode.scorers.language import MULTILINGUAL_SIZE, LanguageLock, language_lock
from asrdecode.text.languages import language_of, letters_of

AUTO = "auto"  # leaves the language to the model, whatever a row says


class GivenLanguages:
    """A recogniser's `language`: one for all clips, several to choose from, `auto` or None."""

    def __init__(
        self, language: str | Sequence[str] | None, model: Model, hotwords: HotwordLists | None
    ) -> None:
        self.model, self.hotwords = model, hotwords
        self.reads_rows = language != AUTO
        if isinstance(language, str):
            language = [language] if language and self.reads_rows else []
        self.choices = tuple(language or ())
        codes = [model.language_code(choice) for choice in self.choices]
        self.codes = tuple(code for code in codes if code)  # as the model names them

    @property
    def only(self) -> str | None:
        """The language of all clips, if there is one."""
        return self.choices[0] if len(self.choices) == 1 else None

    def of(self, utterance: Utterance) -> str | None:
        """Give an utterance's language. Its own `lang` counts if it is among the choices."""
        if self.only or not utterance.lang or not self.reads_rows:
            return self.only
        listed = language_of(utterance.lang) in map(language_of, self.choices)
        return utterance.lang if listed or not self.choices else None

    def lock(self, utterance: Utterance) -> LanguageLock | None:
        """Give what holds an utterance to its languages, if the model cannot be told them."""
        language, model = self.of(utterance), self.model
        languages = (language,) if language else self.choices
        if not languages or len(model.vocabulary) < MULTILINGUAL_SIZE:
            return None
        if model.language_code(languages[0]):
            return None
        listed = self._shared_letters
        if self.hotwords:
            listed |= _letters_beyond_latin(self.hotwords.for_utterance(utterance.hotwords))
        return language_lock(model.vocabulary, languages, listed, model.device)

    @cached_property
    def _shared_letters(self) -> frozenset[str]:
        return _letters_beyond_latin(self.hotwords.shared if self.hotwords else ())


def _letters_beyond_latin(phrases: Iterable[Phrase]) -> frozenset[str]:
    chars = set("".join(form for phrase in phrases for form in phrase.forms).casefold())
    return frozenset(char for char in chars if char.isalpha() and not letters_of("en").match(char))
