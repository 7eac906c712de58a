"""The pass that makes each n-best list one of different words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.passes.base import Pass
from asrdecode.decoding.request import Request, share_a_batch
from asrdecode.decoding.searcher import Searcher
from asrdecode.models.base import Model
from asrdecode.search.strategies import for_a_longer_list
from asrdecode.text.words import said_words


class DistinctLists(Pass):
    """Keeps the best spelling of each text, and fills a list that is then too short.

    A beam's hypotheses often differ only in case and punctuation. The rest of the list then comes
    from a wider search, which cannot replace the best text and so is no attempt.
    """

    def __init__(self, searcher: Searcher, wanted: int) -> None:
        self.searcher, self.wanted = searcher, wanted

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        lists = [distinct(result.nbest) for result in results]
        pending = {
            row: request
            for row, result in enumerate(results)
            if len(lists[row]) < self.wanted and (request := self._wider(result, batch, row))
        }
        while pending:
            first = next(iter(pending.values()))
            rows = [row for row, request in pending.items() if share_a_batch(request, first)]
            outputs = self.searcher.run(batch.select(rows).encoded, [*map(pending.pop, rows)])
            for row, output in zip(rows, outputs, strict=True):
                lists[row] = _filled(lists[row], output.hypotheses)[: self.wanted]
        return [replace(result, nbest=nbest) for result, nbest in zip(results, lists, strict=True)]

    def _wider(self, result: Result, batch: EncodedBatch, row: int) -> Request | None:
        """Give the wider request, unless a policy has made the text other than one search's."""
        kept, *others = (attempt for attempt in result.attempts if attempt.kept)
        best, request = result.nbest[0], kept.request
        text = self.searcher.model.vocabulary.decode([token.id for token in best.tokens])
        is_other_audio = request.encoder or request.clip is not batch.clips[row]
        if others or is_other_audio or text != kept.text:
            return None
        if not best.text or best.looped or best.truncated:
            return None
        search = for_a_longer_list(request.search, self.wanted)
        prompt = request.prompt._replace(language=kept.language)
        return replace(request, search=search, prompt=prompt, final=True) if search else None


def distinct(hypotheses: Iterable[Hypothesis]) -> tuple[Hypothesis, ...]:
    """Keep the first of the hypotheses that have the same words, which then counts for all."""
    firsts: dict[tuple[str, ...], Hypothesis] = {}
    for hypothesis in hypotheses:
        first = firsts.get(words := said_words(hypothesis.text))
        firsts[words] = (
            replace(first, count=first.count + hypothesis.count) if first else hypothesis
        )
    return tuple(firsts.values())


def _filled(nbest: Sequence[Hypothesis], wider: Sequence[Hypothesis]) -> tuple[Hypothesis, ...]:
    """Add a wider search's other texts in order of rank. None is ranked above the best."""
    best, *others = nbest
    known = {said_words(hypothesis.text) for hypothesis in nbest}
    for hypothesis in distinct(wider):
        is_whole = not (hypothesis.looped or hypothesis.truncated)
        if is_whole and said_words(hypothesis.text) not in known:
            others.append(replace(hypothesis, count=1, rank=min(_rank(hypothesis), _rank(best))))
    return best, *sorted(others, key=_rank, reverse=True)


def _rank(hypothesis: Hypothesis) -> float:
    return hypothesis.score if hypothesis.rank is None else hypothesis.rank
