defaults:
  - program
  - _self_

runs: ???  # a run of one model with references, a sweep, or a list such as [a,b]
output: ???  # the map's file, such as map.json
