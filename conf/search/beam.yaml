_target_: asrdecode.Beam
beam_size: 4
nbest: 1
diversity_margin: 8  # how far behind a hypothesis may be and still be kept for its scorer key
merge: logsumexp  # transducers: or max, or none
speech_bonus: 10  # transducers: what a text earns for each second of voice that it covers
max_symbols: 10  # transducers: tokens on one frame
blank_penalty: 0  # CTC and transducers: taken off blank's logit
skip_above: null  # CTC, offline: pass over blanks and repeated labels that are this likely, such as 0.999
patience: null  # attention: stop once beam_size * patience hypotheses have ended
length_penalty: null  # attention: null ranks by score / length
max_tokens: null  # attention: null is all that the model has room for
compiled: null  # true or false forces the compiled or the tensor steps; null takes the faster
