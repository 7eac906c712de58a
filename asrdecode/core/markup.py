"""Small pieces of HTML, for notebooks and reports. All that is passed in is taken as text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

_LOST = "color:#8f1d21;background:#fbe3e1"
_ADDED = "color:#0b4a85;background:#dcecfb;text-decoration:none"


@dataclass(frozen=True, repr=False)
class Html:
    """What a notebook shows as it is."""

    markup: str

    def _repr_html_(self) -> str:
        return block(self.markup)


def block(*parts: str) -> str:
    """Join pieces of HTML. Without these classes, Jupyter takes two dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"


def diff(pairs: Iterable[tuple[str, str]]) -> str:
    """Mark what was lost and what was added in aligned pairs of a said and a written word."""
    words = []
    for said, written in pairs:
        if said == written:
            words.append(escape(said))
            continue
        if said:
            words.append(f'<del style="{_LOST}">{escape(said)}</del>')
        if written:
            words.append(f'<ins style="{_ADDED}">{escape(written)}</ins>')
    return " ".join(words)


def shaded(words: Iterable[tuple[str, float, str]]) -> str:
    """Show words, each given with its confidence and a tooltip. A doubtful one is darker."""
    return " ".join(
        f'<span title="{escape(tooltip)}" style="background:rgba(240,150,20,{1 - confidence:.2f})">'
        f"{escape(text)}</span>"
        for text, confidence, tooltip in words
    )
