defaults:
  - program
  - _self_

run: null  # the folder of a run, a sweep or a tuning; it may also stand alone, without run=
output_dir: null  # a new or empty folder; null is a dated one in outputs/
working_dir: null  # the folder that the run's relative paths start from; null looks for it
moved: []  # other files or folders that have moved, each as its old path and its new, such as [/data,/mnt/data]
device: null  # null is the run's own
