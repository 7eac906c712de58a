"""What `explain` finds, and how it is put into words."""

from collections.abc import Mapping
from dataclasses import dataclass

from asrdecode.core import markup
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Attempt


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
        attempts: Every search that the whole recogniser makes for that clip or piece.

    Examples:
        >>> why = asrdecode.explain(asrdecode.Recognizer(model), "call.wav", reference="ask ann")
        >>> is_search_error = why.wanted.score > why.output.score
    """

    output: Hypothesis
    wanted: Hypothesis
    found: bool
    lost_at: int | None
    remedies: Mapping[str, Remedy]
    piece: tuple[float, float] | None = None
    attempts: tuple[Attempt, ...] = ()

    def _repr_html_(self) -> str:
        parts = [markup.paragraph(" ".join(findings(self)))]
        for title, path, lost_at in paths(self):
            parts += [
                markup.paragraph(f"{title}: {path.text}"),
                markup.table(*token_table(path, lost_at)),
            ]
        parts.append(markup.table(*attempt_table(self)))
        return markup.block(*parts)


def paths(explanation: Explanation) -> list[tuple[str, Hypothesis, int | None]]:
    """Give the paths that are worth showing, each with a title and where it was lost."""
    wanted = [] if explanation.found else [("Wanted", explanation.wanted, explanation.lost_at)]
    return [("Output", explanation.output, None), *wanted]


def token_table(path: Hypothesis, lost_at: int | None) -> tuple[list[str], list[list[str]]]:
    """Give the headings and the rows of a table of each token's scores."""
    rest, rows = dict(path.parts), []
    for index, token in enumerate(path.tokens):
        scores = {"acoustic": token.log_prob, **token.gains}
        rest = {name: value - scores.get(name, 0) for name, value in rest.items()}
        label = f"{token.text!r} <- lost" if index == lost_at else repr(token.text)
        rows.append([label, f"{token.start:.2f}", *(_score(scores.get(name, 0)) for name in rest)])
    rows.append(["blanks and ending", "", *map(_score, rest.values())])
    rows.append([f"total {path.score:.2f}", "", *map(_score, path.parts.values())])
    return ["token", "at s", *path.parts], rows


def attempt_table(explanation: Explanation) -> tuple[list[str], list[list[str]]]:
    """Give the headings and the rows of a table of the attempts."""
    rows = [
        [
            attempt.reason,
            attempt.search,
            f"{attempt.start:.1f} to {attempt.end:.1f}",
            _score(attempt.mean_log_prob),
            ", ".join(attempt.faults),
            "yes" if attempt.kept else "",
            attempt.text,
        ]
        for attempt in explanation.attempts
    ]
    return ["attempt", "search", "at s", "mean log-prob", "faults", "kept", "text"], rows


def _score(value: float) -> str:
    return f"{value:z.2f}"


def findings(explanation: Explanation) -> list[str]:
    """Put an explanation into sentences."""
    lines = (
        ["This is the piece from {:.1f} to {:.1f} s.".format(*explanation.piece)]
        if explanation.piece
        else []
    )
    if explanation.found:
        return [*lines, "The output has what was wanted."]
    tokens, behind = explanation.wanted.tokens, explanation.output.score - explanation.wanted.score
    if explanation.lost_at is None:
        lines.append("The wanted words stayed in the beam to the end, and were outranked.")
    elif explanation.lost_at == len(tokens):
        lines.append("The beam held all the wanted words, but never ended with them.")
    else:
        token = tokens[explanation.lost_at]
        before = "".join(earlier.text for earlier in tokens[: explanation.lost_at]).strip()[-40:]
        place = f"after {before!r}" if before else "at the start"
        lines.append(f"The wanted path fell off the beam at {token.text!r}, {place}.")
    if behind > 0:
        lines.append(f"In the end it scores {behind:.2f} below the output.")
    else:
        wider = "" if explanation.lost_at is None else "; a wider beam may find it"
        lines.append(f"In the end it scores {-behind:.2f} above the output{wider}.")
    for name, remedy in explanation.remedies.items():
        effects = []
        if remedy.keeps not in (None, remedy.weight):
            effects.append(f"{remedy.keeps:g} keeps it through that word")
        if remedy.wins is None:
            effects.append("no weight that was tried writes it")
        else:
            effects.append(f"{remedy.wins:g} writes it")
        lines.append(f"The weight of {name} is {remedy.weight:g}: {', and '.join(effects)}.")
    return lines
