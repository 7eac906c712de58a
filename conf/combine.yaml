defaults:
  - program
  - _self_

runs: ???  # runs of the same clips, best first, such as [a,b,c]
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
alpha: 0.7  # the weight of a word's share of the votes; its confidence has the rest
null_confidence: 0.6  # of a vote for no word
normalizer: null  # null is the first run's
label: null  # the method's name in reports
