models: []  # other models that decode each clip and vote, such as [parakeet_tdt,wav2vec2]
