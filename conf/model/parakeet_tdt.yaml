checkpoint: nvidia/parakeet-tdt-0.6b-v3
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # not used: the model takes no language
