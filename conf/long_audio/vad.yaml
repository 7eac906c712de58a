_target_: asrdecode.VadSegments
above_seconds: 60  # cut a clip that is longer than this, or than the model's window
max_seconds: 28  # the longest piece
threshold: 0.3  # the voice probability below which steady sound is silent; 0 leaves nothing out
skip_seconds: 2  # a silence this long is left out
recuts: 2  # how many times over a piece that leaves out speech may be cut in two
