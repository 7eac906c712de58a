defaults:
  - decoding
  - streaming
  - _self_
  - override model: parakeet_tdt

format: text  # or json: a line for each update, with tokens, times and scores
realtime: false  # true reads a file no faster than it would play
pcm:  # what stdin holds: signed 16-bit little-endian samples, with no header
  rate: 16000
  channels: 1
