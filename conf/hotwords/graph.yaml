# Each null number is the model's calibrated default.
_target_: asrdecode.HotwordGraph
file: null  # a phrase on each line, for every utterance
phrases: []  # more of them, written like those lines
per_utterance: true  # add each manifest row's own "hotwords"
weight: null  # the most credit for each letter after the first
head: null  # letters' worth of extra credit over the first three
cap: null  # the most letters' worth that a match earns
lend: null  # the share of its credit that a match holds until it is complete
cooldown: null  # words within which a phrase earns nothing again
falloff: null  # past 100 phrases, credit is divided by 1 + falloff * ln(size / 100)
frequencies: true  # a common word earns less; a code names the language, and false counts only letters
rarity: null  # credit for each nat by which a phrase is likelier on the list than in its language
confusion: null  # the share of a look-alike's frequency that counts as a word's own
respell: false  # write every match as the list does; a spoken form always is
