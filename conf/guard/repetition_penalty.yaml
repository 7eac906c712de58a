_target_: asrdecode.RepetitionPenalty
penalty: 1.2  # multiplies the log-probability of a token that was written before
