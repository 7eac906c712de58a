"""The tree of a beam's tokens, against walking its trellis back from every cell."""

import pytest
import torch

from asrdecode.decoding.confidence.token_tree import END, TokenTree
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam, Trellis


def random_trellis(steps, width, silent_share):
    parent, token = torch.randint(width, (steps, width)), torch.randint(5, (steps, width))
    parent[:1] = 0
    token[torch.rand(steps, width) < silent_share] = NO_TOKEN
    scores = -torch.rand(steps, width), torch.randn(steps, width, 2)
    rank, no = torch.zeros(width), torch.zeros(width, dtype=torch.bool)
    rank[-1] = -torch.inf
    return Trellis(
        Backpointers(parent, token, *scores, parent, parent), FinalBeam(rank, rank, rank, no, no)
    )


def walked_back(trellis, steps, slot):
    """Give the tokens and the score of the hypothesis that `slot` held after so many steps."""
    pointers, tokens, score = trellis.pointers, (), 0.0
    for step in reversed(range(steps)):
        score += pointers.log_prob[step, slot].item()
        if (token := pointers.token[step, slot].item()) != NO_TOKEN:
            tokens, score = (token, *tokens), score + pointers.gains[step, slot].sum().item()
        slot = pointers.parent[step, slot].item()
    return tokens, score


def descendants(tree, node, tokens=(), lead=0.0):
    for child in tree.children(node):
        reached = (*tokens, tree.tokens[child]), lead + tree.leads[child]
        yield reached
        yield from descendants(tree, child, *reached)


@pytest.mark.parametrize("silent_share", [0, 0.5, 0.9, 1])
@pytest.mark.parametrize("steps", [1, 2, 30])
def test_it_holds_every_hypothesis_with_its_lead_over_the_path(steps, silent_share):
    torch.manual_seed(steps)
    trellis = random_trellis(steps, 4, silent_share)
    tree, path = TokenTree(trellis, 1), trellis.slots_to(1)
    assert [tree.tokens[node] for node in tree.path[1:]] == [*trellis.hypothesis(1).tokens, END]

    def against_path(steps, slot, *ending):
        tokens, score = walked_back(trellis, steps, slot)
        return (*tokens, *ending), score - walked_back(trellis, steps, path[steps])[1]

    writers = (trellis.pointers.token != NO_TOKEN).nonzero().tolist()
    expected = [against_path(step + 1, slot) for step, slot in writers]
    expected += [against_path(steps, slot, END) for slot in range(3)]
    assert sorted(descendants(tree, tree.path[0])) == [
        (tokens, pytest.approx(lead, abs=1e-4)) for tokens, lead in sorted(expected)
    ]
