"""What a text earns from the hotword graph, and what it should earn by a plain matcher."""

import re

import torch

from asrdecode import Batch, HotwordGraph, Setup, Vocabulary
from asrdecode.scorers.hotwords.bonus import Schedule

WEIGHT, HEAD = 1.25, 2.0
LINEAR = {"weight": WEIGHT, "head": HEAD, "cap": 1000, "lend": 1, "cooldown": 0}
LINEAR["frequencies"] = False
CPU = torch.device("cpu")
HAN, THAI = "北京大", "กข"


def scheduled(phrases=(), **options):
    """A graph in one pass whose schedule is this one, with a nat a letter, and not the model's."""
    changes = {"unit": 1} | {key: options.pop(key) for key in Schedule._fields if key in options}
    graph = HotwordGraph(phrases, shortlist=False, **options)
    graph._schedule_of = lambda setup: Schedule.of(setup)._replace(**changes)
    return graph


def plain_credit(phrases, text, cap=1000):
    """Leftmost, longest matches, found with regular expressions on characters."""

    def words(text):
        return re.sub(r"'+", "'", " ".join(x.strip("'") for x in re.split(r"[-. ]", text.lower())))

    def tidy(text):
        spaced = re.sub(f"'*([{HAN}])", r" \1", text)
        return " ".join(words(spaced).split())

    def expression(phrase):
        before = "" if phrase[0] in THAI else f"(?<![^ '{HAN}])"
        ending = "|e?s" * phrase[-1].isascii()
        after = "" if phrase[-1] in HAN + THAI else f"(?=(?:|'s{ending})(?![^ ]))"
        return before + re.escape(phrase) + after

    listed = sorted({tidy(phrase) for phrase in phrases}, key=len, reverse=True)
    total = 0.0
    for match in re.findall("|".join(map(expression, listed)), tidy(text)):
        letters = sum(3 if char in HAN else char != " " for char in match)
        total += WEIGHT * min(letters - 1 + HEAD * min(letters, 3) / 3, cap)
    return total


def walk(tokens, shared=(), own=(), **options):
    """The total gain after each token, and after closing."""
    pieces = sorted({*tokens, *(bytes([byte]) for byte in range(256))})
    vocabulary = Vocabulary(tuple(pieces))
    graph = scheduled(shared, **LINEAR | options)
    graph = graph.prepare(Setup(vocabulary, CPU, "ctc", greedy=False))
    # The first utterance's list must not reach the second's row.
    state = graph.start(Batch(vocabulary, CPU, ("other", "this"), (("b", "a b"), tuple(own))))
    totals = [0.0]
    heard = torch.full((2, len(pieces)), -1.0)
    for token in tokens:
        totals.append(totals[-1] + graph.weight * graph.gains(state, heard)[1, pieces.index(token)])
        state = graph.advance(state, torch.tensor([pieces.index(token)] * 2), heard[:, 0])
    return [float(x) for x in (*totals[1:], totals[-1] + graph.weight * graph.close(state)[1])]


def credit(phrases, text, **options):
    return walk([char.encode() for char in text], phrases, **options)[-1]
