# A tokenizer for Finnish, in which a space joins the next word.
flow: train-tokenizer
sources:
  - wikipedia: fi
    date: latest
whitespace: lead
vocab_size: 16000
test_fraction: 0.1
output: ../out/fi-lead-tokenizer
