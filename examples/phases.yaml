# A main phase and an anneal, offline. The anneal gets records that the main phase has not used.
flow: pretrain
sources:
  - {name: web, path: data/studio-log.txt, text_unit: line}
  - {name: maths, path: data/sums.txt, text_unit: line}
tokenizer: data/tiny-tokenizer.json
validation_fraction: 0.1
phases:
  - {name: main, total_tokens: 700, weights: {web: 0.7, maths: 0.3}}
  - {name: anneal, total_tokens: 400, weights: {web: 0.3, maths: 0.7}}
formats: [npy, jsonl]
output: out/phases
