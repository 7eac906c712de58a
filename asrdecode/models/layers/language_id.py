"""The language of the speech, from the token that a decoder expects in that place of its prompt."""

from collections.abc import Mapping, Sequence

import torch

from asrdecode.core.heads import Prompt
from asrdecode.models.layers.slot_cache import Audio
from asrdecode.models.layers.transformer_decoder import Transformer, forward


def language_probs(
    transformer: Transformer,
    audio: Audio,
    opening: Sequence[int],
    tokens: Mapping[str, int],
    prompts: Sequence[Prompt],
) -> list[dict[str, float]]:
    """Give each clip's probability of each language that its prompt allows, the likeliest first.

    `opening` is the prompt up to the language, and `tokens` has each language's token. A clip that
    is told its language gets none.
    """
    if all(prompt.language for prompt in prompts):
        return [{} for _ in prompts]
    device = audio.memory[0][0].device
    fed = torch.tensor([opening] * len(prompts), device=device)
    positions = torch.arange(len(opening), device=device).expand_as(fed)
    hidden = forward(
        transformer, audio, fed, positions, positions[:, :, None] >= positions[:, None]
    )
    logits = transformer.logits(hidden[:, -1])[:, list(tokens.values())].float().cpu()
    rows = []
    for prompt, row in zip(prompts, logits, strict=True):
        allowed = [not prompt.languages or language in prompt.languages for language in tokens]
        probs = row.masked_fill(~torch.tensor(allowed), -torch.inf).softmax(0).tolist()
        ranked = sorted(zip(tokens, probs, strict=True), key=lambda pair: -pair[1])
        rows.append({} if prompt.language else {name: prob for name, prob in ranked if prob})
    return rows
