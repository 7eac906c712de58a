device: auto
dtype: float32
seed: 0
cache: false
scorers:
  length:
    _target_: asrdecode.LengthBonus
    weight: 0
model:
  checkpoint: facebook/wav2vec2-base-960h
  language: null
data:
  path: null
  limit: 6
  batch_size: 16
  batch_seconds: 120
search:
  _target_: asrdecode.Beam
  beam_size: 4
  nbest: 1
  diversity_margin: 12
  merge: max
  max_symbols: 10
  patience: null
  length_penalty: null
  max_tokens: null
hotwords:
  _target_: asrdecode.HotwordGraph
  file: null
  phrases: []
  per_utterance: true
  weight: null
  head: null
  cap: null
  lend: null
  cooldown: null
  falloff: null
  bounded: false
  respell: false
lm:
  path: null
  weight: null
guard:
  _target_: asrdecode.AudioGuard
  decode_on: true
  no_speech: true
fallback: {}
long_audio:
  _target_: asrdecode.VadSegments
  above_seconds: 60
  max_seconds: 28
  threshold: 0.3
  skip_seconds: 2
output_dir: run-1-without-counts
normalizer: basic
baseline: null
