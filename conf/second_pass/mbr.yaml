# Rank the samples, or the beam, by expected errors.
_target_: asrdecode.MinimumBayesRisk
unit: words  # or characters
weights: auto  # counts for samples and scores for a beam
scale: 1  # multiplies the scores
normalizer: basic
