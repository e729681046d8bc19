"""The least that the job can cost: no cache, no checks, all in memory. CORPUS TOKENIZER OUT."""

import sys
from itertools import islice, pairwise

import numpy as np
import orjson
from fastokens import Tokenizer

corpus, tokenizer_file, out = sys.argv[1:]
tokenizer = Tokenizer.from_file(tokenizer_file)
end = np.uint16(tokenizer.token_to_id("<|endoftext|>")).tobytes()
records = []
with open(corpus, "rb") as lines:
    while texts := [orjson.loads(line)["text"] for line in islice(lines, 2000)]:
        ids, offsets = tokenizer.encode_batch_flat(texts, split_special_tokens=True)
        flat = np.frombuffer(ids, np.uint32).astype(np.uint16).tobytes()
        bounds = (np.frombuffer(offsets, np.uint64) * 2).tolist()
        records += [flat[start:stop] + end for start, stop in pairwise(bounds)]
order = np.random.default_rng(0).permutation(len(records))
np.save(f"{out}/tokens.npy", np.frombuffer(b"".join([records[i] for i in order]), np.uint16))
