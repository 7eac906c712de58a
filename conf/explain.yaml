defaults:
  - decoding
  - _self_

audio: null  # a file
id: null  # or a row of data.path, with its language and hotwords
phrase: null  # a phrase that the output should hold
reference: null  # or the whole text; with neither, the row's text
offset: null  # a time in a long recording, in seconds; null looks for the phrase or the first error
output_dir: null  # where to keep explanation.json
