# @package _global_
# What does a grammar gain, and is other speech told from it?
# `make results` prepares the sets and runs every part; docs/study.md has the findings.
set: orders
data:
  path: ${study.sets}/${set}.jsonl
hydra:
  mode: MULTIRUN
  sweeper:
    params: ${study.parts.${study.part}}

study:
  sets: outputs/study/sets
  needs: [orders/manifest.jsonl, an4/manifest.jsonl, readers/manifest.jsonl]
  part: orders
  digits: '((zero|oh|one|two|three|four|five|six|seven|eight|nine) |\d ?)+'
  parts:
    orders: {model: &all "parakeet_tdt,whisper_base,wav2vec2", grammar.file: &orders "'${study.sets}/orders.jsgf'", stress.snr_db: "null,6"}
    free_digits: {<<: &digits {model: "wav2vec2,whisper_tiny", set: digits}, label: free}
    digits: {<<: *digits, grammar.pattern: "'${study.digits}'", label: grammar}
    outside_orders: {<<: &read {model: *all, set: readers, data.limit: 20}, grammar.file: *orders, label: orders}
    outside_digits: {<<: *read, grammar.pattern: "'${study.digits}'", label: digits}
  tables:
    orders:
      caption: Coffee orders, clean and in white noise.
      parts: [orders]
      within: [model]
      by: [stress.snr_db]
      show: [slots_heard, slots_right, flagged_outside_grammar]
    digits:
      caption: Digit strings. A digit is right as a word or as a numeral.
      parts: [free_digits, digits]
      within: [model]
      by: [label]
      show: [digit_errors, flagged_outside_grammar]
    outside:
      caption: A clip of each of 20 readers, which neither grammar holds.
      parts: [outside_orders, outside_digits]
      within: [model]
      by: [label]
      show: [flagged_outside_grammar]
