# What `run` and `stream` have in common. Times are rounded to whole frames.

stream:
  chunk_ms: null  # `run` streams only if it is set; `stream` then takes the model's own, or 2000
  left_ms: 10000  # sliding buffer: the audio before a chunk that the encoder sees again
  right_ms: 2000  # sliding buffer: the audio after a chunk that it waits for
  token_bonus: 0  # beam search's gain for each token
  tail_ms: 0  # silence that is added when a stream finishes
  settle_ms: 4000  # the longest that a beam may disagree; null is no limit
  endpointing: true  # false turns the next three rules off, and null any one of them
  silence_ms: 1200  # blanks after a token
  idle_ms: 5000  # blanks with no token since the last endpoint
  length_ms: null  # time since the last endpoint
  clear_ms: 500  # attention models: a word is final so far from the audio's end; null waits for two passes to agree
