# A balanced SFT set of the best six, offline: two conversations for each topic.
flow: sft
sources: [data/rated-chats.jsonl]
steps:
  - dedup: {method: near, prefer: stars}
  - measure: tokens
  - keep: {tokens: {max: 128}}
  - top: {rows: 2, of: stars, per: topic}
tokenizer: data/tiny-tokenizer.json
chat_template: chatml
formats: [npy, jsonl]
keep_columns: [topic, stars, tokens]
output: out/best-sft
