# Preference pairs from English to German with a small model that runs on any CPU. Leave `model`
# out for NLLB, which has 200 languages. Needs the `translate` extra.
flow: translate
sources:
  - path: data/kiln-pairs-en.jsonl
model: google-t5/t5-small
source_language: en
target_language: de
formats: [hf, jsonl]
output: out/translate
