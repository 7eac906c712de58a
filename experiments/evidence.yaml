# @package _global_
# With no list and no text, what do a second model, other views and a speaker's own audio gain?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: learners-others
normalizer: english
cache: false
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [accents/manifest.jsonl, learners/manifest.jsonl, voices/manifest.jsonl, meetings/manifest.jsonl, librispeech/manifest.jsonl, nonspeech/manifest.jsonl, chapters/manifest.jsonl]
  part: default
  parts:
    default: {<<: &all {model: "wav2vec2,parakeet_tdt,whisper_base", set: "learners-others,accents-others,voices-others,meetings-others,readers-few,nonspeech"}, label: default}
    high: {<<: *all, model: "parakeet_tdt,whisper_base,wav2vec2", effort: high, label: high effort}
    joint: {<<: [&pairs {model: "parakeet_tdt,whisper_base", set: "accents-others,voices-others,meetings-others", cache: true}, &joint {joint: ctc, joint.model: wav2vec2, label: joint}]}
    vote: {<<: [*pairs, &vote {ensemble.models: "[wav2vec2]", label: vote}]}
    close: {<<: &close {set: librispeech-others, cache: true}, model: "wav2vec2,whisper_tiny", label: default}
    close_joint: {<<: [*close, *joint], model: whisper_tiny}
    close_vote: {<<: [*close, *vote], model: whisper_tiny}
    timed_joint: {<<: *joint, model: "parakeet_tdt,whisper_base"}
    timed_vote: {<<: *vote, model: "parakeet_tdt,whisper_base"}
    views: {<<: &models {model: "wav2vec2,parakeet_tdt,whisper_base"}, ensemble: views, label: views}
    entropy: {<<: *models, adapt: entropy, data.group_by: speaker, label: entropy}
    self_training: {model: "wav2vec2,parakeet_tdt", +adapt._target_: examples.self_training.SelfTraining, data.group_by: speaker, label: self-training}
    larger: {model: whisper_small, label: default}
    memory: {set: chapter, model: whisper_base, cache: true, memory: "none,text,names"}
  tables:
    effort:
      caption: The default, and then `effort=high`, on speakers that no setting was chosen on.
      parts: [default, high]
      within: [model, set]
      by: [label]
      show: [wer, wer_change, insertions, confidence_ece, total_ms]
    two_models:
      caption: A model alone, with wav2vec2 in its search, and in a vote with wav2vec2.
      parts: [default, close, joint, vote, timed_joint, timed_vote, close_joint, close_vote]
      within: [model, set]
      by: [label]
      show: [wer, wer_change]
      compared_only: true
    cost:
      caption: WER on learners against the whole cost on one thread, with every encoder's time.
      where: {set: learners-others}
      within: [model]
      by: [label]
      show: [wer, wer_change, total_ms]
      figure: {x: total_ms, y: [wer], line: model, label: label, unset: "", one_panel: true}
    memory:
      caption: Whisper base on a chapter, whose pieces remember their earlier text or names.
      parts: [memory]
      within: [model]
      by: [memory]
      show: [wer, wer_change]
