# @package _global_
# Does any search, beam or stream win by dropping speech?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: turns
normalizer: english
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [earnings/manifest.jsonl, calls/manifest.jsonl, chapters/manifest.jsonl, nonspeech/manifest.jsonl, lm/earnings.3gram.arpa.gz]
  part: parakeet
  parts:
    parakeet: {model: parakeet_tdt, set: "turns,talk,nonspeech", search: "greedy,beam"}
    whisper_tiny: {model: whisper_tiny, set: "turns,talk", long_audio: "vad,sequential"}
    whisper_base: {model: whisper_base, set: turns, long_audio: "vad,sequential"}
    plain_greedy: {<<: &fast {model: "parakeet_tdt,wav2vec2"}, search: greedy}
    plain: {<<: [*fast, &widths {search.beam_size: "4,16,64"}]}
    listed_greedy: {<<: [*fast, &names {hotwords: graph, hotwords.file: "'${study.sets}/names.txt'"}], search: greedy}
    listed: {<<: [*fast, *names, *widths]}
    lm_greedy: {<<: [*fast, &lm {lm: ngram, lm.path: "'${study.sets}/calls.arpa.gz'"}], search: greedy}
    lm: {<<: [*fast, *lm, *widths]}
    tiny_greedy: {<<: &tiny {model: whisper_tiny}, search: greedy}
    tiny: {<<: [*tiny, &narrower {search.beam_size: "4,16"}]}
    tiny_listed_greedy: {<<: [*tiny, *names], search: greedy}
    tiny_listed: {<<: [*tiny, *names, *narrower]}
    parakeet_offline: {<<: &four {model: parakeet_tdt, data.limit: 4}}
    parakeet_streamed: {<<: *four, stream.chunk_ms: 2000}
    whisper_offline: {<<: &chapter {model: whisper_base, set: chapters, data.limit: 1}}
    whisper_streamed: {<<: *chapter, stream.chunk_ms: 2000}
    nonspeech_streamed: {model: "whisper_base,parakeet_tdt", set: nonspeech, stream.chunk_ms: 2000}
  tables:
    pieces:
      caption: Long recordings. On `talk`, judge by substitutions and deletions.
      parts: [parakeet, whisper_tiny, whisper_base]
      within: [model, set]
      by: [search, long_audio]
      show: [wer, substitutions, deletions, insertions]
    widths:
      caption: Wider beams on `turns`, with a book's names, none of which is said, and with an LM.
      parts: [plain_greedy, plain, listed_greedy, listed, lm_greedy, lm, tiny_greedy, tiny, tiny_listed_greedy, tiny_listed]
      within: [model, hotwords, lm]
      by: [search, search.beam_size]
      show: [wer, wer_change, deletions]
    streams:
      caption: Offline, and streamed in 2-second chunks.
      parts: [parakeet_offline, parakeet_streamed, whisper_offline, whisper_streamed, nonspeech_streamed]
      within: [model, set]
      by: [stream.chunk_ms]
      show: [wer, deletions, insertions, emission_delay_p50_ms, final_delay_p50_ms]
