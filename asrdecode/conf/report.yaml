defaults:
  - program
  - _self_

runs: ???  # a sweep's or a run's folder, or a list such as [a,b]
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
title: Decoding results
baseline: null  # the run to compare with; null is the first with the same model and references
changed: 5  # utterances to show for each of the runs that differ most from their baseline
