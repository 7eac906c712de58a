# @package _global_
# Which guard or fallback ends loops and silences non-speech, and spares what was really said?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: speech-100
data:
  path: ${study.sets}/${set}.jsonl
search:
  max_tokens: 224  # openai-whisper's limit
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [text/rare_words.txt, fleurs/manifest.jsonl, repeats/manifest.jsonl, nonspeech/manifest.jsonl]
  part: speech_guards
  parts:
    noise_guards: {<<: &noise {model: whisper_tiny, set: foreign, stress.snr_db: 1, search: greedy}, guard: "none,tail,no_repeat_ngram,repetition_penalty,default"}
    noise_fallbacks: {<<: *noise, guard: "none,default", fallback: whisper}
    odd_guards: {<<: &odd {model: whisper_base, set: "repeats,nonspeech"}, guard: "none,tail,default"}
    odd_fallbacks: {<<: *odd, guard: default, fallback: whisper}
    speech_guards: {<<: &speech {model: whisper_base, data.limit: 40}, guard: "none,default"}
    speech_fallbacks: {<<: *speech, guard: default, fallback: "whisper,escalate"}
  tables:
    loops:
      caption: Loops in greedy search, provoked by noise in Whisper tiny.
      parts: [noise_guards, noise_fallbacks]
      within: [model]
      by: [fallback, guard]
      show: [loops, wer, wer_change, deletions, insertions, search_ms]
    repeats_and_nonspeech:
      caption: Whisper base at beam 4 on digits that are really repeated, and on non-speech.
      parts: [odd_guards, odd_fallbacks]
      within: [set]
      by: [fallback, guard]
      show: [miscounted, words_off, search_ms]
    speech:
      caption: Whisper base at beam 4 on ordinary speech.
      parts: [speech_guards, speech_fallbacks]
      within: [model]
      by: [fallback, guard]
      show: [wer, wer_change, search_ms]
