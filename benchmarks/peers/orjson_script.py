"""The usual plain script: large batches to a .bin file, then to .npy. CORPUS TOKENIZER OUT."""

import sys
from itertools import islice

import numpy as np
import orjson
from transformers import PreTrainedTokenizerFast

corpus, tokenizer_file, out = sys.argv[1:]
tokenizer = PreTrainedTokenizerFast(tokenizer_file=tokenizer_file, eos_token="<|endoftext|>")
with open(corpus, "rb") as lines, open(f"{out}/tokens.bin", "wb") as tokens:
    while texts := [orjson.loads(line)["text"] for line in islice(lines, 50_000)]:
        for row in tokenizer(texts)["input_ids"]:
            tokens.write(np.array([*row, tokenizer.eos_token_id], np.uint16).tobytes())
np.save(f"{out}/tokens.npy", np.fromfile(f"{out}/tokens.bin", np.uint16))
