# A tokenizer for English, in which a space joins the word before.
flow: train-tokenizer
sources:
  - wikipedia: en
    date: latest
whitespace: trail
vocab_size: 16000
test_fraction: 0.1
output: ../out/en-trail-tokenizer
