checkpoint: facebook/wav2vec2-base-960h
language: null  # not used: the model takes no language
