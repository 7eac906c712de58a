# Decode a doubtful clip again at other speeds and shifts, and let the texts vote.
_target_: asrdecode.Views
speeds: [0.9, 1.1, 0.85]
shifts: [0.28]  # seconds of silence before the clip
below: 0.9  # a clip is doubtful if a word has a lower confidence
models: []  # other models that decode each clip and vote, such as [parakeet_tdt,wav2vec2]
