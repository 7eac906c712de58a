checkpoint: openai/whisper-tiny
language: null  # each row's lang, or else detected
context: null  # text that the model takes as said before the clip
