defaults:
  - program
  - _self_

runs: ???  # the folder that holds the shards, or a list such as [a,b]
output_dir: ???  # becomes a run, or a sweep if the shards are of several settings
