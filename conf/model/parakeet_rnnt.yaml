checkpoint: nvidia/parakeet-rnnt-0.6b
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # not used: the model takes no language
