"""A grammar as a tree, and reading one from a regular expression."""

import re
import string
import unicodedata
from collections.abc import Iterable
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from asrdecode.core.errors import InputError

_LETTERS = frozenset(string.ascii_lowercase + string.digits + "'")
_CATEGORIES = {"DIGIT": str.isdigit, "SPACE": str.isspace, "WORD": str.isalnum}


class Characters(NamedTuple):
    """Any one of them, before folding."""

    options: frozenset[str]


class Sequence(NamedTuple):
    parts: tuple["Expansion", ...]


class Choice(NamedTuple):
    """Any one of the options. If they have `costs`, in natural-log units, the lowest is 0."""

    options: tuple["Expansion", ...]
    costs: tuple[float, ...] = ()


class Phrases(NamedTuple):
    """Any one of some texts of whole words, each with its cost, as written or as it is said."""

    costs: dict[str, float]


class Repeat(NamedTuple):
    part: "Expansion"
    least: int
    most: int | None


class Rule(NamedTuple):
    """A reference to a named expansion, whose text comes back as a slot."""

    name: str


Expansion = Characters | Phrases | Sequence | Choice | Repeat | Rule
Rules = dict[str, Expansion]


def parse_pattern(pattern: str, letters: Iterable[str] = ()) -> tuple[Expansion, Rules]:
    """Read a regular expression with Python's own parser, and give it and its named groups.

    `letters` are those beyond English that a class such as `.` has.
    """
    try:
        parsed = _parser.parse(unicodedata.normalize("NFC", pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"grammar.pattern is no regular expression: {error}") from error
    names = {number: name for name, number in parsed.state.groupdict.items()}
    alphabet, rules = _LETTERS.union(letters, " "), Rules()

    def members(items: Iterable[tuple[Any, Any]]) -> frozenset[str]:
        chars, negated = set[str](), False
        for kind, value in items:
            match str(kind):
                case "CATEGORY":
                    test = _CATEGORIES[str(value).rpartition("_")[2]]
                    chars |= {char for char in alphabet if test(char) != ("NOT" in str(value))}
                case "RANGE":
                    chars |= set(map(chr, range(value[0], value[1] + 1)))
                case "NEGATE":
                    negated = True
                case "LITERAL" if value:
                    chars.add(chr(value))
        return alphabet - {char.lower() for char in chars} if negated else frozenset(chars)

    def convert(kind: Any, value: Any) -> Expansion:
        match str(kind):
            case "LITERAL" | "IN":
                return Characters(members(value if str(kind) == "IN" else [(kind, value)]))
            case "NOT_LITERAL" | "ANY":
                return Characters(alphabet - {chr(value or 0).lower()})
            case "BRANCH":
                return Choice(tuple(map(sequence, value[1])))
            case "MAX_REPEAT" | "MIN_REPEAT":
                most = None if value[1] == _parser.MAXREPEAT else value[1]
                return Repeat(sequence(value[2]), value[0], most)
            case "SUBPATTERN" if value[0] in names:
                rules[names[value[0]]] = sequence(value[3])
                return Rule(names[value[0]])
            case "SUBPATTERN":
                return sequence(value[3])
            case "AT" if "BOUNDARY" not in str(value):
                return Sequence(())
        raise InputError(
            "grammar.pattern may have no look-around, back-reference, word boundary or possessive "
            "quantifier, since it must be an automaton"
        )

    def sequence(items: Any) -> Sequence:
        return Sequence(tuple(convert(*item) for item in items))

    return sequence(parsed), rules
