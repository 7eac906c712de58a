_target_: ???  # a subclass of asrdecode.Model, or a function that gives one; +model.KEY is an argument
language: null  # each row's lang
context: null  # attention: text that the model takes as said before the clip
