"""What `explain` finds, and how it is put into words."""

from collections.abc import Mapping
from dataclasses import dataclass

from asrdecode.core import markup
from asrdecode.core.hypothesis import Hypothesis


@dataclass(frozen=True)
class Remedy:
    """The weights of one scorer, nearest to its own, at which a new search did better."""

    weight: float
    """Its own."""
    keeps: float | None
    """The wanted path stays in the beam through the word where it was lost."""
    wins: float | None
    """The output has the phrase, or is the reference."""


@dataclass(frozen=True)
class Explanation:
    """What `explain` found: the output beside the wanted words, and where those were lost.

    Args:
        output: The search's best hypothesis.
        wanted: The best-scoring way to write the wanted words, in any case, punctuation and tokens.
        found: Whether the output already has what was wanted.
        lost_at: The index of the first of `wanted.tokens` that the beam never held, or their count
            if only the ending was lost. It is None if the wanted words were among the hypotheses
            that the search ended with.
        remedies: Three weights for each scorer, by its name. `weight` is its own, `keeps` is the
            nearest that keeps the wanted path through the word where it was lost, and `wins` is the
            nearest that writes what was wanted. Either is None if no weight that was tried does so.
        piece: The start and the end of the piece that was examined, if the clip is a long
            recording. All times count from the recording's start.

    Example:
        >>> why = asrdecode.explain(asrdecode.Recognizer(model), "call.wav", reference="ask ann")
        >>> is_search_error = why.wanted.score > why.output.score
    """

    output: Hypothesis
    wanted: Hypothesis
    found: bool
    lost_at: int | None
    remedies: Mapping[str, Remedy]
    piece: tuple[float, float] | None = None

    def _repr_html_(self) -> str:
        parts = [markup.paragraph(" ".join(findings(self)))]
        for title, path, lost_at in paths(self):
            parts += [
                markup.paragraph(f"{title}: {path.text}"),
                markup.table(*token_table(path, lost_at)),
            ]
        return markup.block(*parts)


def paths(found: Explanation) -> list[tuple[str, Hypothesis, int | None]]:
    """Those worth showing, each with a title and where it was lost."""
    wanted = [] if found.found else [("Wanted", found.wanted, found.lost_at)]
    return [("Output", found.output, None), *wanted]


def token_table(path: Hypothesis, lost_at: int | None) -> tuple[list[str], list[list[str]]]:
    """Headings and rows."""
    rest, rows = dict(path.parts), []
    for index, token in enumerate(path.tokens):
        scores = {"acoustic": token.log_prob, **token.gains}
        rest = {name: value - scores.get(name, 0) for name, value in rest.items()}
        label = repr(token.text) + " <- lost" * (index == lost_at)
        rows.append([label, f"{token.start:.2f}", *(_score(scores.get(x, 0)) for x in rest)])
    rows.append(["blanks and ending", "", *map(_score, rest.values())])
    rows.append([f"total {path.score:.2f}", "", *map(_score, path.parts.values())])
    return ["token", "at s", *path.parts], rows


def _score(value: float) -> str:
    return f"{value:z.2f}"


def findings(found: Explanation) -> list[str]:
    lines = (
        ["This is the piece from {:.1f} to {:.1f} s.".format(*found.piece)] if found.piece else []
    )
    if found.found:
        return [*lines, "The output has what was wanted."]
    tokens, behind = found.wanted.tokens, found.output.score - found.wanted.score
    if found.lost_at is None:
        lines.append("The wanted words stayed in the beam to the end, and were outranked.")
    elif found.lost_at == len(tokens):
        lines.append("The beam held all the wanted words, but never ended with them.")
    else:
        token = tokens[found.lost_at]
        before = "".join(x.text for x in tokens[: found.lost_at]).strip()[-40:]
        place = f"after {before!r}" if before else "at the start"
        lines.append(f"The wanted path fell off the beam at {token.text!r}, {place}.")
    if behind > 0:
        lines.append(f"In the end it scores {behind:.2f} below the output.")
    else:
        wider = "; a wider beam may find it" * (found.lost_at is not None)
        lines.append(f"In the end it scores {-behind:.2f} above the output{wider}.")
    for name, remedy in found.remedies.items():
        effects = []
        if remedy.keeps not in (None, remedy.weight):
            effects.append(f"{remedy.keeps:g} keeps it through that word")
        if remedy.wins is None:
            effects.append("no weight that was tried writes it")
        else:
            effects.append(f"{remedy.wins:g} writes it")
        lines.append(f"The weight of {name} is {remedy.weight:g}: {', and '.join(effects)}.")
    return lines
