# @package _global_
# What do MBR, rescoring, voting and an LLM gain over beam search?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: calls
normalizer: english
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [earnings/manifest.jsonl, text/rare_words.txt, lm/earnings.3gram.arpa.gz]
  part: beam
  parts:
    beam: {model: whisper_base}
    mbr: {model: whisper_base, search: sample, search.temperature: 0.7, search.epsilon: 0.01, second_pass: mbr, search.best_of: "4,8,16"}
    beam_mbr: {model: whisper_base, search.beam_size: 8, second_pass: mbr}
    systems: {model: "parakeet_tdt,canary,parakeet_ctc"}
    weakest: {model: wav2vec2}
    rescored: {model: "whisper_base,wav2vec2", second_pass: rescore, second_pass.model: parakeet_tdt}
    llm_none: {<<: &read {model: wav2vec2, set: speech-100, data.limit: 80, search.beam_size: 8}}
    llm: {<<: *read, lm: llm, lm.mode: "rescore,delayed"}
  votes:
    three_models: [systems/0, systems/1, systems/2]
    four_models: [systems/0, systems/1, systems/2, beam/0]
  tables:
    votes:
      caption: Models alone and by vote, on segments of a call. The fourth voter is Whisper base.
      parts: [systems, three_models, four_models]
      within: [set]
      by: [model, label]
      show: [wer, wer_change]
    rescoring:
      caption: Parakeet TDT scores another model's beam of 4, on segments of a call.
      parts: [beam, weakest, rescored]
      within: [model]
      by: [second_pass]
      show: [wer, wer_change]
    mbr:
      caption: Whisper base on segments of a call. MBR is over a beam of 8, or over samples.
      parts: [beam, beam_mbr, mbr]
      within: [model]
      by: [second_pass, search, search.best_of]
      show: [wer, wer_change, search_ms]
    llm:
      caption: SmolLM2-135M with wav2vec2 at beam 8, on read speech.
      parts: [llm_none, llm]
      within: [model]
      by: [lm.mode]
      show: [wer, wer_change, search_ms]
