# @package _global_
# What do a wider beam and the rule for merging paths buy, offline and streaming?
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
  needs: [librispeech/manifest.jsonl, nonspeech/manifest.jsonl]
  part: merging
  parts:
    greedy: {model: "parakeet_tdt,wav2vec2", search: greedy}
    merging: {model: parakeet_tdt, search.merge: &rules "none,max,logsumexp", search.beam_size: "2,4,8,16"}
    ctc: {model: wav2vec2, search.beam_size: "2,4,8,16"}
    whisper_greedy: {<<: &whisper {model: whisper_base, data.limit: 67}, search: greedy}
    whisper: {<<: *whisper, search.beam_size: "2,4,8"}
    stream_offline: {<<: &few {model: parakeet_tdt, data.limit: 67}, search: greedy}
    stream_greedy: {<<: *few, stream.chunk_ms: 2000, search: greedy, set: &both "nonspeech,speech-100"}
    stream_bonus: {<<: *few, stream.chunk_ms: 2000, set: *both, search.speech_bonus: 0, stream.token_bonus: "0,0.5", search.merge: *rules}
    stream_widths: {<<: *few, stream.chunk_ms: 2000, search.speech_bonus: 0, stream.token_bonus: 0.5, search.merge: *rules, search.beam_size: "2,8"}
  tables:
    offline:
      caption: Beam size and merging rule, offline. The rule applies to Parakeet alone.
      parts: [greedy, merging, ctc, whisper_greedy, whisper]
      within: [model]
      by: [search, search.merge, search.beam_size]
      show: [wer, wer_change, deletions, insertions, search_ms]
      figure: {x: search_ms, y: [wer], line: search.merge, unset: greedy, label: search.beam_size}
    streaming:
      caption: Parakeet in 2-second chunks. The first row is offline.
      parts: [stream_offline, stream_greedy, stream_bonus, stream_widths]
      where: {set: speech-100}
      within: [model]
      by: [stream.chunk_ms, search, stream.token_bonus, search.merge, search.beam_size]
      show: [wer, wer_change, deletions, insertions, emission_delay_p50_ms, final_delay_p50_ms, search_ms]
    streaming_nonspeech:
      caption: Parakeet in 2-second chunks, on music, noise and silence.
      where: {set: nonspeech}
      within: [model]
      by: [search, stream.token_bonus, search.merge]
      show: [miscounted, nonspeech_words_per_minute]
