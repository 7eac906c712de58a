"""Speculative decoding: a small model drafts, and the large one checks many tokens at once."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.errors import check_integer
from asrdecode.core.result import Result
from asrdecode.core.states import select
from asrdecode.decoding.second_model import check_model_name
from asrdecode.guards.audio import AudioGuard
from asrdecode.models.base import Model
from asrdecode.scorers.automata import spellings_of
from asrdecode.scorers.base import Setup
from asrdecode.search.autoregressive import AttentionGreedy
from asrdecode.search.backtrace import NO_TOKEN, Backpointers
from asrdecode.search.base import SearchState
from asrdecode.search.strategies import Greedy, Strategy

# What it costs to align the text with the draft. A token that differs mostly stands for the
# draft's, but a mark does not.
_RESPELLED, _REPLACED, _ADDED_MARK = 0.1, 0.9, 0.4


class Ahead(NamedTuple):
    """What the last call of the model gave. Tensors have a row for each utterance."""

    fed: Tensor  # [batch, n], the token that was to be fed, and the drafted ones after it
    log_probs: Tensor  # [batch, n, vocab], after each of them
    used: Tensor  # [batch, 1], how many of them the text has followed
    distance: Tensor  # [batch, draft + 1], from the text to each prefix of the draft


class SpeculativeSearch(AttentionGreedy):
    """Greedy search that takes each step's log-probabilities from an earlier call, if it can.

    An utterance whose text leaves the draft waits until all have, and then the model reads on from
    the best-matching place in each draft. The cache in the state is the decoder's with an `Ahead`.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        batch, size = self.scorers.batch, self.strategy.draft_tokens
        languages = self.head.languages or batch.languages
        clips = [
            replace(utterance, lang=language, hotwords=())
            for utterance, language in zip(batch.utterances, languages, strict=True)
        ]
        drafts = [[*draft, *[self.head.eos] * size] for draft in self.strategy._drafter(clips)]
        self.drafts = pad_sequence(list(map(torch.tensor, drafts)), True, self.head.eos).to(
            self.device
        )
        self.spelling = torch.as_tensor(spellings_of(batch.vocabulary).of_token, device=self.device)
        self.is_mark = _marks(batch.vocabulary).to(self.device)
        self.places = torch.arange(self.drafts.shape[1] - size + 1, device=self.device)

    def start(self) -> SearchState:
        state = super().start()
        nothing, distance = state.frame[:, :0], self.places.float().expand(len(state.frame), -1)
        ahead = Ahead(nothing, nothing[:, :, None], state.frame, distance)
        return state._replace(own=state.own._replace(cache=(state.own.cache, ahead)))

    def select(self, state: SearchState, utterances: Tensor) -> SearchState:
        cache, ahead = state.own.cache
        kept = super().select(state._replace(own=state.own._replace(cache=cache)), utterances)
        cache = kept.own.cache, select(ahead, utterances)
        return kept._replace(own=kept.own._replace(cache=cache))

    def reserve(self, state: SearchState, steps: int) -> SearchState:
        return state

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        (cache, ahead), token = state.own.cache, state.own.token
        expected = torch.cat([ahead.fed, token * 0 + NO_TOKEN], 1).gather(1, ahead.used)
        ready = (expected == token) & ~self.done(state)[:, None]
        if not ready.any():
            cache, ahead = self.read_ahead(state)
            ready = ~self.done(state)[:, None]
        rows, place = torch.arange(len(token), device=self.device), ahead.used[:, 0] * ready[:, 0]
        state, pointers = self.write(state, None, ahead.log_probs[rows, place], ready)
        ahead = ahead._replace(
            used=ahead.used + ready, distance=self.follow(state, ahead, pointers)
        )
        return state._replace(own=state.own._replace(cache=(cache, ahead))), pointers

    def read_ahead(self, state: SearchState) -> tuple[Any, Ahead]:
        cache, ahead = state.own.cache
        if count := ahead.fed.shape[1]:
            cache = self.head.rewind(cache, count - ahead.used[:, 0])
        offsets = torch.arange(self.strategy.draft_tokens, device=self.device)
        drafted = self.drafts[state.utterance, ahead.distance.argmin(1, keepdim=True) + offsets]
        fed = torch.cat([state.own.token, drafted], 1)
        cache, log_probs = self.head.step(cache, fed[:, None])
        return cache, Ahead(fed, log_probs[:, 0], ahead.used * 0, ahead.distance)

    def follow(self, state: SearchState, ahead: Ahead, pointers: Backpointers) -> Tensor:
        """Give the next row of the table of edit distances, for utterances that wrote a token."""
        token, before = state.own.token, ahead.distance
        draft = self.drafts[state.utterance[:, 0], : len(self.places) - 1]
        alike = self.spelling[draft] == self.spelling[token]
        swap = torch.where(alike, _RESPELLED * (draft != token), _REPLACED)
        after = before + torch.where(self.is_mark[token], _ADDED_MARK, 1.0)
        after[:, 1:] = after[:, 1:].minimum(before[:, :-1] + swap)
        after = (after - self.places).cummin(1).values + self.places
        return torch.where(pointers.token == NO_TOKEN, before, after)


