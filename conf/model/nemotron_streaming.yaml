checkpoint: nvidia/nemotron-speech-streaming-en-0.6b
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # a multilingual checkpoint is held to it; null is each row's lang
lookahead: null  # frames after the first in a chunk; null is by stream.chunk_ms, or the checkpoint's
