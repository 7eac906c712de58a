"""What a report is made of. All strings are plain text, and each writer escapes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    marks: str = ""  # stars of significance, or the dagger of a run that lacks clips
    interval: str = ""
    best: bool = False


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int  # the first columns hold text, the others numbers
    sections: Mapping[int, str] = field(default_factory=dict)  # titles, by the row that they head

    def has(self, part: str, column: int) -> bool:
        """Whether any cell of a column has "marks", or an "interval"."""
        return any(getattr(row[column], part) for row in self.rows)


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Diff:
    title: str
    outputs: Sequence[tuple[str, Sequence[tuple[str, str]]]]  # a label, and words said and written


@dataclass(frozen=True)
class Shaded:
    title: str
    words: Sequence[tuple[str, float, bool]]  # each with its confidence, and whether it is right

    def as_diff(self) -> Diff:
        """Give it for a writer that cannot shade: each word is followed by its confidence."""
        marked = [(f"{text} ({confidence:.2f})", right) for text, confidence, right in self.words]
        return Diff(
            self.title, [("Output", [(text if right else "", text) for text, right in marked])]
        )


@dataclass(frozen=True)
class Command:
    text: str


Block = Heading | Paragraph | Table | Figure | Diff | Shaded | Command
