checkpoint: nvidia/parakeet-tdt-0.6b-v3
language: null  # not used: the model takes no language
