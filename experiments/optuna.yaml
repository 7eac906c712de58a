# @package _global_
# Optuna searches two weights for the lowest WER. With a seed, a stopped search resumes.
defaults:
  - override /hydra/sweeper: optuna
  - override /model: wav2vec2
  - override /hotwords: graph

objective: wer
hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    params:
      hotwords.weight: interval(0, 5)
      scorers.length.weight: interval(-1, 1)
