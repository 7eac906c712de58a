"""A CTC model's score for the start of a text, which another model writes in other tokens.

It is the prefix score of Watanabe et al. (2017), with two changes. Texts are compared letter by
letter, so the vocabularies may differ. And a text scores by its best alignment, as a loss against
the CTC model's own best path. Scaling a frame's losses down then gives that frame less say, where
a sum over alignments would come to favour the text that has the most of them.
"""

import unicodedata
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from asrdecode.core.heads import Encoded
from asrdecode.core.states import may_hold, repeat, where_rows
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.base import Batch, Scorer, Setup, Step
from asrdecode.text.plain_words import fold

_NO_LETTER, _OTHER_LETTER, _SYMBOL, _GAP = -1, -2, -3, -4
_INSIDE, _AFTER_GAP, _AT_START = range(3)  # where a text ends. A gap waits for the next letter
_ROOT, _DEAD = 0, 1  # nodes of the trie
_IMPOSSIBLE = -1e6  # finite, so that a text with more letters than frames still has a score
_LONGEST_TOKEN = 16  # letters. The rest of a longer token counts as a symbol
# The speech that a character may stand for if the CTC model lacks it, as % does for "per cent".
_SECONDS = {_OTHER_LETTER: 0.15, _SYMBOL: 0.8}
# An alignment that has got further is credited with this share of what skipping so far would cost.
# Otherwise a text would be squeezed into frames that cost little, and fall behind the audio.
_PROGRESS_CREDIT = 0.5
_MOST_MARKS = 3  # tokens without letters in a row. They are free, and would pad a text's length
_SPOKEN_MARKS = "%&@#"


class Alphabet(NamedTuple):
    """How both vocabularies are spelled, with a trie of the CTC model's tokens."""

    letters: Tensor  # [vocab, longest], of each token that the search writes
    size: int  # the number of letters
    space: int | None  # the letter for a gap between words, if the CTC model writes one
    starts_with_space: bool  # whether it writes that before a text's first word too
    arcs: Tensor  # [nodes], parent * size + letter of the arc into each node, sorted
    node: Tensor  # [ctc vocab], where each token ends. Those without letters end at the root
    level_ends: list[int]  # of the nodes at each depth


@dataclass(frozen=True, eq=False)
class Losses:
    """What each frame of a batch costs, by the trie's nodes. All hypotheses share it."""

    spelled: Tensor  # [batch, nodes, frames + 1], summed from the start, for this node's token
    begun: Tensor  # [batch, nodes, frames], for the best token that begins with this node
    is_token: Tensor  # [nodes]
    lengths: Tensor  # [batch]


class Prefix(NamedTuple):
    """Each hypothesis's alignments. Slot `n` is for a token that has its last `n` letters."""

    losses: Losses
    utterance: Tensor  # [rows]
    nodes: Tensor  # [rows, slots]
    before: Tensor  # [rows, slots, frames + 1], the score of the text up to that token, by its end
    score: Tensor  # [rows]
    place: Tensor  # [rows], `_INSIDE` a word or otherwise
    marks: Tensor  # [rows], the latest tokens that had no letter


