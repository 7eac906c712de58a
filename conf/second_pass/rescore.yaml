# Another speech model scores each hypothesis.
_target_: asrdecode.ModelRescoring
model: ???  # a choice of model, such as parakeet_tdt, or a checkpoint
weight: 1
beam_size: 4  # of the search for its best way to write each text
