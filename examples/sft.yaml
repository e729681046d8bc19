# Conversations to ids and loss masks, offline. See the masks with: tokenkiln inspect examples/out/sft
flow: sft
sources:
  - path: data/chats.jsonl
  - path: data/identity.jsonl
    identity: {name: Kiln, author: the pottery}
    repeat: 3
tokenizer: data/tiny-tokenizer.json
chat_template: chatml
formats: [npy, jsonl, trl]
output: out/sft
