# For Whisper.
_target_: asrdecode.SequentialWindows
above_seconds: 60  # cut a clip that is longer than this, or than the model's window
condition_on_earlier: true  # prompt each window with what was written before it
