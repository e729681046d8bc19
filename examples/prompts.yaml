# Prompts and reference answers for reinforcement learning, offline.
flow: prompts
sources:
  - path: data/problems.jsonl
tokenizer: data/tiny-tokenizer.json
chat_template: chatml
system: Answer with a number.
output: out/prompts
