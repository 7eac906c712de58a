"""The Java Speech Grammar Format (W3C Note, 2000). Tags are read and left out."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from asrdecode.core.errors import InputError, os_errors
from asrdecode.core.textfile import numbered_lines
from asrdecode.scorers.grammar.expansions import (
    Choice,
    Expansion,
    Phrases,
    Repeat,
    Rule,
    Rules,
    Sequence,
)
from asrdecode.text.scripts import join_words

_IDLE = r"\s+|//[^\n]*|/\*.*?\*/|#JSGF[^;\n]*;?|\{(?:\\.|[^}])*\}"
_WEIGHT = re.compile(r"/\s*([\d.eE+-]+)[fF]?\s*/")
_TOKEN = re.compile(
    rf"""({_IDLE})|{_WEIGHT.pattern}|<[^<>\s]+>|"(?:\\.|[^"\n])*"|[^\s;=|*+<>()\[\]{{}}/"]+|.""",
    re.DOTALL,
)
_SPECIAL: dict[str, Expansion] = {"NULL": Sequence(()), "VOID": Choice(())}
_DEEPEST = 100
_LONGEST_PHRASE = 200  # characters, after which the words of a sequence start another
_MOST_BYTES = 4_000_000
_SYNTAX = frozenset('=*+<>{}/"()[]|;')


def parse_jsgf(path: Path) -> tuple[Expansion, Rules]:
    """Read a file, and give the choice among its public rules, and all its rules."""
    with os_errors(path):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(
                f"{path} is too large for an automaton: it has over {_MOST_BYTES:,} bytes"
            )
        return _Parser(path, "".join(line for _, line in numbered_lines(path))).grammar()


class _Parser:
    """A recursive-descent parser. `used` has the first line that refers to each rule."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.line, self.used = path, 1, dict[str, int]()
        self.tokens = deque(self._tokens(text))

    def _tokens(self, text: str) -> Iterator[tuple[str, int]]:
        """List the tokens that matter, each with its line."""
        line = 1
        for match in _TOKEN.finditer(text):
            if not match[1]:
                yield match[0], line
            line += match[0].count("\n")

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.line}: {cause}")

    def peek(self) -> str:
        return self.tokens[0][0] if self.tokens else ""

    def take(self, wanted: str | None = None) -> str:
        token, line = self.tokens.popleft() if self.tokens else ("", self.line)
        if wanted and token != wanted:
            self.fail(f"expected {wanted!r}, and found {repr(token) if token else 'the end'}")
        self.line = line
        return token

    def grammar(self) -> tuple[Expansion, Rules]:
        rules, public = Rules(), []
        while self.tokens:
            if (token := self.take()) == "grammar":
                self.take()
            elif token == "import":
                self.fail("imports are not read; copy those rules into this file")
            else:
                name = self.take() if token == "public" else token
                if not re.fullmatch("<.+>", name):
                    self.fail(f"a rule starts like '<name> =' or 'public <name> =', not {name!r}")
                if name[1:-1] in rules:
                    self.fail(f"{name} is defined twice")
                self.take("=")
                rules[name[1:-1]] = self.choice(0)
                if token == "public":
                    public.append(Rule(name[1:-1]))
            self.take(";")
        for name, self.line in self.used.items():  # noqa: B020
            if name not in rules:
                self.fail(f"<{name}> is not defined")
        if not public:
            raise InputError(f"{self.path} has no public rule; write 'public <name> = ...;'")
        return Choice(tuple(public)), rules

    def choice(self, depth: int) -> Expansion:
        if depth > _DEEPEST:
            self.fail("brackets are nested too deeply")
        weighted = [(self.weight(), self.sequence(depth))]
        while self.peek() == "|":
            self.take()
            weighted.append((self.weight(), self.sequence(depth)))
        weights = [weight for weight, _ in weighted if weight is not None]
        if 0 < len(weights) < len(weighted):
            self.fail("if one alternative has a weight, all must have one")
        if weights and not any(weights):
            self.fail("the weights of all these alternatives are 0")
        highest, phrases, others = max(weights, default=1), dict[str, float](), []
        for weight, option in weighted:
            if weight == 0:
                continue
            cost = math.log(highest / (weight or 1))
            if isinstance(option, Phrases):  # all of which share one graph
                for phrase, more in option.costs.items():
                    phrases[phrase] = min(cost + more, phrases.get(phrase, math.inf))
            else:
                others.append((option, cost))
        if not others:
            return Phrases(phrases)
        listed: list[tuple[Expansion, float]] = [(Phrases(phrases), 0.0)] if phrases else []
        return Choice(*zip(*listed, *others, strict=True))

    def weight(self) -> float | None:
        if not (written := _WEIGHT.fullmatch(self.peek())):
            return None
        self.take()
        with suppress(ValueError):
            if 0 <= (weight := float(written[1])) < math.inf:
                return weight
        return self.fail(f"a weight is a number from 0 up, not {written[1]!r}")

    def sequence(self, depth: int) -> Expansion:
        parts: list[Expansion | str] = []
        while self.peek() not in ("", "|", ";", ")", "]"):
            part = self.item(depth)
            while self.peek() in ("*", "+"):
                part = Repeat(_expansion(part), int(self.take() == "+"), None)
            if isinstance(part, str) and parts and _is_short_phrase(last := parts[-1]):
                parts[-1] = join_words([str(last), part])
            else:
                parts.append(part)
        if not parts:
            self.line = self.tokens[0][1] if self.tokens else self.line
            self.fail("an alternative is empty; for nothing, write <NULL> or use [ ]")
        return _expansion(parts[0]) if len(parts) == 1 else Sequence(tuple(map(_expansion, parts)))

    def item(self, depth: int) -> Expansion | str:
        """Read a group, a reference, or a word, which it gives as text."""
        if (token := self.take()) in ("(", "["):
            inner = self.choice(depth + 1)
            self.take(")" if token == "(" else "]")
            return inner if token == "(" else Repeat(inner, 0, 1)
        if token[0] == "<" and len(token) > 1:
            if (name := token[1:-1].rpartition(".")[2]) in _SPECIAL:
                return _SPECIAL[name]
            self.used.setdefault(name, self.line)
            return Rule(name)
        if token in _SYNTAX or token[0] == "/":
            hint = "; is a ';' missing?" if token == "=" else ""
            self.fail(f"{token!r} cannot stand here{hint}")
        return token.strip('"')


def _is_short_phrase(part: Expansion | str) -> bool:
    return isinstance(part, str) and len(part) < _LONGEST_PHRASE


def _expansion(part: Expansion | str) -> Expansion:
    return Phrases({part: 0.0}) if isinstance(part, str) else part
