# @package _global_
# Which way of giving a model a list recovers most names, and at what cost?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
list_size: 100
data:
  path: ${study.sets}/listed-${list_size}.jsonl
hotwords:
  file: ${oc.select:study.list_of_${list_size},null}  # the shorter lists are in the rows
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [text/rare_words.txt]
  list_of_20000: ${study.sets}/20000.txt
  part: graph_sizes
  parts:
    graph_sizes: {model: &fast "parakeet_tdt,wav2vec2", list_size: &sizes "100,1000,20000", hotwords: "none,graph"}
    weights: {model: *fast, hotwords: graph, hotwords.weight: &weights "0.25,0.5,2,4"}
    one_pass: {model: *fast, list_size: &ends "100,20000", hotwords: graph, hotwords.shortlist: false}
    # No setting was fitted to Parakeet CTC.
    left_out: {model: parakeet_ctc, hotwords: "none,graph"}
    left_out_weights: {model: parakeet_ctc, hotwords: graph, hotwords.weight: *weights}
    # Attention models search five times as slowly, so they get fewer clips.
    whisper_sizes: {<<: &whisper {model: whisper_base, data.limit: 78}, list_size: *ends, hotwords: "none,graph"}
    whisper_one_pass: {<<: *whisper, hotwords: graph, hotwords.shortlist: false}
    whisper_others: {<<: *whisper, hotwords: "prompt,canary"}
    whisper_weights: {<<: *whisper, hotwords: graph, hotwords.weight: "0.5,2"}
    greedy: {model: *fast, search: greedy, hotwords: "none,graph"}
  tables:
    weights:
      caption: Hotword methods by weight, with each utterance's own list of 100.
      parts: [graph_sizes, weights, left_out, left_out_weights, whisper_sizes, whisper_others, whisper_weights]
      where: {list_size: 100}
      within: [model]
      by: [hotwords, hotwords.weight]
      show: &measures [hotword_recall, false_per_100, b_wer, b_wer_change, u_wer, u_wer_change, broken, flagged_loop, search_ms]
      figure: {x: false_per_100, y: [hotword_recall], line: hotwords, label: hotwords.weight}
    sizes:
      caption: The graph by list size, at its default weight.
      parts: [graph_sizes, whisper_sizes]
      within: [model, list_size]
      by: [hotwords]
      show: *measures
      figure: {x: list_size, y: [b_wer, u_wer], line: hotwords}
    one_pass:
      caption: The graph with its shortlist, and with the whole list in one search.
      parts: [graph_sizes, one_pass, whisper_sizes, whisper_one_pass]
      within: [model, list_size]
      by: [hotwords, hotwords.shortlist]
      show: *measures
    greedy:
      caption: The graph in greedy search, with lists of 100.
      parts: [greedy]
      within: [model]
      by: [hotwords]
      show: *measures
