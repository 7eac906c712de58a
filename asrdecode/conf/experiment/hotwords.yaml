# @package _global_
# Which way of giving a model a list recovers most names, and at what cost?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
list_size: 100
data:
  path: ${study.sets}/speech-${list_size}.jsonl
hotwords:
  file: ${oc.select:study.list_of_${list_size},null}  # the shorter lists are in the rows
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [librispeech/manifest.jsonl, text/rare_words.txt]
  list_of_20000: ${study.sets}/20000.txt
  part: graph_weights
  parts:
    graph_sizes: {model: "parakeet_tdt,wav2vec2", list_size: &sizes "100,1000,20000", hotwords: "none,graph"}
    graph_weights: {model: "parakeet_tdt,wav2vec2", hotwords: graph, hotwords.weight: "0.5,1,3.5,5"}
    # Attention models search five times as slowly, so they get fewer clips.
    whisper_sizes:
      <<:
        - &whisper {model: whisper_base, data.limit: 67}
        - &methods {list_size: *sizes, hotwords: "none,prompt,canary,graph"}
    whisper_graph: {<<: *whisper, hotwords: graph, hotwords.weight: "0.5,2"}
    whisper_rule: {<<: *whisper, hotwords: canary, hotwords.weight: "1.5,5"}
    canary_sizes: {<<: [&canary {model: canary, data.limit: 40}, *methods]}
    canary_graph: {<<: *canary, hotwords: graph, hotwords.weight: "0.5,2"}
    canary_rule: {<<: *canary, hotwords: canary, hotwords.weight: "1.5,5"}
    greedy: {model: "parakeet_tdt,wav2vec2", search: greedy, hotwords: "none,graph"}
    whisper_greedy: {<<: *whisper, search: greedy, hotwords: "none,graph"}
  tables:
    weights:
      caption: Hotword methods by weight, with each utterance's own list of 100.
      parts: [graph_sizes, graph_weights, whisper_sizes, whisper_graph, whisper_rule, canary_sizes, canary_graph, canary_rule]
      where: {list_size: 100}
      within: [model]
      by: [hotwords, hotwords.weight]
      show: &measures [hotword_recall, false_per_100, b_wer, b_wer_change, u_wer, u_wer_change, flagged_loop, search_ms]
      figure: {x: false_per_100, y: [hotword_recall], line: hotwords, label: hotwords.weight}
    sizes:
      caption: Hotword methods by list size, at their default weights.
      parts: [graph_sizes, whisper_sizes, canary_sizes]
      within: [model, list_size]
      by: [hotwords]
      show: *measures
      figure: {x: list_size, y: [b_wer, u_wer], line: hotwords}
    greedy:
      caption: The graph in greedy search, with lists of 100.
      parts: [greedy, whisper_greedy]
      within: [model]
      by: [hotwords]
      show: *measures
