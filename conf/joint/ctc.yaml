# A CTC model scores the hypotheses of an attention model or a transducer.
_target_: asrdecode.JointCtc
model: null  # a choice of model, such as wav2vec2, or a checkpoint; null is a hybrid's own CTC head
weight: null  # null follows from the two models' sizes
doubt: 15  # the weight falls with this power of the CTC model's certainty nearby
pre_beam_size: 8
