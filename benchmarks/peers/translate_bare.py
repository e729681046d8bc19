"""Bare CTranslate2 on sentences: int8, a worker a core, and no protection, checks or cache."""

import json
import sys

import ctranslate2
from sentencex import segment
from tokenizers import Tokenizer

converted, tokenizer_file, source, target, threads = sys.argv[1:]
tokenizer = Tokenizer.from_file(tokenizer_file)
translator = ctranslate2.Translator(
    converted, compute_type="int8", inter_threads=int(threads), intra_threads=1
)
with open(source) as file:
    rows = [json.loads(line) for line in file]
fields = [
    (row, column, [segment("en", line) if line.strip() else [] for line in text.split("\n")])
    for row in rows
    for column, text in row.items()
]
sentences = [each.strip() for _, _, lines in fields for line in lines for each in line]
inputs = [tokenizer.encode(f"translate English to German: {each}").tokens for each in sentences]
results = translator.translate_batch(inputs, max_batch_size=2048, batch_type="tokens", beam_size=1)
outputs = (tokenizer.decoder.decode(result.hypotheses[0]) for result in results)
for row, column, lines in fields:
    row[column] = "\n".join(" ".join(next(outputs) for _ in line) for line in lines)
with open(target, "w") as file:
    file.writelines(json.dumps(row) + "\n" for row in rows)
