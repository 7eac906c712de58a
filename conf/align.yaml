defaults:
  - decoding
  - _self_
  - override model: wav2vec2

text: ???  # a file with the recording's transcript
format: json  # ctm, textgrid, srt or vtt
output_dir: null  # write a file there, and nothing to stdout
