# Prompt an attention model with the last words of the group's earlier clips.
_target_: asrdecode.EarlierText
words: 50
