checkpoint: ???  # a .nemo file, its unpacked folder, or a pretrained name; needs the nemo extra
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # Canary: each row's lang, or else the likeliest; a list limits those
head: null  # a hybrid's: transducer, the default, or ctc
lookahead: null  # cache-aware: frames after the first in a chunk; null is the checkpoint's default
target_language: null  # Canary: another language than the speech's translates
punctuation: null  # Canary: false asks for none
context: null  # Canary: text that the model takes as said before the clip
