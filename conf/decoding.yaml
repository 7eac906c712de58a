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

device: auto  # cpu, cuda or cuda:N
dtype: float32  # float16 or bfloat16
seed: 0
cache: false  # no encoder output is stored, so encode_s is always a real time
scorers:  # add your own: +scorers.NAME._target_=module.Class
  length:
    _target_: asrdecode.LengthBonus
    weight: 0
