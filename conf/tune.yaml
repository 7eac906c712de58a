defaults:
  - program
  - _self_

methods: ???  # a YAML file with a line for each method: its name, a colon, and its settings for run
dev: ???  # the manifest to choose on, or a list with one for each test set
test: ???  # the manifest to report on, or a list of them
models: whisper_base  # a choice of model, or a list of them
settings: ""  # for all methods, such as "normalizer=english data.batch_size=8"
objective: wer  # the key of metrics.json to make best, as in b_wer or hotword_recall; -KEY makes any key highest
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}  # gets dev, test and report
