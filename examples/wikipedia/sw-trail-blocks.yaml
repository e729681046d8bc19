# Swahili Wikipedia in blocks. Run sw-trail-tokenizer.yaml first.
flow: pretrain
sources:
  - wikipedia: sw
    date: latest
tokenizer: ../out/sw-trail-tokenizer
block_tokens: 1024
test_fraction: 0.1
formats: [npy, hf]
output: ../out/sw-trail-blocks
