# @package _global_
# Names recovered against false insertions: 20 points on one pass of the encoder.
defaults:
  - override /model: parakeet_tdt
  - override /hotwords: graph

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      search: greedy,beam
      hotwords.weight: 0,0.25,0.5,0.75,1,1.25,1.5,2,3,4
