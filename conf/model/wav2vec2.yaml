checkpoint: facebook/wav2vec2-base-960h
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # a multilingual checkpoint is held to it; null is each row's lang
