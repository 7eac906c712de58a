# For attention models.
_target_: asrdecode.Sample
temperature: 0.5
best_of: 5
nbest: 1
seed: ${seed}
length_penalty: null  # null ranks by score / length
max_tokens: null  # null is all that the model has room for
beam_size: null  # not used; it lets a sweep cross search with search.beam_size
