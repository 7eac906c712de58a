"""`effort=high`: the policies that take the most errors off a model, with no list and no text."""

from collections.abc import Sequence

from asrdecode.core.errors import log
from asrdecode.decoding.retries.adaptation import (
    Adaptation,
    EntropyMinimization,
    adaptation_obstacle,
)
from asrdecode.decoding.retries.base import Retry
from asrdecode.decoding.retries.common_words import CommonWords
from asrdecode.decoding.retries.views import Views
from asrdecode.scorers.base import Setup
from asrdecode.scorers.defaults import likest_family
from asrdecode.scorers.lm_weights import LanguageModel

EFFORTS = ("normal", "high")


def with_high_effort(given: Sequence[Retry], setup: Setup) -> list[Retry]:
    """Add to a recogniser's own policies those that its model gains by, and that it still lacks.

    Views come last, so that they are heard by the adapted encoder.
    """

    def lacks(policy: type) -> bool:
        return not any(isinstance(own, policy) for own in given)

    model, family, before = setup.model, likest_family(setup), list[Retry]()
    has_lm = any(
        isinstance(scorer, LanguageModel) and scorer.weight != 0
        for scorer in setup.scorers.values()
    )
    if family == "wav2vec2" and not has_lm and lacks(CommonWords):
        before.append(CommonWords())
    if obstacle := adaptation_obstacle(model):
        log.info(f"effort=high does not adapt {model!r}, since {obstacle}")
    elif lacks(Adaptation):
        before.append(EntropyMinimization())
    # Whisper's errors hardly change from view to view.
    gains_by_views = model.reads_audio and model.frame_synchronous
    return [*before, *given, *([Views()] if gains_by_views and lacks(Views) else [])]
