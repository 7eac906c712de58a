# @package _global_
# What `make demo` runs: three kinds of choice crossed on the synthetic clips.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: whisper_tiny,wav2vec2
      search: greedy,beam
      hotwords: none,graph
