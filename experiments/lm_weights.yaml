# @package _global_
# How do an LM's weight and insertion bonus move WER?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
defaults:
  - override /guard: none
  - override /lm: ngram
data:
  path: ${study.sets}/calls.jsonl
lm:
  path: ${study.sets}/calls.arpa.gz
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [earnings/manifest.jsonl, lm/earnings.3gram.arpa.gz]
  part: wav2vec2
  parts:
    without: {model: "wav2vec2,parakeet_tdt,whisper_base", lm.weight: 0}
    wav2vec2: {model: wav2vec2, lm.insertion_bonus: "0,2,4,6", lm.weight: "0.3,0.7,1.1,1.5,2.2"}
    parakeet: {model: parakeet_tdt, lm.insertion_bonus: "0,5,7.5", lm.weight: "0.1,0.2,0.4"}
    whisper: {model: whisper_base, lm.insertion_bonus: 3, lm.weight: "0.1,0.3"}
  tables:
    weights:
      caption: A word 3-gram of other companies' calls, at beam 4.
      within: [model]
      by: [lm.insertion_bonus, lm.weight]
      show: [wer, wer_change, deletions, insertions]
      figure: {x: lm.weight, y: [wer_change], line: lm.insertion_bonus, unset: no LM}
