"""Hotword lists: their syntax, and which of them apply to an utterance."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from asrdecode.core.errors import InputError, check_flag, log
from asrdecode.core.textfile import read_lines
from asrdecode.scorers.hotwords.typed import phrases_on, typed_lines

MAX_CHARACTERS = 200
MAX_PHRASES = 500_000
MAX_WEIGHT = 1000

_WEIGHT = re.compile(r"(.*?)(?:^|\s):\s*([^:]*)")
_LOOKS_WEIGHTED = re.compile(r"(?:[^\d\s]:\s*|\t\s*)[-+]?\d+(?:[.,]\d+)?$")
_PLAIN_ITEMS = re.compile(r"(?:[^\W_][^:<|/().\t\0]{0,59}\0)*+")  # with no syntax, and no fault


@dataclass(frozen=True, slots=True)
class Phrase:
    """One entry of a list."""

    written: str
    spoken: tuple[str, ...] = ()
    weight: float | None = None
    """In place of the scorer's."""

    @property
    def forms(self) -> tuple[str, ...]:
        return (self.written, *self.spoken)

    def weight_or(self, default: float) -> float:
        """Give its own weight, or else the scorer's."""
        return default if self.weight is None else self.weight


class HotwordLists:
    """The hotwords for all utterances, as the hotword scorers and measures read them.

    Its attribute `shared` holds the phrases, each with its `written` form, its `spoken` forms and
    its `weight`.

    Args:
        phrases: The phrases, each written like a line of `file`.
        file: A text file with a phrase on each line. A line may add spoken forms and a weight of
            its own, as in `Nguyen <- win | noo yen :2.5`. Bullets, headings and comments are left
            out, and a line in double quotes is taken as it stands.
        per_utterance: Whether each utterance's own `hotwords` are added for it.

    Examples:
        >>> [phrase] = asrdecode.HotwordLists(["Nguyen <- win | noo yen :2.5"]).shared
        >>> phrase.written, phrase.spoken, phrase.weight
        ('Nguyen', ('win', 'noo yen'), 2.5)
    """

    def __init__(
        self,
        phrases: Iterable[str] = (),
        *,
        file: str | Path | None = None,
        per_utterance: bool = True,
    ) -> None:
        check_flag("hotwords.per_utterance", per_utterance)
        if isinstance(phrases, str | Path) or not isinstance(phrases, Iterable):
            raise InputError("hotwords.phrases must be a list, such as [Ann,Bob]; or give a file")
        self.file, self.per_utterance = file, per_utterance
        inline = (("hotwords.phrases", _as_text(item)) for item in phrases)
        listed = () if file is None else typed_lines(read_lines(Path(str(file))))
        self.shared = parse_phrases(chain(inline, listed))

    def for_utterance(self, items: Iterable[str]) -> tuple[Phrase, ...]:
        """Parse an utterance's own hotwords, or give none if `per_utterance` is off."""
        return parse_phrases(("hotwords", item) for item in items) if self.per_utterance else ()

    def warn_if_empty(self, utterances_have_lists: bool) -> None:
        """Log a warning if neither this list nor the utterances supply any phrase."""
        if not self.shared and not (self.per_utterance and utterances_have_lists):
            where = f"{self.file} holds no phrase" if self.file else "give hotwords.file=FILE"
            log.warning(f"there are no hotwords to look for; {where}")


def _as_text(item: object) -> str:
    """Give an item as text. YAML makes false of No and 7 of 007, and pandas NaN of no value."""
    if item is None or isinstance(item, bool) or isinstance(item, float) and math.isnan(item):
        raise InputError(f"hotwords.phrases: {item!r} is not text; in YAML, quote words like 'No'")
    if isinstance(item, int | float):
        log.warning(f"hotwords.phrases: {item} is a number; in YAML, quote it to keep its spelling")
    return str(item)


def written_forms(place: str, items: Sequence[str]) -> Sequence[str]:
    """Check the items and give their written forms, but for spacing and repeats.

    Most lists have no syntax in them, and are spared the parsing.
    """
    if len(items) <= MAX_PHRASES and _PLAIN_ITEMS.fullmatch("\0".join([*items, ""])):
        return items
    return [phrase.written for phrase in parse_phrases((place, item) for item in items)]


def parse_phrases(placed: Iterable[tuple[str, str]]) -> tuple[Phrase, ...]:
    """Parse lines, each of which comes with its place for messages.

    Lines for the same written form become one phrase, at the first one's place.
    """
    phrases: dict[str, Phrase] = {}
    for place, line in placed:
        try:
            for phrase in (_parse(text.strip()) for text in phrases_on(line) if text.strip()):
                earlier = phrases.get(phrase.written)
                phrases[phrase.written] = _joined(earlier, phrase) if earlier else phrase
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        if len(phrases) > MAX_PHRASES:
            raise InputError(f"{place}: a list may hold at most {MAX_PHRASES:,} phrases")
    return tuple(phrases.values())


def _parse(line: str) -> Phrase:
    """Parse `written <- spoken | spoken :weight`."""
    weight = None
    if ":" in line and (weighted := _WEIGHT.fullmatch(line)):
        line, weight = weighted[1], _weight(weighted[2])
    elif _LOOKS_WEIGHTED.search(line):
        raise InputError(f"is the number in {line!r} a weight? Write that as 'phrase :2.5'")
    written, arrow, rest = line.partition("<-")
    spoken = [_form(form) for form in rest.split("|")] if arrow else []
    return Phrase(_form(written), tuple(dict.fromkeys(spoken)), weight)


def _weight(text: str) -> float:
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= MAX_WEIGHT:
        raise InputError(
            f"the weight {text!r} is not a number from 0 to {MAX_WEIGHT}; end the line like ' :2.5'"
        )
    return weight


def _form(text: str) -> str:
    """Normalise a written or spoken form, or refuse it."""
    form = " ".join(unicodedata.normalize("NFC", text).split())
    if not any(map(str.isalnum, form)):
        raise InputError(f"a phrase needs a letter or a digit, and {form!r} has none")
    if len(form) > MAX_CHARACTERS:
        raise InputError(f"a phrase has at most {MAX_CHARACTERS} characters; put one on each line")
    if "<-" in form or "|" in form:
        raise InputError(f"cannot read {form!r}; write 'written form <- spoken form | another'")
    return form


def _joined(first: Phrase, second: Phrase) -> Phrase:
    """Merge two entries for the same written form."""
    weights = {first.weight, second.weight} - {None}
    if len(weights) > 1:
        raise InputError(f"{first.written!r} was listed before with the weight {first.weight:g}")
    spoken = tuple(dict.fromkeys(first.spoken + second.spoken))
    return Phrase(first.written, spoken, next(iter(weights), None))
