# Tune the encoder on a group's own audio, to be surer of its tokens.
_target_: asrdecode.EntropyMinimization
rate: 0.0015  # how far a step moves each scale and bias of the layer norms
steps: 1
seconds: 60  # of a group's audio that is tuned on together
