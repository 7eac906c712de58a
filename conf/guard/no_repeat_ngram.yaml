_target_: asrdecode.NoRepeatNgram
size: 4  # tokens
