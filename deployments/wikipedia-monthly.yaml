# For `tokenkiln serve`. prefect.yaml holds the same job for a work pool.
flow: pretrain
sources:
  - wikipedia: fi
    date: latest
tokenizer: openai-community/gpt2
output: ~/tokenkiln-data/out/wikipedia-fi
keep_versions: 2
max_shrink: 0.1
schedule:
  cron: 0 3 7 * * # a dump that begins on the 1st takes some days to finish
  timezone: UTC
