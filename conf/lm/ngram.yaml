# Each null weight is the model's default.
_target_: asrdecode.NgramLM
path: ???  # ARPA, KenLM binary or compiled; or a folder or Hugging Face id with language_model/
revision: null  # of a Hugging Face id: a branch, a tag or a commit
weight: null
insertion_bonus: null  # for each word or token; weight multiplies this and the next two
unknown_penalty: null  # for each letter of an unknown word, or each unknown token
ilm_weight: null  # transducers: the share of the internal LM to subtract
unit: auto  # words or tokens, for a file that could be either
