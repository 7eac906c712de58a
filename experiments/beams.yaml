# @package _global_
# What do a wider beam and the rule for merging paths buy, on read speech?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
defaults:
  - override /guard: none
set: speech-100
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [text/rare_words.txt]
  part: merging
  parts:
    greedy: {model: "parakeet_tdt,wav2vec2", search: greedy}
    merging: {model: parakeet_tdt, search.merge: "none,max,logsumexp", search.beam_size: "2,4,16"}
    ctc: {model: wav2vec2, search.beam_size: "2,4,16"}
    whisper_greedy: {<<: &whisper {model: whisper_base, data.limit: 40}, search: greedy}
    whisper: {<<: *whisper, search.beam_size: "4,8"}
  tables:
    offline:
      caption: Beam size and merging rule, offline. The rule applies to Parakeet alone.
      within: [model]
      by: [search, search.merge, search.beam_size]
      show: [wer, wer_change, deletions, insertions, search_ms]
      figure: {x: search_ms, y: [wer], line: search.merge, unset: greedy, label: search.beam_size}
