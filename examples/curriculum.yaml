# All four stages of a small chat model's data, offline.
flow: curriculum
sources:
  - path: data/kiln-notes.txt
    text_unit: paragraph
conversations:
  - path: data/chats.jsonl
    sft_fraction: 0.75 # the other rows become pretraining text
  - path: data/identity.jsonl
    identity: {name: Kiln, author: the pottery}
    repeat: 3
prompts:
  - path: data/problems.jsonl
tokenizer: data/tiny-tokenizer.json
chat_template: chatml
strip: true
pretrain_max_characters: 150
formats: [npy, cortex]
output: out/curriculum
