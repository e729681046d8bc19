# Chinese Wikipedia in blocks. Run zh-trail-tokenizer.yaml first.
flow: pretrain
sources:
  - wikipedia: zh
    date: latest
tokenizer: ../out/zh-trail-tokenizer
block_tokens: 1024
test_fraction: 0.1
formats: [npy, hf]
output: ../out/zh-trail-blocks
