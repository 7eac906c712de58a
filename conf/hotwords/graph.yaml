_target_: asrdecode.HotwordGraph
file: null  # a phrase on each line, for every utterance
phrases: []  # more of them, written like those lines
per_utterance: true  # add each manifest row's own "hotwords"
weight: null  # multiplies the bonus of a phrase that has no weight of its own; null is 1
frequencies: true  # word frequencies count; a code names their language, and false leaves them out
respell: false  # write every match as the list does; a spoken form always is
shortlist: true  # boost only the phrases that a first text sounds like; false boosts all at once
