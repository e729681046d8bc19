"""The usual script: whole fields, 32 at a time in row order, greedy, 128 new tokens at most."""

import json
import sys

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

name, source, target, threads, device = sys.argv[1:]
torch.set_num_threads(int(threads))
tokenizer = AutoTokenizer.from_pretrained(name)
dtype = torch.float32 if device == "cpu" else torch.float16
model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=dtype).to(device).eval()
if model.config.model_type == "t5":
    prefix, options = "translate English to German: ", {}
else:
    prefix, options = "", {"forced_bos_token_id": tokenizer.convert_tokens_to_ids("deu_Latn")}

with open(source) as file:
    rows = [json.loads(line) for line in file]
for column in ("prompt", "chosen", "rejected"):
    pieces = [
        (row, row[column][start : start + 3500])
        for row in rows
        for start in range(0, len(row[column]), 3500)
    ]
    for row in rows:
        row[column] = ""
    for start in range(0, len(pieces), 32):
        batch = pieces[start : start + 32]
        texts = [prefix + text for _, text in batch]
        inputs = tokenizer(texts, padding=True, return_tensors="pt").to(device)
        with torch.inference_mode():
            ids = model.generate(**inputs, max_new_tokens=128, num_beams=1, **options)
        decoded = tokenizer.batch_decode(ids, skip_special_tokens=True)
        for (row, _), text in zip(batch, decoded, strict=True):
            row[column] += text
with open(target, "w") as file:
    file.writelines(json.dumps(row) + "\n" for row in rows)
