# Swahili Wikipedia to 1,024-token blocks, with a tenth of the articles held out.
# It downloads the newest dump once. For another language: --set sources.0.wikipedia=fi
flow: pretrain
sources:
  - wikipedia: sw
    date: latest
tokenizer: openai-community/gpt2
test_fraction: 0.1
block_tokens: 1024
formats: [npy, hf, jsonl]
output: out/wikipedia
