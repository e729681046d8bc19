# A tokenizer for Chinese, in which a space joins the word before.
flow: train-tokenizer
sources:
  - wikipedia: zh
    date: latest
whitespace: trail
vocab_size: 16000
test_fraction: 0.1
output: ../out/zh-trail-tokenizer
