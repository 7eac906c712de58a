defaults:
  - decoding
  - streaming
  - _self_
  - experiment: null

output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
label: null  # the method's name in reports
normalizer: basic  # none, lowercase, english, leaderboard or chinese
baseline: null  # another run's folder, to count the names gained and lost against
diagnose: false  # true tells the search's errors from the model's, by forcing the references
resume: true  # false decodes again what the same command has finished in output_dir
shards: 1  # split the set into so many parts, for `asrdecode merge`
shard: 0  # the part to decode; sweep it, as in -m shards=4 shard='range(4)'
objective: wer  # for Optuna: a key of metrics.json, or a list of them
stress:
  snr_db: null  # add noise at this signal-to-noise ratio
  noise: null  # a recording of it; null is white noise
  phone: false  # 300 to 3400 Hz, as 8 kHz mu-law
  silence_before_s: 0
  silence_after_s: 0
