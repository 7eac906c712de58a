# @package _global_
# On accents, learners, volunteers, meetings and songs, is the default ever worse than a model's own library?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: learners-others
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [accents/manifest.jsonl, learners/manifest.jsonl, voices/manifest.jsonl, meetings/manifest.jsonl, songs/manifest.jsonl]
  part: default
  parts:
    library: {<<: &sets {set: "accents-others,learners-others,voices-others,meetings-others,songs-others"}, model: "parakeet_tdt,wav2vec2", search: greedy, guard: none, model.language: auto, long_audio.above_seconds: 120}
    whisper_library: {<<: *sets, model: whisper_base, search: greedy, guard: none, fallback: whisper, long_audio: sequential}
    default: {<<: *sets, model: "parakeet_tdt,wav2vec2,whisper_base"}
  tables:
    sets:
      caption: Greedy search as each model's library does it, and then the default.
      within: [model, set]
      by: [search]
      show: [wer, wer_change, deletions, insertions]
