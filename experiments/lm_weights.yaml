# @package _global_
# How do an LM's weight and insertion bonus move WER?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
defaults:
  - override /guard: none
  - override /lm: ngram
set: calls
data:
  path: ${study.sets}/${set}.jsonl
lm:
  path: ${study.sets}/calls.arpa.gz
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [text/rare_words.txt, earnings/manifest.jsonl, lm/earnings.3gram.arpa.gz]
  part: wav2vec2
  parts:
    without: {model: "wav2vec2,parakeet_tdt,whisper_base", lm.weight: 0}
    wav2vec2: {model: wav2vec2, lm.insertion_bonus: "0,2,4", lm.weight: "0.3,0.5,0.7,1.1,1.5"}
    parakeet: {model: parakeet_tdt, lm.insertion_bonus: "0,5,7.5", lm.weight: "0.1,0.2,0.4"}
    whisper: {model: whisper_base, lm.insertion_bonus: 3, lm.weight: "0.1,0.3"}
    # The same LM where it does not belong, which a default must survive.
    read: {model: wav2vec2, set: speech-100, lm.weight: "0,0.3,0.5,0.7,1.1"}
  tables:
    other_domain:
      caption: The LM of calls on read speech, with wav2vec2.
      parts: [read]
      within: [model]
      by: [lm.weight]
      show: [wer, wer_change]
    weights:
      caption: A word 3-gram of other companies' calls, at beam 4.
      parts: [without, wav2vec2, parakeet, whisper]
      within: [model]
      by: [lm.insertion_bonus, lm.weight]
      show: [wer, wer_change, deletions, insertions]
      figure: {x: lm.weight, y: [wer_change], line: lm.insertion_bonus, unset: no LM}
