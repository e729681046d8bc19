# Chinese Wikipedia in blocks. Run zh-lead-tokenizer.yaml first.
flow: pretrain
sources:
  - wikipedia: zh
    date: latest
tokenizer: ../out/zh-lead-tokenizer
block_tokens: 1024
test_fraction: 0.1
formats: [npy, hf]
output: ../out/zh-lead-blocks
