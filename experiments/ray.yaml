# @package _global_
# A sweep on Ray, which starts on loopback. hydra.launcher.ray.init.address joins a cluster instead.
defaults:
  - override /hydra/launcher: ray
  - override /model: wav2vec2
  - override /hotwords: graph

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      hotwords.weight: 0,1,2,3
  launcher:
    ray:
      init:
        num_cpus: 2  # the local workers, at one core each; null is all cores
      remote:
        num_cpus: 1
        num_gpus: null  # null is one for each worker, if there are GPUs and device is not cpu
        max_calls: 0  # a worker lives on, and keeps its model, even if it has a GPU
