# Swahili Wikipedia in blocks. Run sw-lead-tokenizer.yaml first.
flow: pretrain
sources:
  - wikipedia: sw
    date: latest
tokenizer: ../out/sw-lead-tokenizer
block_tokens: 1024
test_fraction: 0.1
formats: [npy, hf]
output: ../out/sw-lead-blocks
