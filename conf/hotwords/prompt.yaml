# The list as text in the model's prompt. For attention models.
_target_: asrdecode.HotwordPrompt
file: null
phrases: []
per_utterance: true
weight: null  # not used; it lets a sweep cross hotwords with hotwords.weight
