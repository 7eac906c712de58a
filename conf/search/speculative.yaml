# Greedy search for an attention model, which checks a smaller model's draft.
_target_: asrdecode.Speculative
draft: whisper_tiny  # a choice of model, or a checkpoint; it may be of any kind
draft_tokens: 12  # that one call checks
max_tokens: null  # null is all that the model has room for
beam_size: null  # not used; it lets a sweep cross search with search.beam_size
