# @package _global_
# Do a book's names help on its chapters, and what do they break?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: chapters-others
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [chapters/manifest.jsonl]
  part: beam
  parts:
    beam: {model: "wav2vec2,parakeet_tdt,whisper_base", hotwords: "none,graph"}
    twice: {model: "wav2vec2,parakeet_tdt", hotwords: graph, hotwords.weight: 2}
    greedy: {model: "wav2vec2,parakeet_tdt", search: greedy, hotwords: "none,graph"}
  tables:
    chapters:
      caption: Whole chapters with their books' names. B-WER counts the listed words.
      within: [model, search]
      by: [hotwords, hotwords.weight]
      show: [b_wer, u_wer, broken]
