# @package _global_
# What does a list cost on hard speech, in which none of its names is said?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: learners
list_size: 100
normalizer: english
data:
  path: ${study.sets}/${set}-others.jsonl
hotwords:
  file: ${study.sets}/unsaid-${list_size}.txt
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [text/rare_words.txt, learners/manifest.jsonl, voices/manifest.jsonl, accents/manifest.jsonl, meetings/manifest.jsonl]
  part: plain
  parts:
    plain: &all {model: "parakeet_tdt,wav2vec2,whisper_base", set: "learners,voices,accents,meetings"}
    listed: {<<: *all, hotwords: graph, list_size: "100,1000"}
  tables:
    unsaid:
      caption: Lists of random rare words.
      within: [model, set]
      by: [hotwords, list_size]
      show: [wer, wer_change, broken, false_per_100]
