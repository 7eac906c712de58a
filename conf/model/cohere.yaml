checkpoint: CohereLabs/cohere-transcribe-03-2026
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # each row's lang, or else the likeliest; a list limits those
punctuation: true
context: null  # text that the model takes as said before the clip
