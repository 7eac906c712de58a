checkpoint: nvidia/parakeet-rnnt-0.6b
language: null  # not used: the model takes no language
