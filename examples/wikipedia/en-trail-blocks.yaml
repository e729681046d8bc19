# English Wikipedia in blocks. Run en-trail-tokenizer.yaml first.
flow: pretrain
sources:
  - wikipedia: en
    date: latest
tokenizer: ../out/en-trail-tokenizer
block_tokens: 1024
test_fraction: 0.1
formats: [npy, hf]
output: ../out/en-trail-blocks
