# Decoding sees no list. The lists are still counted, which makes this a baseline.
file: null
phrases: []
per_utterance: true
weight: null  # not used; it lets a sweep cross hotwords with hotwords.weight
