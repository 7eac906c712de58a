# What every command that decodes has in common.
defaults:
  - program
  - _self_
  - model: whisper_base
  - data: demo
  - search: beam
  - hotwords: none
  - lm: none
  - guard: default
  - fallback: none
  - long_audio: vad
  - second_pass: none
  - joint: none
  - ensemble: none
  - memory: none
  - adapt: none

effort: normal  # high takes several times as long, for fewer errors on unfamiliar speech
device: auto  # cpu, cuda or cuda:N
speed: exact  # fast takes the quickest dtype for the device, which may change a word
dtype: float32  # float16, bfloat16, or on a CPU int8
tf32: false  # on a GPU, let float32 products and convolutions round to 10 bits, which is faster
cuda_graphs: false  # on a GPU, replay the steps of an offline search from CUDA graphs
seed: 0
cache: auto  # keep the encoder's output: true, false (to time it), or auto, which is in sweeps
cache_dir: null  # null is asrdecode/frames in your cache folder
cache_gb: 20
grammar:  # keep transcripts inside a language
  pattern: null  # a regular expression, whose named groups come back as slots
  file: null  # or a JSGF file
  tolerance: null  # the score, for each letter, past which speech is outside it; null is the model's
  letters: ""  # beyond English, for . and \w
confidence:  # or your own estimator: +confidence._target_=module.Class
  path: null  # a map that `asrdecode confidence` has fitted; null is the model's built-in one
retries: {}  # add your own policies: +retries.NAME._target_=module.Class
scorers:  # add your own: +scorers.NAME._target_=module.Class
  length:
    _target_: asrdecode.LengthBonus
    weight: 0
