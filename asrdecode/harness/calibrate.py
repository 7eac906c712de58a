"""Choosing a scorer's settings on a labelled set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_integer, check_number, first_few, log
from asrdecode.core.result import Result
from asrdecode.data.inputs import read_manifest
from asrdecode.data.utterance import Utterance
from asrdecode.harness.evaluate import Progress
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.totals import Totals
from asrdecode.harness.trials import Objective, Settings, Trial, choose, combinations
from asrdecode.recognizer import Recognizer

_FACTORS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)  # of the scorer's own weight
_BUDGET = 5

Grid = Mapping[str, Sequence[float] | None]


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` found: every trial of a scorer's settings, and the best one.

    A trial has its `settings` and its `metrics`. Those are as in a run's metrics.json, without
    times, and phrases gained and lost are counted against weight 0.

    Args:
        scorer: The name of the scorer that was varied.
        trials: All trials. The first has weight 0.
        best: The trial to use.
        allowed_false_insertions: The most that the budget allows on this set. It is None where the
            scorer has no list of phrases, and the lowest WER is best.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, scorers={"lm": asrdecode.NgramLM("lm.arpa")})
        >>> chosen = asrdecode.calibrate(recognizer, "dev.jsonl", grid={"weight": [0.3]})
        >>> tuned = recognizer.with_scorer(chosen.scorer, **chosen.best.settings)
    """

    scorer: str
    trials: tuple[Trial, ...]
    best: Trial
    allowed_false_insertions: int | None


