# The n-gram LM in the model's language_model/ folder. It has all keys of lm=ngram.
defaults:
  - ngram

path: ${model.checkpoint}
revision: ${oc.select:model.revision,null}
