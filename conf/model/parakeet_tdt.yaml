checkpoint: nvidia/parakeet-tdt-0.6b-v3
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # a multilingual checkpoint is held to it; null is each row's lang
