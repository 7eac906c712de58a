defaults:
  - decoding
  - _self_

format: text  # or json: a line for each file, with word times and scores
