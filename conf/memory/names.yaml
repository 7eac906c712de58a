# Make hotwords of the rare words that the group's earlier clips surely had.
_target_: asrdecode.HeardNames
above: 0.7  # the least acoustic probability of such a word
names: 100
