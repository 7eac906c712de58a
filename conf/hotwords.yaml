defaults:
  - program
  - _self_
  - model: whisper_base

from: ???  # a text file, such as a slide deck's text or an agenda
output: null  # where to save the list; null prints it
below: null  # list the words whose frequency is under this; null is the model's default
