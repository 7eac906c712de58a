"""A report as one page, which loads nothing and runs no script."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from itertools import starmap

from asrdecode.core import markup
from asrdecode.reporting.blocks import Block, Cell, Command, Diff, Figure, Heading, Shaded, Table

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 Charter, Georgia, serif; color: #1a1a1a; background: white;
  max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
p, figcaption, dl { max-width: 52rem }
h2 { font-size: 1.25rem; margin-top: 2.2rem }
figure { margin: 1.8rem 0; break-inside: avoid }
figcaption { font-size: .9rem; margin: .4rem 0 }
img { display: block; max-width: 100%; zoom: 1.25 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid; font: .85rem/1.5 system-ui, sans-serif;
  font-variant-numeric: tabular-nums; white-space: nowrap }
th { border-bottom: 1px solid; font-weight: 600 }
th, td { padding: .15rem .6rem; text-align: right }
tbody tr:hover { background: #f3f3f3 }
.label { text-align: left }
.interval { color: #666; font-size: .9em; text-align: left; padding-left: 0 }
sup { display: inline-block; width: 0; line-height: 0 }
.marked { padding-right: 1.5rem }
th[colspan] { text-align: center }
dl { display: grid; grid-template-columns: fit-content(25%) 1fr; gap: .1rem 1rem;
  margin: 0 0 1rem; padding-left: .8rem; border-left: 3px solid #ddd; font-size: .95rem }
dt { color: #666 } dd { margin: 0 }
h3 { font: italic .95rem Charter, Georgia, serif; margin: .6rem 0 .2rem }
pre { background: #f5f5f5; padding: .6rem; white-space: pre-wrap; font-size: .85rem }
</style>"""


def document(title: str, blocks: Iterable[Block]) -> str:
    heading = f"<title>{escape(title)}</title>\n<h1>{escape(title)}</h1>"
    return "\n".join([_HEAD, heading, *map(_block, blocks), "</html>\n"])


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"<h2>{escape(block.text)}</h2>"
        case Table():
            return f"<figure>{_caption(block)}<div class=scroll>{_table(block)}</div></figure>"
        case Figure():
            source = f"data:image/svg+xml;base64,{b64encode(block.svg).decode()}"
            return f'<figure><img alt="{block.name}" src="{source}">{_caption(block)}</figure>'
        case Diff():
            lines = (
                f"<dt>{escape(label)}</dt><dd>{markup.diff(pairs)}</dd>"
                for label, pairs in block.outputs
            )
            return f"<h3>{escape(block.title)}</h3><dl>{''.join(lines)}</dl>"
        case Shaded():
            return f"<h3>{escape(block.title)}</h3><p>{' '.join(starmap(_word, block.words))}</p>"
        case Command():
            return f"<pre>{escape(block.text)}</pre>"
    return markup.paragraph(block.text)


def _word(text: str, confidence: float, right: bool) -> str:
    shaded = markup.shaded([(text, confidence, f"confidence {confidence:.2f}")])
    return shaded if right else f"<u>{shaded}</u>"


def _caption(block: Table | Figure) -> str:
    return f"<figcaption>{escape(block.caption)}</figcaption>"


def _table(table: Table) -> str:
    columns = range(len(table.headings))
    styles = [_style(table, column) for column in columns]
    spans = [table.has("interval", column) for column in columns]
    head = "".join(
        f"<th {'colspan=2' if span else f'class={style}'}>{escape(text)}</th>"
        for text, style, span in zip(table.headings, styles, spans, strict=True)
    )
    rows = ("".join(map(_cell, row, styles, spans)) for row in table.rows)
    across = f"<tr><td class=label colspan={len(spans) + sum(spans)}>"
    titles = {
        index: f"{across}<i>{escape(text)}</i></td></tr>" for index, text in table.sections.items()
    }
    body = "\n".join(f"{titles.get(index, '')}<tr>{row}</tr>" for index, row in enumerate(rows))
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _style(table: Table, column: int) -> str:
    if column < table.labels:
        return "label"
    return "marked" if table.has("marks", column) else "number"


def _cell(cell: Cell, style: str, with_interval: bool) -> str:
    text = f"<b>{escape(cell.text)}</b>" if cell.best else escape(cell.text)
    marks = cell.marks and f"<sup>{cell.marks}</sup>"
    interval = f"<td class=interval>{cell.interval}</td>" if with_interval else ""
    return f"<td class={style}>{text}{marks}</td>{interval}"
