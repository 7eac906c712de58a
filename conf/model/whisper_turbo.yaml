checkpoint: openai/whisper-large-v3-turbo
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # each row's lang, or else the checkpoint's, or else detected; a list limits that
context: null  # text that the model takes as said before the clip
task: null  # translate writes English; null is the checkpoint's, or transcribe
timestamps: null  # true writes timestamp tokens; word times do not need them
suppress_tokens: null  # ids that are never written; null is the checkpoint's non-speech symbols
suppress_blank: null  # false allows a space or the end of text as the first token