class CtcPrefixScorer(Scorer[Prefix]):
    """Scores hypotheses by a CTC model's frames. A subclass says what those are.

    Case does not count, and punctuation is a gap. A digit, a symbol or a letter that the CTC model
    lacks stands for any short stretch of speech, at no cost.
    """

    kinds = "attention", "transducer"

    def __init__(
        self, weight: float, setup: Setup, ctc_vocabulary: Vocabulary, frame_seconds: float
    ) -> None:
        super().__init__(weight)
        self.alphabet = _alphabet(setup.vocabulary, ctc_vocabulary, setup.device)
        self.reach = {code: round(seconds / frame_seconds) for code, seconds in _SECONDS.items()}
        # A search that can wait on blanks pays for skipped speech only with its next token, and so
        # would rather stall. So it pays the credit for progress out ahead.
        self.pays_for_progress = setup.head.frame_synchronous

    @abstractmethod
    def frame_scores(self, batch: Batch) -> Encoded:
        """Give each frame's score for each of the CTC model's tokens. A frame's best has 0."""

    def start(self, batch: Batch) -> Prefix:
        losses = _losses(self.frame_scores(batch), self.alphabet)
        slots = max(len(self.alphabet.level_ends) - 1, 1)
        utterance = torch.arange(len(batch), device=batch.device)
        nodes = pad(utterance.new_full((len(batch), 1), _ROOT), (0, slots - 1), value=_DEAD)
        before = losses.spelled[:, None, _ROOT].repeat(1, slots, 1)
        zeros = torch.zeros_like(utterance)
        place = zeros + (_AFTER_GAP if self.alphabet.starts_with_space else _AT_START)
        return Prefix(losses, utterance, nodes, before, zeros.float(), place, zeros)

    def gains_at(self, state: Prefix, step: Step) -> Tensor:
        candidates: Tensor = step.candidates  # type: ignore[assignment]
        extended = self.advance(repeat(state, candidates.shape[1]), candidates.flatten())
        score = extended.score.masked_fill(extended.marks > _MOST_MARKS, -torch.inf)
        return score.view_as(candidates) - state.score[:, None]

    def advance(self, state: Prefix, tokens: Tensor, log_probs: Tensor | None = None) -> Prefix:
        spellings = self.alphabet.letters[tokens]
        is_mark = ((spellings == _GAP) | (spellings == _NO_LETTER)).all(1)
        for letters in spellings.T:
            if not may_hold(letters != _NO_LETTER):
                break
            state = self._with_space(state, (letters >= 0) & (state.place == _AFTER_GAP))
            state = where_rows(letters >= 0, self._spell, (state, letters), state)
            for code, frames in self.reach.items():
                state = where_rows(letters == code, _skip, (state, frames), state)
            is_gap = letters == _GAP
            place = state.place.masked_fill(~is_gap & (letters != _NO_LETTER), _INSIDE)
            state = state._replace(place=place.masked_fill(is_gap & (place == _INSIDE), _AFTER_GAP))
        return state._replace(marks=(state.marks + 1) * is_mark)

    def close(self, state: Prefix) -> Tensor:
        spaced = self._with_space(
            state, torch.ones_like(state.place, dtype=torch.bool)
        )  # as some models end a text
        ended = torch.maximum(state.before[:, 0], spaced.before[:, 0])
        return ended.gather(1, state.losses.lengths[state.utterance, None])[:, 0] - state.score

    def _with_space(self, state: Prefix, wanted: Tensor) -> Prefix:
        if self.alphabet.space is None:
            return state
        spaces = torch.full_like(state.place, self.alphabet.space)
        return where_rows(wanted, self._spell, (state, spaces), state)

    def _spell(self, state: Prefix, letters: Tensor) -> Prefix:
        """Add a letter to each row's text."""
        losses, utterance, arcs = state.losses, state.utterance[:, None], self.alphabet.arcs
        wanted = state.nodes * self.alphabet.size + letters.clamp(min=0)[:, None]
        nodes = torch.searchsorted(arcs[:-1], wanted)
        nodes = nodes.masked_fill(arcs[nodes] != wanted, _DEAD)
        blanks, spelled = losses.spelled[state.utterance, _ROOT], losses.spelled[utterance, nodes]

        begun = (state.before[:, :, :-1] + losses.begun[utterance, nodes]).amax(1)
        credited, frame = (begun - _PROGRESS_CREDIT * blanks[:, 1:]).max(1)
        score = credited if self.pays_for_progress else begun.gather(1, frame[:, None])[:, 0]

        # A token lasts for one frame or more, and any number of blanks follow it.
        ended = spelled[:, :, 1:] + (state.before - spelled)[:, :, :-1].cummax(2).values
        ended = ended.masked_fill(~losses.is_token[nodes, None], _IMPOSSIBLE).amax(1)
        ended = blanks + (pad(ended, (1, 0), value=_IMPOSSIBLE) - blanks).cummax(1).values
        before = torch.cat([ended[:, None], state.before[:, :-1]], 1)
        nodes = pad(nodes[:, :-1], (1, 0), value=_ROOT)
        return state._replace(nodes=nodes, before=before, score=score)


