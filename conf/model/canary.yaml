checkpoint: nvidia/canary-1b-v2
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # of the speech: each row's lang, or else the likeliest; a list limits those
target_language: null  # another language than that translates
punctuation: true
context: null  # text that the model takes as said before the clip
