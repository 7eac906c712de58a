checkpoint: ibm-granite/granite-speech-3.3-2b  # needs the granite extra
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # a multilingual checkpoint is held to it; null is each row's lang
instruction: null  # what it is asked to do with the audio; null is to transcribe it
context: null  # keywords, between commas
