# A tokenizer for Finnish, in which a space joins the word before.
flow: train-tokenizer
sources:
  - wikipedia: fi
    date: latest
whitespace: trail
vocab_size: 16000
test_fraction: 0.1
output: ../out/fi-trail-tokenizer
