# Greedy search, then beam search, then sampling if the model can.
_target_: asrdecode.Escalate
greedy_threshold: null  # go on to beam search below this mean log-probability; null is the model's own
temperatures: [0.4, 0.8]
spare_repeats: true  # pass a repetitive text that the clip has time for
best_of: 5
log_prob_threshold: -1.0  # retry below this mean
repetition: zlib  # or entropy
repetition_threshold: 2.4  # retry above this zlib ratio, or below this entropy
no_speech_threshold: 0.6  # above it, and below log_prob_threshold, a clip is silent
drop_earlier: after  # or retry: when a temperature above 0.5 drops earlier text from the prompt
steps_per_second: 13  # with 10 more, the decoder steps that a clip may take in all
seed: ${seed}