def _skip(state: Prefix, frames: int) -> Prefix:
    """Let each row's text end up to so many frames later, and start a new token there."""
    ended = pad(state.before[:, :1], (frames, 0), value=_IMPOSSIBLE).unfold(2, frames + 1, 1)
    nodes = pad(state.nodes[:, :1], (0, state.nodes.shape[1] - 1), value=_DEAD)
    return state._replace(nodes=nodes, before=torch.cat([ended.amax(3), state.before[:, 1:]], 1))


def _losses(frames: Encoded, alphabet: Alphabet) -> Losses:
    """Turn scores by token into the tables by node. Whatever has no letters counts as blank."""
    scores, nodes = frames.frames.mT, len(alphabet.arcs)
    by_node = scores.new_full((len(scores), nodes, scores.shape[2]), _IMPOSSIBLE)
    by_node.scatter_reduce_(1, alphabet.node[:, None].expand_as(scores), scores, "amax")
    is_token = alphabet.node.new_zeros(nodes, dtype=torch.bool).index_fill(0, alphabet.node, True)
    spelled = pad((by_node * is_token[:, None]).cumsum(2), (1, 0))
    ends = alphabet.level_ends
    for first, end in reversed(list(zip(ends[1:], ends[2:], strict=False))):
        parents = (alphabet.arcs[first:end, None] // alphabet.size).expand_as(by_node[:, first:end])
        by_node.scatter_reduce_(1, parents, by_node[:, first:end].clone(), "amax")
    is_padding = torch.arange(scores.shape[2], device=scores.device) >= frames.lengths[:, None]
    begun = by_node.masked_fill_(is_padding[:, None], _IMPOSSIBLE)
    return Losses(spelled, begun, is_token, frames.lengths)


def _spoken(piece: bytes) -> str:
    """Give the characters of a token that stand for sounds in lower case, and spaces for gaps."""
    return "".join(
        char if unicodedata.category(char)[0] == "S" or char in _SPOKEN_MARKS else fold(char)
        for char in piece.decode(errors="replace")  # part of a character becomes a symbol
    ).replace("'", "")


def _stand_in(char: str) -> int:
    is_letter = unicodedata.category(char)[0] in "LM" or char == "\ufffd"
    return _OTHER_LETTER if is_letter else _SYMBOL


@lru_cache(maxsize=2)
def _alphabet(written: Vocabulary, heard: Vocabulary, device: torch.device) -> Alphabet:
    """Spell both vocabularies. A letter is a character that the CTC model has a token for."""
    texts = [
        " " * piece.startswith(b" ") + _spoken(piece).replace(" ", "") for piece in heard.pieces
    ]
    spaces = {text[0] for text in texts if text.startswith(" ")}
    singles = sorted(spaces | {text[-1] for text in texts if len(text.strip()) == 1} - {"\ufffd"})
    index_of = {letter: index for index, letter in enumerate(singles)}
    texts = [text if index_of.keys() >= set(text) else "" for text in texts]
    prefixes = {text[:end] for text in texts for end in range(1, len(text) + 1)}
    node_of, arcs, level_ends = {"": _ROOT}, [-2, -1], [2]
    for depth in range(1, max(map(len, texts)) + 1):
        for prefix in sorted(prefix for prefix in prefixes if len(prefix) == depth):
            node_of[prefix] = len(arcs)
            arcs.append(node_of[prefix[:-1]] * len(singles) + index_of[prefix[-1]])
        level_ends.append(len(arcs))

    codes = index_of | {" ": _GAP}

    def spelling(piece: bytes) -> list[int]:
        letters = [codes.get(char, _stand_in(char)) for char in _spoken(piece)]
        if len(letters) > _LONGEST_TOKEN:
            letters[_LONGEST_TOKEN - 1 :] = [_SYMBOL]
        return letters + [_NO_LETTER] * (_LONGEST_TOKEN - len(letters))

    return Alphabet(
        torch.tensor(list(map(spelling, written.pieces)), device=device),
        len(singles),
        index_of.get(" "),
        any(text.startswith(" ") and text != " " for text in texts),
        torch.tensor(arcs, device=device),
        torch.tensor([node_of[text] for text in texts], device=device),
        level_ends,
    )
