"""Two memories of what a group has said: its latest text, and its names."""

from collections.abc import Sequence
from dataclasses import replace

from asrdecode.core.errors import check_integer, check_number
from asrdecode.core.result import RUN_ON_FLAGS, Attempt, Result
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Memory
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.text.plain_words import split_words
from asrdecode.text.scripts import join_words

_FAULTS = RUN_ON_FLAGS | {"no_text"}
_SHORTEST_NAME = 4  # letters


class EarlierText(Memory):
    """A policy that prompts an attention model with the last words of the group's earlier clips.

    A clip that then loops or leaves speech out is decoded again without them, and a text that has
    such a fault prompts no other.

    Args:
        words: How many words the prompt holds at most.

    Examples:
        >>> clips = [asrdecode.Utterance(name, "call.wav", speaker="ann") for name in "ab"]
        >>> memory = asrdecode.EarlierText()
        >>> recognizer = asrdecode.Recognizer(whisper, retries=[memory], group_by="speaker")
        >>> first, second = recognizer.transcribe_all(clips)
    """

    kinds = ("attention",)

    def __init__(self, words: int = 50) -> None:
        check_integer("memory.words", words)
        self.words = words

    def start(self) -> None:
        """Begin a group with no text."""
        self._said: list[str] = []

    def first(self, request: Request) -> Request:
        """Put the earlier words after any context that the request has."""
        context = join_words([request.prompt.context, *self._said])
        return replace(request, prompt=request.prompt._replace(context=context))

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        """Ask for a search without the earlier words, if they may have caused a fault."""
        first = attempts[0]
        if len(attempts) > 1 or not self._said or _FAULTS.isdisjoint(first.result.flags):
            return None
        context = first.request.prompt.context.removesuffix(join_words(self._said)).strip()
        prompt = first.request.prompt._replace(context=context)
        return replace(first.request, prompt=prompt, reason="no_context")

    def remember(self, result: Result) -> None:
        """Keep the latest words."""
        said = [*self._said, *(word.text for word in result.words)]
        self._said = said[-self.words :] if _FAULTS.isdisjoint(result.flags) else []


class HeardNames(Memory):
    """A policy that makes hotwords of the rare words that a group's earlier clips surely had.

    A rare word is one that comes less than once in a million words of its language, as most names
    do. Its probability is the model's own, to which no list adds.

    Args:
        above: The least acoustic probability at which a word counts as surely heard.
        names: How many of the latest names are kept.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, retries=[asrdecode.HeardNames()])
        >>> result = recognizer.transcribe("talk.mp3")
    """

    def __init__(self, above: float = 0.7, names: int = 100) -> None:
        check_number("memory.above", above, 0, 1)
        check_integer("memory.names", names)
        self.above, self.names, self._graph = above, names, HotwordGraph()

    def start(self) -> None:
        """Begin a group with no names."""
        self._heard: list[str] = []

    def first(self, request: Request) -> Request:
        """Give the names to the recogniser's graph if it reads rows' lists, or to a new one."""
        graphs = [part for part in request.scorers.values() if type(part) is HotwordGraph]
        if any(graph.lists.per_utterance and graph.weight != 0 for graph in graphs):
            return replace(request, hotwords=(*request.clip.utterance.hotwords, *self._heard))
        scorers = {**request.scorers, "heard_names": self._graph}
        return replace(request, scorers=scorers, hotwords=tuple(self._heard))

    def remember(self, result: Result) -> None:
        """Add a result's sure and rare words."""
        names = [
            name
            for word in result.words
            if word.evidence and word.evidence.frequency == 0 and word.acoustic_prob >= self.above
            for name in split_words(word.text)
            if len(name) >= _SHORTEST_NAME
        ]
        older = [name for name in self._heard if name not in names]
        self._heard = [*older, *dict.fromkeys(names)][-self.names :]
