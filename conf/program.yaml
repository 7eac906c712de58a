# Hydra's own settings. Only a sweep lets it make folders, and the program does its own logging.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}
  job:
    chdir: false
  callbacks:
    summary:
      _target_: asrdecode.commands.summary.Summary
