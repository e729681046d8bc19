# Text to GPT-2 tokens. Run it twice: the second run finds everything cached.
flow: pretrain
sources:
  - path: data/kiln-notes.txt
    text_unit: paragraph
tokenizer: openai-community/gpt2
test_fraction: 0.2
block_tokens: 64
formats: [npy, jsonl, hf]
output: out/pretrain
