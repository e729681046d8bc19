# Preference pairs for DPO, offline.
flow: preference
sources:
  - path: data/pairs.jsonl
tokenizer: data/tiny-tokenizer.json
chat_template: chatml
formats: [npy, trl]
output: out/preference
