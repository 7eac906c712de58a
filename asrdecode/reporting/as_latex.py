"""A report in LaTeX. Its tables need only booktabs, so a paper can take them as they are."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from asrdecode.reporting.blocks import Block, Cell, Command, Diff, Figure, Heading, Shaded, Table

_PAGE_ROWS = 40
_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{booktabs,color,graphicx,iftex}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
  \newcommand\allow[2]{\ifcsname u8:\detokenize{#1}\endcsname\else
    \DeclareUnicodeCharacter{#2}{[U+#2]}\fi}
\else
  \usepackage{fontspec} % for other scripts, add \setmainfont
  \newcommand\allow[2]{}
\fi
\definecolor{lost}{rgb}{0.7,0.1,0.1}
\definecolor{added}{rgb}{0,0.33,0.65}
\newcommand\lost[1]{{\sbox0{#1}\color{lost}\leavevmode\rlap{\rule[.5ex]{\wd0}{.4pt}}#1}}
\newcommand\added[1]{\textcolor{added}{\textbf{#1}}}
\newcommand\fitted[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\makeatletter
\newenvironment{here}[1]{\par\bigskip\noindent\minipage{\linewidth}\def\@captype{#1}\centering}
  {\endminipage\par\bigskip}
\makeatother
\setlength\parindent{0pt}
\setlength\parskip{.5em}
\setlength\belowcaptionskip{.5em}
\sloppy"""
_SPECIAL = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # which the command before would take as its own
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{DAGGER}": r"$\dagger$",
}


def document(title: str, blocks: Iterable[Block]) -> str:
    body = "\n\n".join([rf"{{\LARGE\bfseries {_text(title)}\par}}", *map(_block, blocks)])
    # pdfLaTeX stops at a character that it has no font for. It is told to print its number.
    foreign = (
        rf"\allow{{{char}}}{{{ord(char):04X}}}" for char in sorted({*body}) if not char.isascii()
    )
    return "\n".join([_PREAMBLE, *foreign, r"\begin{document}", body, r"\end{document}", ""])


def tabular(table: Table, first: int = 0, count: int | None = None) -> str:
    """Write `count` rows of a table from row `first`, or all of them."""
    columns = range(len(table.headings))
    spans = [table.has("interval", column) for column in columns]
    layout = "".join(_column_layout(table, column) for column in columns)
    head = " & ".join(
        rf"\multicolumn{{2}}{{c}}{{{text}}}" if span else text
        for text, span in zip(map(_text, table.headings), spans, strict=True)
    )
    lines = []
    for index, row in enumerate(table.rows[first:][:count], start=first):
        if title := table.sections.get(index):
            across = rf"\multicolumn{{{len(spans) + sum(spans)}}}{{l}}"
            if index > first:
                lines.append(r"\midrule")
            lines.append(rf"{across}{{\emph{{{_text(title)}}}}} \\")
        lines.append(" & ".join(map(_cell, row, spans)) + r" \\")
    rules = [r"\toprule", rf"{head} \\", r"\midrule", *lines, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{layout}}}", *rules, r"\end{tabular}", ""])


def _column_layout(table: Table, column: int) -> str:
    """Give a column's alignment. An interval has a column of its own, so that figures line up."""
    if column < table.labels:
        return "l"
    gap = 1.5 if table.has("marks", column) else 0.4
    return rf"r@{{\hspace{{{gap}em}}}}l" if table.has("interval", column) else "r"


def _text(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    shown = (char if char.isprintable() else f"(U+{ord(char):04X})" for char in text)
    escaped = "".join(_SPECIAL.get(char, char) for char in shown)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # two in a row would be a ligature


def _breakable(text: str) -> str:
    return re.sub(r"(/|,)(?=\w)", r"\1\\allowbreak{}", _text(text))


def _block(block: Block) -> str:
    match block:
        case Heading():
            return rf"\section*{{{_text(block.text)}}}"
        case Table():
            firsts = range(0, len(block.rows), _PAGE_ROWS)
            pages = (tabular(block, first, _PAGE_ROWS) for first in firsts)
            parts = [f"\\small\\fitted{{{page.strip()}}}" for page in pages]
            parts[0] = f"\\caption{{{_text(block.caption)}}}\n{parts[0]}"
            return "\n".join(f"\\begin{{here}}{{table}}\n{part}\n\\end{{here}}" for part in parts)
        case Figure():
            image = rf"\fitted{{\includegraphics{{figures/{block.name}.pdf}}}}"
            caption = rf"\caption{{{_text(block.caption)}}}"
            return "\n".join([r"\begin{here}{figure}", image, caption, r"\end{here}"])
        case Diff():
            lines = (f"{_text(label)}: {_diff(pairs)}" for label, pairs in block.outputs)
            title = rf"\emph{{{_text(block.title)}}}"
            return "\\begin{quote}\\small\n" + "\\\\*\n".join([title, *lines]) + "\n\\end{quote}"
        case Shaded():
            return _block(block.as_diff())
        case Command():
            text = _breakable(block.text).replace("'", r"\textquotesingle{}")
            return rf"\begin{{flushleft}}\small\ttfamily {text}\end{{flushleft}}"
    return _breakable(block.text)


def _cell(cell: Cell, with_interval: bool) -> str:
    text = rf"\textbf{{{_text(cell.text)}}}" if cell.best else _text(cell.text)
    symbols = cell.marks.replace("\N{DAGGER}", r"\dagger")
    marks = symbols and rf"\rlap{{$^{{{symbols}}}$}}"
    interval = cell.interval and rf"{{\footnotesize {cell.interval.replace('−', '$-$')}}}"
    return f"{text}{marks} & {interval}" if with_interval else text + marks


def _diff(pairs: Sequence[tuple[str, str]]) -> str:
    def words(said: str, written: str) -> str:
        if said == written:
            return said
        lost, added = said and rf"\lost{{{said}}}", written and rf"\added{{{written}}}"
        return f"{lost} {added}".strip()

    return "\n".join(words(_text(said), _text(written)) for said, written in pairs)
