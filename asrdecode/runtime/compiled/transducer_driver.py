"""Running the compiled transducer search in place of `driver.drive`. Torch runs the network."""

from collections.abc import Callable

import numpy as np
import torch

from asrdecode.core.states import select, tensors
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
        for clip in range(len(rows)):
            ints, floats, running = old.ints[clip], old.floats[clip], False
            for slot in range(len(ints)):
                running |= rows[clip, slot] != NONE
            if not len(log_probs):
                scoring.load(scorers, nodes, ints[0, NODE], settings.blank)
            elif not running:
                continue
            else:
                joint_output = log_probs, duration_log_probs, rows[clip]
                count = expand(*joint_output, clip, settings, old, room, scorers, nodes)
                merge(room, count, settings.merge)
                prune(count, clip, settings.margin, old, room, scorers.part[FIRST_LIST], nodes)
                rest = room, scorers, nodes, watch, pointers, to_predict[predicted:]
                predicted += commit(clip, settings, old, new, *rest)
                for slot in range(len(ints)):
                    copy(new.ints[clip, slot], ints[slot])
                    copy(new.floats[clip, slot], floats[slot])
                halt(clip, limits[clip], old, watch, stopped[clip])
                steps[clip] += 1

            earliest = limits[clip]
            for slot in range(len(ints)):
                if floats[slot, ACOUSTIC] > NEG_INF:
                    earliest = min(earliest, ints[slot, FRAME])
            for slot in range(len(ints)):
                rows[clip, slot] = NONE
                if earliest == limits[clip]:
                    copy(floats[slot, PARTS:], closed[clip, slot])
                    scoring.close(scorers, nodes, ints[slot, NODE], closed[clip, slot])
                elif floats[slot, ACOUSTIC] > NEG_INF and ints[slot, FRAME] == earliest:
                    to_join[joined, 0], to_join[joined, 1] = clip, earliest
                    to_join[joined, 2], rows[clip, slot] = ints[slot, NODE], joined
                    joined += 1
        return predicted, joined

    return step


def drive(search: TransducerBeam, state: None = None, finished: None = None) -> list[Trellis]:
    """Search a batch, by turns in the kernel and in the model's networks."""
    limits, width, parts = search.encoded.lengths.numpy(), search.width, len(search.scorers.parts)
    batch, vocab = len(limits), len(search.scorers.batch.vocabulary)
    stride = 2 * width  # the nodes of one utterance
    scorers, states = scoring.compile_scorers(search.scorers, search.scorers.initial, batch)
    nodes = Nodes.of(batch * stride, vocab, scorers)
    watch = Watch.of(search.scorers, batch * stride)
    nodes.states[:-1:stride] = states
    beam = Beams(
        np.zeros((batch, width, 4), np.int64), np.zeros((batch, width, PARTS + parts), "f")
    )
    beam.ints[:, :, NODE] = stride * np.arange(batch)[:, None]
    beam.floats[:, 1:, ACOUSTIC] = NEG_INF
    beams, rows = (beam, Beams._make(map(np.copy, beam))), np.full((batch, width), NONE)
    fixed = rows, limits, _settings(search), beams, Room.of(width, len(search.durations))
    work = tuple(np.zeros((2, batch * width, 3), np.int64))
    final = np.zeros(batch, np.int64), np.zeros((batch, width, parts), "f"), rows > 0

    to_predict, to_join = map(torch.from_numpy, work)
    predictor = select(search.head.start_predictor(1), to_join.new_zeros(batch * stride))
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
            predictions = search.head.predict(select(predictor[1], parents), tokens)
            for stored_rows, new_rows in zip(tensors(predictor), tensors(predictions), strict=True):
                stored_rows.index_copy_(0, targets, new_rows)
        utterance, frame, node = to_join[:joined].T
        joint = search.joint(utterance, frame, predictor[0].index_select(0, node))
        outputs = [output.detach().float().contiguous().numpy() for output in joint]

    steps, closed, stopped = map(torch.from_numpy, final)
    acoustic = torch.from_numpy(beam.floats[:, :, ACOUSTIC])
    hashes, never = torch.from_numpy(beam.ints[:, :, HASH]), torch.zeros_like(stopped)
    ended = FinalBeam(acoustic, closed, acoustic + closed.sum(2), never, stopped)
    fields = [torch.from_numpy(np.stack(field, 1)) for field in zip(*taken, strict=True)]
    trellises = []
    for row, last in enumerate(zip(*search.merged(ended, hashes), strict=True)):
        path = (field[row, 1 : steps[row] + 1] for field in fields)  # the first call took no step
        trellises.append(Trellis(Backpointers(*path), FinalBeam(*last)))
    return trellises


def _settings(search: TransducerBeam) -> Settings:
    """Gather what the kernels need to know of this search."""
    strategy, speech = search.strategy, (NONE, 0.0, np.zeros((0, 0), np.float32))
    for part, member in enumerate(search.scorers.scorers):
        if type(member.owner) is SpeechBonus:
            speech = part, float(member.weight), member.initial.heard.numpy()
    margin = float(strategy.diversity_margin if search.diverse else 0)
    rules = int(search.blank), strategy.max_symbols, MERGES.index(strategy.merge), margin
    return Settings(*rules, float(search.scorers.frame_seconds), search.durations.numpy(), *speech)
