"""Running the compiled transducer search in place of `driver.drive`. Torch runs the network."""

from collections.abc import Callable

import numpy as np
import torch

from asrdecode.core.states import map_tensors, select
from asrdecode.runtime.compiled import scorers as scoring
from asrdecode.runtime.compiled.guard import Watch
from asrdecode.runtime.compiled.kernels import NEG_INF, NONE, Pointers, copy, stored
from asrdecode.runtime.compiled.scorers import FIRST_LIST, Nodes, Scorers
from asrdecode.runtime.compiled.transducer import (
    ACOUSTIC,
    FRAME,
    HASH,
    MERGES,
    NODE,
    PARTS,
    Beams,
    Room,
    Settings,
    commit,
    expand,
    halt,
    merge,
    prune,
)
from asrdecode.scorers.speech import SpeechBonus
from asrdecode.search.backtrace import Backpointers, FinalBeam, Trellis
from asrdecode.search.transducer import TransducerBeam


@stored
def step_batch(sources: int) -> Callable[..., tuple[int, int]]:
    def step(
        log_probs: np.ndarray,
        duration_log_probs: np.ndarray,
        rows: np.ndarray,
        limits: np.ndarray,
        settings: Settings,
        beams: tuple[Beams, Beams],
        room: Room,
        scorers: Scorers,
        nodes: Nodes,
        watch: Watch,
        pointers: Pointers,
        work: tuple[np.ndarray, np.ndarray],
        final: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> tuple[int, int]:
        """Take a step with the joint's output, or without any only open the first nodes.

        It lists the next `work` for the predictor and for the joint, and gives how long the two
        lists are. `final` gets each utterance's steps, closed parts and stopped slots.
        """
        (old, new), (to_predict, to_join), (steps, closed, stopped), _ = beams, work, final, sources
        predicted = joined = 0
        for at in range(len(rows)):
            whole, real, running = old.whole[at], old.real[at], False
            for slot in range(len(whole)):
                running |= rows[at, slot] != NONE
            if not len(log_probs):
                scoring.load(scorers, nodes, whole[0, NODE], settings.blank)
            elif not running:
                continue
            else:
                given = log_probs, duration_log_probs, rows[at]
                count = expand(*given, at, settings, old, room, scorers, nodes)
                merge(room, count, settings.merge)
                prune(count, at, settings.margin, old, room, scorers.part[FIRST_LIST], nodes)
                rest = room, scorers, nodes, watch, pointers, to_predict[predicted:]
                predicted += commit(at, settings, old, new, *rest)
                for slot in range(len(whole)):
                    copy(new.whole[at, slot], whole[slot])
                    copy(new.real[at, slot], real[slot])
                halt(at, limits[at], old, watch, stopped[at])
                steps[at] += 1

            earliest = limits[at]
            for slot in range(len(whole)):
                if real[slot, ACOUSTIC] > NEG_INF:
                    earliest = min(earliest, whole[slot, FRAME])
            for slot in range(len(whole)):
                rows[at, slot] = NONE
                if earliest == limits[at]:
                    copy(real[slot, PARTS:], closed[at, slot])
                    scoring.close(scorers, nodes, whole[slot, NODE], closed[at, slot])
                elif real[slot, ACOUSTIC] > NEG_INF and whole[slot, FRAME] == earliest:
                    to_join[joined, 0], to_join[joined, 1] = at, earliest
                    to_join[joined, 2], rows[at, slot] = whole[slot, NODE], joined
                    joined += 1
        return predicted, joined

    return step


def drive(search: TransducerBeam, state: None = None, finished: None = None) -> list[Trellis]:
    limits, width, parts = search.encoded.lengths.numpy(), search.width, len(search.scorers.parts)
    batch, own, vocab = len(limits), 2 * width, len(search.scorers.batch.vocabulary)
    scorers, states = scoring.compile_scorers(search.scorers, search.scorers.initial, batch)
    nodes, watch = Nodes.of(batch * own, vocab, scorers), Watch.of(search.scorers, batch * own)
    nodes.states[:-1:own] = states
    beam = Beams(
        np.zeros((batch, width, 4), np.int64), np.zeros((batch, width, PARTS + parts), "f")
    )
    beam.whole[:, :, NODE], beam.real[:, 1:, ACOUSTIC] = own * np.arange(batch)[:, None], NEG_INF
    beams, rows = (beam, Beams._make(map(np.copy, beam))), np.full((batch, width), NONE)
    fixed = rows, limits, _settings(search), beams, Room.of(width, len(search.durations))
    work = tuple(np.zeros((2, batch * width, 3), np.int64))
    final = np.zeros(batch, np.int64), np.zeros((batch, width, parts), "f"), rows > 0

    to_predict, to_join = map(torch.from_numpy, work)
    predictor = select(search.head.start_predictor(1), to_join.new_zeros(batch * own))
    outputs, taken = [np.zeros((0, 0), np.float32)] * 2, []
    while True:
        taken.append(pointers := Pointers.of(batch, width, parts))
        predicted, joined = step_batch(
            *outputs, *fixed, scorers, nodes, watch, pointers, work, final
        )
        if not joined:
            break
        if predicted:
            parents, tokens, targets = to_predict[:predicted].T.contiguous()
            found = search.head.predict(select(predictor[1], parents), tokens)
            map_tensors(lambda x, y, at=targets: x.index_copy_(0, at, y), predictor, found)
        utterance, frame, node = to_join[:joined].T
        joint = search.joint(utterance, frame, predictor[0].index_select(0, node))
        outputs = [x.detach().float().contiguous().numpy() for x in joint]

    steps, closed, stopped = map(torch.from_numpy, final)
    acoustic, hashes = (
        torch.from_numpy(beam.real[:, :, ACOUSTIC]),
        torch.from_numpy(beam.whole[:, :, HASH]),
    )
    ended = FinalBeam(
        acoustic, closed, acoustic + closed.sum(2), torch.zeros_like(stopped), stopped
    )
    fields = [torch.from_numpy(np.stack(field, 1)) for field in zip(*taken, strict=True)]
    return [
        Trellis(Backpointers._make(x[at, 1 : steps[at] + 1] for x in fields), FinalBeam(*last))
        for at, last in enumerate(zip(*search.merged(ended, hashes), strict=True))
    ]


def _settings(search: TransducerBeam) -> Settings:
    strategy, speech = search.strategy, (NONE, 0.0, np.zeros((0, 0), np.float32))
    for at, member in enumerate(search.scorers.scorers):
        if type(member.owner) is SpeechBonus:
            speech = at, float(member.weight), member.initial.heard.numpy()
    margin = float(strategy.diversity_margin if search.diverse else 0)
    rules = int(search.blank), strategy.max_symbols, MERGES.index(strategy.merge), margin
    return Settings(*rules, float(search.scorers.frame_seconds), search.durations.numpy(), *speech)
