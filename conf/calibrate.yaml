defaults:
  - decoding
  - _self_

scorer: null  # hotwords, lm or a name under scorers; null is the only one in use
grid:  # every combination is tried; add other settings as in +grid.insertion_bonus=[1,2,3]
  weight: null  # such as [0.5,1,2]; null is from a quarter of the scorer's weight to twice it
budget: 5  # hotwords: false insertions allowed per 100 utterances, beyond those at weight 0
normalizer: basic  # none, lowercase, english, leaderboard or chinese
output_dir: null  # where to keep calibration.json
