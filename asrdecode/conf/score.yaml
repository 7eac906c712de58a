defaults:
  - program
  - _self_

ref: ???  # JSON Lines, TSV or CSV, with id and text
hyp: ???  # the same, or a run's folder
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
normalizer: basic  # none or english
baseline: null  # other hypotheses, to count the names gained and lost against
hotwords:
  file: null  # phrases to count in every utterance
  per_utterance: true  # count each reference's own list too
