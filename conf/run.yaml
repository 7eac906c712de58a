defaults:
  - decoding
  - streaming
  - _self_
  - experiment: null

output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
normalizer: basic  # none or english
baseline: null  # another run's folder, to count the names gained and lost against
