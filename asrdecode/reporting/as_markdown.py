"""A report in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from asrdecode.reporting.blocks import Block, Cell, Command, Diff, Figure, Heading, Shaded, Table


def document(title: str, blocks: Iterable[Block]) -> str:
    return "\n\n".join([f"# {_text(title)}", *map(_block, blocks)]) + "\n"


def _text(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$#]", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"## {_text(block.text)}"
        case Table():
            rules = ["---"] * block.labels + ["---:"] * (len(block.headings) - block.labels)
            rows = [[*map(_text, block.headings)], rules]
            for index, row in enumerate(block.rows):
                if title := block.sections.get(index):
                    rows.append([f"*{_text(title)}*", *[""] * (len(row) - 1)])
                rows.append([*map(_cell, row)])
            lines = (f"| {' | '.join(cells)} |" for cells in rows)
            return "\n".join([_text(block.caption), "", *lines])
        case Figure():
            return f"![{block.name}](figures/{block.name}.svg)\n\n{_text(block.caption)}"
        case Diff():
            lines = (f"- {_text(label)}: {_diff(pairs)}" for label, pairs in block.outputs)
            return "\n".join([f"*{_text(block.title)}*", "", *lines])
        case Shaded():
            return _block(block.as_diff())
        case Command():
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", block.text))])
            return f"{fence}sh\n{block.text}\n{fence}"
    return _text(block.text)


def _cell(cell: Cell) -> str:
    text = f"**{_text(cell.text)}**" if cell.best else _text(cell.text)
    return f"{text}{_text(cell.marks)} {cell.interval}".strip()


def _diff(pairs: Sequence[tuple[str, str]]) -> str:
    def words(said: str, written: str) -> str:
        if said == written:
            return said
        return f"{said and f'~~{said}~~'} {written and f'**{written}**'}".strip()

    return " ".join(words(_text(said), _text(written)) for said, written in pairs)
