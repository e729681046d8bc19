# Finnish Wikipedia in blocks. Run fi-lead-tokenizer.yaml first.
flow: pretrain
sources:
  - wikipedia: fi
    date: latest
tokenizer: ../out/fi-lead-tokenizer
block_tokens: 1024
test_fraction: 0.1
formats: [npy, hf]
output: ../out/fi-lead-blocks
