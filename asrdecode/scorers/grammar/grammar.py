"""A grammar as the user states it."""

from pathlib import Path

import numpy as np

from asrdecode.core.errors import InputError, check_number, log
from asrdecode.scorers.automata import TextAutomaton, TooManyArcs
from asrdecode.scorers.base import Setup
from asrdecode.scorers.grammar.automaton import Nfa
from asrdecode.scorers.grammar.determinize import determinize
from asrdecode.scorers.grammar.expansions import parse_pattern
from asrdecode.scorers.grammar.jsgf import parse_jsgf
from asrdecode.text.languages import language_of


class Grammar:
    """Keeps transcripts inside a regular language, such as digit strings or commands.

    One grammar serves every model. It is matched in any case and with any punctuation, which reads
    as a space. A Latin letter also matches without its accent. A recogniser takes it as `grammar`.

    Args:
        pattern: A regular expression for the whole text. Its named groups come back as slots.
        file: Or a file in the Java Speech Grammar Format (JSGF), whose rules come back as slots.
            Its weights count, and its numerals, symbols and acronyms also match as they are said.
        tolerance: A clip is outside the grammar if the best text inside it scores lower than the
            best of all by more than this for each letter of that one. None is the model's default.
        letters: Letters beyond English that `.`, `\\w` and negated classes stand for.

    Examples:
        >>> grammar = asrdecode.Grammar("call (?P<name>ann|bob)")
        >>> grammar.slots("Call Ann!")
        {'name': 'ann'}
    """

    def __init__(
        self,
        pattern: str | None = None,
        *,
        file: str | Path | None = None,
        tolerance: float | None = None,
        letters: str = "",
    ) -> None:
        if (pattern is None) == (file is None):
            raise InputError("give either grammar.pattern or grammar.file")
        check_number("grammar.tolerance", tolerance, 0, or_none=True)
        self.pattern, self.file, self.tolerance = pattern, file and str(file), tolerance
        parsed = parse_jsgf(Path(file)) if file else parse_pattern(str(pattern), letters.lower())
        self._nfa = Nfa(*parsed, str(file or "grammar.pattern"))
        self._automaton = determinize(self._nfa)

    def slots(self, text: str) -> dict[str, str] | None:
        """Give what each named rule or group has matched, or None if the text is outside.

        A slot is in lower case and without punctuation. A rule that is used several times has all
        its matches, with spaces between them. A JSGF phrase is given as the file has it, also where
        the text has it in words or without accents.
        """
        return self._nfa.slots(text)

    def scorer(self, setup: Setup) -> TextAutomaton:
        """Give the scorer that masks what the grammar does not allow."""
        try:
            scorer = TextAutomaton(self._automaton, setup)
        except TooManyArcs:
            raise InputError(
                f"{self._nfa.source} is too large for this model's tokens; use + or * in place of "
                "a long count such as \\w{1,500}"
            ) from None
        written = set(b"".join(setup.vocabulary.pieces).lower())
        if self.file and language_of(setup.language or "en") == "en":  # numerals are said then
            written.update(b"0123456789")
        used = np.flatnonzero(self._automaton.column[:128]).tolist()
        if missing := bytes(byte for byte in used if byte not in written).decode().strip(" '"):
            log.warning(
                f"the model cannot write {missing!r}, so parts of the grammar are never used"
            )
        return scorer
