defaults:
  - decoding
  - _self_

format: text  # srt, vtt, ctm, textgrid, or json: a line for each file, with word times and scores
output_dir: null  # write a file for each recording there, and nothing to stdout