@lru_cache(maxsize=2)
def _marks(vocabulary: Any) -> Tensor:
    """Say of each token whether it holds no letter, digit or part of one."""
    texts = (piece.decode(errors="replace") for piece in vocabulary.pieces)
    return torch.tensor(
        ["\ufffd" not in text and not any(map(str.isalnum, text)) for text in texts]
    )


class _Drafter:
    """Gives each clip's draft in the target model's tokens. One that fails is empty."""

    def __init__(self, small: Model, target: Model, make_recognizer: Callable[..., Any]) -> None:
        guard = AudioGuard(decode_on=False, no_speech=False)
        self.recognizer = make_recognizer(small.as_draft(), Greedy(), guard=guard)
        self.target = target
        self.same_tokens = small.vocabulary == target.vocabulary

    def __call__(self, clips: list[Any]) -> list[list[int]]:
        drafts: list[list[int]] = [[] for _ in clips]
        for batch in self.recognizer.encode(clips, on_error=lambda *_: None):
            for clip, result in zip(batch.clips, self.recognizer.decode(batch), strict=True):
                drafts[clip.index] = self._tokens(result)
        return drafts

    def _tokens(self, result: Result) -> list[int]:
        if self.same_tokens and result.nbest:
            return [token.id for token in result.nbest[0].tokens]
        text = result.text
        return self.target.tokenize(text.capitalize() if text.isupper() or text.islower() else text)


@dataclass(frozen=True, kw_only=True)
class Speculative(Strategy):
    """Greedy search for an attention model, made faster by a smaller model's draft.

    The idea is that of Leviathan et al. (2023, arXiv 2211.17192). Here the small model transcribes
    the whole clip once, so it may be of any kind and have any tokenizer. The large model reads
    several drafted tokens in one call, and keeps those that it would have written itself. Scorers
    and guards work as in greedy search. It also has the arguments of `Strategy`.

    Args:
        draft: A `Model`, a checkpoint, or a name that `model=` takes, such as whisper_tiny.
        draft_tokens: How many drafted tokens one call checks.

    Examples:
        >>> fast = asrdecode.Recognizer(whisper, asrdecode.Speculative(draft=model))
        >>> plain = asrdecode.Recognizer(whisper, asrdecode.Greedy())
        >>> fast.transcribe("call.wav").text == plain.transcribe("call.wav").text
        True
    """

    searches = {"attention": SpeculativeSearch}

    draft: str | Path | Model
    draft_tokens: int = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        check_model_name("search.draft", self.draft)
        check_integer("search.draft_tokens", self.draft_tokens, 1, 256)

    def prepare(self, setup: Setup) -> Strategy:
        prepared = copy.copy(self)
        small = setup.load_model(self.draft)
        vars(prepared)["_drafter"] = _drafter(small, setup.model, setup.recognizer)
        return prepared


_drafter = lru_cache(maxsize=1)(_Drafter)
