defaults:
  - program
  - _self_
  - model: null

text: null  # one sentence a line: with output, to build from; with path, to measure perplexity on
path: null  # an LM: with output, to compile
output: null  # .arpa, .arpa.gz, or .safetensors for the compiled form
order: 3
unit: auto  # words or tokens; auto builds over tokens if model= is given, such as parakeet_tdt
