"""A small ARPA file, and what LMs should give, worked out in plain Python."""

import gzip
import math
import re

import torch

from asrdecode import Batch

CPU = torch.device("cpu")
ARPA = """\\data\\
ngram 1=6
ngram 2=4
ngram 3=2

\\1-grams:
-2\t<unk>\t0
-99\t<s>\t-0.5
-0.7\t</s>\t0
-0.6\tthe\t-0.3
-0.9\tcat\t-0.2
-1.1\tcafé\t0

\\2-grams:
-0.2\t<s> the\t-0.1
-0.4\tthe cat\t-0.15
-0.8\tthe café\t0
-0.3\tcat </s>\t0

\\3-grams:
-0.1\t<s> the cat
-0.05\tthe cat </s>

\\end\\
"""


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


class PlainLM:
    """The back-off rule as the format defines it, in natural logarithms."""

    def __init__(self, path):
        self.grams = {("<unk>",): (-100.0, 0.0)}
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
            for fields in (line.rstrip("\n").split("\t") for line in lines if "\t" in line):
                self.grams[tuple(fields[1].split(" "))] = float(fields[0]), float([*fields, 0][2])

    def knows(self, word):
        return (word,) in self.grams

    def log_prob(self, history, word):
        if (*history, word) in self.grams:
            return self.grams[*history, word][0] * math.log(10)
        return self.grams.get(history, (0, 0))[1] * math.log(10) + self.log_prob(history[1:], word)

    def sentence(self, words):
        words = ("<s>", *(word if self.knows(word) else "<unk>" for word in words), "</s>")
        return sum(self.log_prob(words[:at], words[at]) for at in range(1, len(words)))


def walk(scorer, tokens, vocabulary):
    """Each token's gain, then the closing gain."""
    state, gains = scorer.start(Batch(vocabulary, CPU, ("only",))), []
    for token in tokens:
        offered = scorer.gains(state, torch.zeros(1, len(vocabulary)))
        assert offered.isfinite().all()
        gains.append(float(offered[0, token]))
        state = scorer.advance(state, torch.tensor([token]), torch.zeros(1))
    return [*gains, float(scorer.close(state))]


def words_of(line):
    return [
        w.strip("'") for w in re.findall(r"[\w']+", line.lower().replace("’", "'")) if w.strip("'")
    ]


def internal_log_prob(model, tokens, counts=lambda token: True):
    """Teacher-forced, through transformers' own joint."""
    (predicted, state), total = model.start_predictor(1), 0.0
    for token in tokens:
        logits = model.network.joint(predicted, torch.zeros_like(predicted))[0, : model.blank]
        total += float(logits.log_softmax(0)[token]) * counts(token)
        predicted, state = model.predict(state, torch.tensor([token]))
    return total
