defaults:
  - program
  - _self_

ref: ???  # JSON, TSV or CSV with id and text, Kaldi's text, or sclite's .trn, .stm or .ctm
hyp: ???  # the same, or a run's folder
hyp_column: null  # the column of hyp with the transcripts, if its name is unusual
label: null  # the method's name in reports
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
normalizer: null  # basic, or lowercase between sclite's formats; also none, english, leaderboard, chinese
fragments: false  # true lets th- match any word that starts so, as sclite -F does
baseline: null  # other hypotheses, to count the names gained and lost against
hotwords:
  file: null  # phrases to count in every utterance
  per_utterance: true  # count each reference's own list too
