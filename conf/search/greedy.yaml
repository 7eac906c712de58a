_target_: asrdecode.Greedy
max_symbols: 10  # transducers: tokens on one frame
blank_penalty: 0  # CTC and transducers: taken off blank's logit
max_tokens: null  # attention: null is all that the model has room for
beam_size: null  # not used; it lets a sweep cross search with search.beam_size
