_target_: asrdecode.Sample
temperature: 0.5
best_of: 5
nbest: 1
seed: ${seed}
top_k: null  # draw only from so many of the likeliest tokens
top_p: null  # or from those that hold this much of the probability
epsilon: null  # or from those that are at least this likely
max_symbols: 10  # transducers: tokens on one frame
blank_penalty: 0  # CTC and transducers: taken off blank's logit
length_penalty: null  # attention: null ranks by score / length
max_tokens: null  # null is all that the model has room for
beam_size: null  # not used; it lets a sweep cross search with search.beam_size
