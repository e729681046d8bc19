# A tokenizer for Swahili, in which a space joins the next word.
flow: train-tokenizer
sources:
  - wikipedia: sw
    date: latest
whitespace: lead
vocab_size: 16000
test_fraction: 0.1
output: ../out/sw-lead-tokenizer
