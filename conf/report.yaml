defaults:
  - program
  - _self_

runs: ???  # a sweep's or a run's folder, or a list such as [a,b]
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
title: Decoding results
baseline: null  # the run or the label to compare with; null is the first with the same model and references
changed: 5  # utterances to show for each of the runs that differ most from their baseline
rows: [model, method]  # of the main table; these, dataset, or any setting in which the runs differ
columns: [dataset]
metrics: [wer]  # keys of metrics.json
