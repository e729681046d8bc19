# For `tokenkiln serve`. prefect.yaml holds the same job for a work pool.
flow: pretrain
sources:
  - path: ~/tokenkiln-data/corpus # or s3://BUCKET/corpus, gs://BUCKET/corpus
tokenizer: openai-community/gpt2
output: ~/tokenkiln-data/out/corpus
keep_versions: 3
max_shrink: 0.2
schedule:
  cron: 0 2 * * *
  timezone: UTC
