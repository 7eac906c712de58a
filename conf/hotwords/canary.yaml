# The vocabulary boost published for Canary. For attention models.
_target_: asrdecode.CanaryBoost
file: null
phrases: []
per_utterance: true
weight: null  # null is 3, as published
