defaults:
  - program
  - _self_

run: ???  # a run's folder
output_dir: ???  # for ref.trn and hyp.trn, and with word times ref.stm and hyp.ctm
