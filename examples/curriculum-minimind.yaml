# The data for a Cortex model, from MiniMind's data set. It needs the `modelscope` extra.
# The data set's file names change between releases. Edit `files`, or override one:
#   tokenkiln run examples/curriculum-minimind.yaml --set sources.0.files=pretrain_t2t.jsonl
flow: curriculum
sources:
  - modelscope: gongjy/minimind_dataset
    files: pretrain_t2t_mini.jsonl
conversations:
  - name: mini
    modelscope: gongjy/minimind_dataset
    files: sft_t2t_mini.jsonl
  - modelscope: gongjy/minimind_dataset
    files: sft_t2t.jsonl
    sft_rows_like: mini # the other rows become pretraining text
  - modelscope: swift/self-cognition
    files: self_cognition.jsonl
    identity: {name: Cortex, author: the Cortex project}
    repeat: 20
prompts:
  - modelscope: gongjy/minimind_dataset
    files: rlaif.jsonl
answers: false # its last assistant turn is a placeholder
tokenizer: https://raw.githubusercontent.com/qibin0506/Cortex/HEAD/tokens/tokenizer.json
chat_template: cortex
system: " "
strip: true
replace:
  MiniMind-R1: Cortex
  MiniMind: Cortex
  <|im_start|>: ""
  <|im_end|>: "\n"
max_tokens: 2048
pretrain_max_characters: 768
pretrain_files: 2
midtrain_files: 1
formats: [npy, cortex]
output: out/minimind