def calibrate(
    recognizer: Recognizer,
    manifest: str | Path,
    *,
    scorer: str | None = None,
    grid: Grid | None = None,
    budget: float = _BUDGET,
    normalizer: str = "basic",
    limit: int | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Choose a scorer's settings by decoding a labelled set with every combination in a grid.

    For a hotword scorer, the best trial finds the most listed phrases within `budget`. For any
    other it has the lowest WER. A short clip is encoded only once.

    Args:
        recognizer: The recogniser that holds the scorer.
        manifest: The set, in any form that `read_manifest` takes. Every row needs a text.
        scorer: The name of the scorer to vary. It is needed only if there are several.
        grid: Values for attributes of the scorer. By default the weight runs from a quarter of its
            own to twice it. Weight 0 is always tried.
        budget: The false insertions per 100 utterances that are allowed beyond those at weight 0.
        normalizer: How texts are normalised before they are compared, as for `run`.
        limit: How many of the first rows to use. None is all.
        progress: A function that is told how many decodings are done, and their total.

    Examples:
        >>> scorers = {"names": asrdecode.HotwordGraph(["Melchizedek"])}
        >>> recognizer = asrdecode.Recognizer(model, scorers=scorers)
        >>> calibration = asrdecode.calibrate(recognizer, "dev.jsonl", grid={"weight": [1, 2]})
        >>> [trial.settings["weight"] for trial in calibration.trials]
        [0, 1, 2]
    """
    name = _choose_scorer(recognizer, scorer)
    check_grid(grid or {}, budget)
    utterances = labelled_utterances(Path(manifest), limit)
    has_list = hasattr(recognizer.scorers[name], "lists")
    if budget != _BUDGET and not has_list:
        raise InputError(f"budget is for hotwords, and the scorer {name} has no list")

    def measure(points: Sequence[Settings]) -> list[dict[str, Any]]:
        variants = [recognizer.with_scorer(name, **point) for point in points]
        metrics = _side_by_side(variants, utterances, normalizer, progress)
        if metrics[0]["wer"] is None:
            raise InputError(f"{manifest}: no clip that could be decoded has words in its text")
        if has_list and not metrics[0]["hotwords_said"]:
            raise InputError("no reference holds a listed phrase, so there is nothing to recover")
        return metrics

    objective = Objective("hotwords_found", budget) if has_list else Objective("wer")
    trials, best = choose(
        name, _points(recognizer.scorers[name].weight, grid or {}), measure, objective
    )
    return Calibration(name, trials, best, objective.allowed_false_insertions(trials))


def _side_by_side(
    recognizers: Sequence[Recognizer],
    utterances: Sequence[Utterance],
    normalizer: str,
    progress: Progress | None,
) -> list[dict[str, Any]]:
    """Decode each batch with all recognisers in turn, and give their metrics against the first."""
    baseline, done = recognizers[0], 0
    evaluator = Evaluator(normalizer, baseline.hotwords)
    totals = [Totals(normalizer) for _ in recognizers]
    for batch, decode in _batches(baseline, utterances):
        for recognizer, total in zip(recognizers, totals, strict=True):
            results = decode(recognizer)
            if recognizer is baseline:
                evaluator.baseline = {result.id: result.text for result in results}
            for utterance, result in zip(batch, results, strict=True):
                row = evaluator.row(utterance, result.text, result.duration, result.error)
                total.add_row(row | {"words": list(map(vars, result.words))})
                done += 1
                if progress:
                    progress(done, len(recognizers) * len(utterances))
    return [total.scores() for total in totals]


def _batches(
    recognizer: Recognizer, utterances: Sequence[Utterance]
) -> Iterator[tuple[list[Utterance], Callable[[Recognizer], list[Result]]]]:
    """Yield each batch, and how any recogniser decodes it. A long clip is encoded each time."""

    def leave_out(index: int, result: Result) -> None:
        log.warning(f"{result.id} is left out: {result.error}")

    if recognizer.pipeline.grouping:  # a group's clips depend on one another
        yield list(utterances), partial(Recognizer.transcribe_all, clips=utterances)
        return
    short = []
    for utterance in utterances:
        if _is_long(recognizer, utterance):
            yield [utterance], partial(Recognizer.transcribe_all, clips=[utterance])
        else:
            short.append(utterance)
    for batch in recognizer.encode(short, leave_out):
        yield batch.utterances, partial(Recognizer.decode, batch=batch)


def _is_long(recognizer: Recognizer, utterance: Utterance) -> bool:
    try:
        return recognizer.is_long(recognizer.model.clip_seconds(utterance))
    except InputError:  # encoding will say what is wrong with it
        return False


def check_grid(grid: Grid, budget: float) -> None:
    check_number("budget", budget, 0)
    for key, values in grid.items():
        if values is None and key == "weight":
            continue
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"grid.{key} must be a list, such as [0.5,1,2], not {values!r}")
        for value in values:
            check_number(f"each of grid.{key}", value)


def labelled_utterances(manifest: Path, limit: int | None) -> list[Utterance]:
    check_integer("data.limit", limit, or_none=True)
    utterances = list(islice(read_manifest(manifest), limit))
    if unlabelled := [clip.id for clip in utterances if clip.text is None]:
        raise InputError(f"{manifest}: calibration needs a text for {first_few(unlabelled)}")
    return utterances


def _choose_scorer(recognizer: Recognizer, name: str | None) -> str:
    active = [key for key, scorer in recognizer.scorers.items() if scorer.weight != 0]
    if name is None and not active:
        raise InputError("there is no scorer to calibrate; add hotwords=graph or lm=ngram")
    if name is None and len(active) > 1:
        raise InputError(f"say which scorer to calibrate: scorer={' or scorer='.join(active)}")
    if name is not None and name not in recognizer.scorers:
        raise InputError(f"scorer must be one of {', '.join(recognizer.scorers)}, not {name!r}")
    return name or active[0]


def _points(weight: float, grid: Grid) -> list[Settings]:
    """Give weight 0 once, since no other setting matters there, and then all combinations."""
    weights = grid.get("weight") or [float(f"{(weight or 1) * factor:.3g}") for factor in _FACTORS]
    others = {key: values for key, values in grid.items() if values and key != "weight"}
    return [{"weight": 0}, *combinations({"weight": list(filter(None, weights)), **others})]
