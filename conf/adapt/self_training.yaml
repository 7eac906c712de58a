# Tune the encoder on a group's own audio, to write its sure tokens from masked audio too.
_target_: asrdecode.SelfTraining
rate: 0.0015  # how far a step moves each scale and bias of the layer norms
steps: 1
seconds: 60  # of a group's audio that is tuned on together
