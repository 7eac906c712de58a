_target_: asrdecode.AudioGuard
decode_on: true  # after a cut, search on with the loop barred
no_speech: true  # empty a clip that the model doubts and in which the detector finds no voice
