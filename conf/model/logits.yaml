# Stored output of any CTC model. Each manifest row gives a "logits_filepath", and needs no audio.
_target_: asrdecode.StoredLogits
vocabulary: ???  # such as vocab.json, tokens.txt, tokenizer.json, dict.ltr.txt or a SentencePiece .model
blank: null  # an id, a token, or first or last for a column that it does not list; null finds it
frame_ms: 20
language: null  # a multilingual checkpoint is held to it; null is each row's lang
