_target_: asrdecode.HotwordGraph
file: null  # a phrase on each line, for every utterance
phrases: []  # more of them, written like those lines
per_utterance: true  # add each manifest row's own "hotwords"
weight: null  # credit for each letter; null is the model's calibrated weight
head: null  # letters' worth of extra credit over the first three; null is the model's
bounded: null  # a match gains no more than it cost; null is true for attention models
scale_with_size: true  # lower the credit of lists past 100 phrases
respell: false  # write every match as the list does; a spoken form always is
