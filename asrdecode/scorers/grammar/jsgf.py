"""The Java Speech Grammar Format (W3C Note, 2000). Tags and weights are read and left out."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from asrdecode.core.errors import InputError, log, os_errors
from asrdecode.core.textfile import numbered_lines
from asrdecode.scorers.grammar.expansions import (
    Choice,
    Expansion,
    Repeat,
    Rule,
    Rules,
    Sequence,
    literal,
)
from asrdecode.text.scripts import unspaced_edges

_IDLE = r"\s+|//[^\n]*|/\*.*?\*/|#JSGF[^;\n]*;?|\{(?:\\.|[^}])*\}"
_TOKEN = re.compile(
    rf"""({_IDLE})|(/[\d.eE+-]+f?/)|<[^<>\s]+>|"(?:\\.|[^"\n])*"|[^\s;=|*+<>()\[\]{{}}/"]+|.""",
    re.DOTALL,
)
_SPECIAL: dict[str, Expansion] = {"NULL": Sequence(()), "VOID": Choice(())}
_DEEPEST = 100


def parse_jsgf(path: Path) -> tuple[Expansion, Rules]:
    """Read a file, and give the choice among its public rules, and all its rules."""
    with os_errors(path):
        return _Parser(path, "".join(line for _, line in numbered_lines(path))).grammar()


class _Parser:
    """A recursive-descent parser. `used` has the first line that refers to each rule."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.line, self.used = path, 1, dict[str, int]()
        self.tokens = deque(self._tokens(text))

    def _tokens(self, text: str) -> Iterator[tuple[str, int]]:
        """List the tokens that matter, each with its line."""
        line, weighted = 1, False
        for match in _TOKEN.finditer(text):
            if match[2] and not weighted:
                weighted = True
                log.warning(
                    f"{self.path}, line {line}: weights are not used; all choices are alike"
                )
            if not (match[1] or match[2]):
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
        options = [self.sequence(depth)]
        while self.peek() == "|":
            self.take()
            options.append(self.sequence(depth))
        return Choice(tuple(options))

    def sequence(self, depth: int) -> Expansion:
        parts = []
        while self.peek() not in ("", "|", ";", ")", "]"):
            part = self.item(depth)
            while self.peek() in ("*", "+"):
                part = Repeat(part, int(self.take() == "+"), None)
            parts.append(part)
        if not parts:
            self.line = self.tokens[0][1] if self.tokens else self.line
            self.fail("an alternative is empty; for nothing, write <NULL> or use [ ]")
        return Sequence(tuple(parts))

    def item(self, depth: int) -> Expansion:
        if (token := self.take()) in ("(", "["):
            inner = self.choice(depth + 1)
            self.take(")" if token == "(" else "]")
            return inner if token == "(" else Repeat(inner, 0, 1)
        if re.fullmatch("<.+>", token):
            if (name := token[1:-1].rpartition(".")[2]) in _SPECIAL:
                return _SPECIAL[name]
            self.used.setdefault(name, self.line)
            return Rule(name)
        if token in '=*+<>{}/"':
            hint = "; is a ';' missing?" if token == "=" else ""
            self.fail(f"{token!r} cannot stand here{hint}")
        before, after = ("" if unspaced else " " for unspaced in unspaced_edges(token))
        return literal(before + token.strip('"') + after)
