"""LitData's token loader: write a prepared data set in its format, then time some epochs."""

import json
import sys
import time

libraries, prepared, folder, block_tokens, batch_size, seconds = sys.argv[1:]
sys.path.append(libraries)

import numpy as np  # noqa: E402
import torch  # noqa: E402
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader  # noqa: E402
from litdata.streaming import Cache  # noqa: E402

import tokenkiln  # noqa: E402

torch.set_num_threads(1)
cache = Cache(folder, chunk_bytes="64MB", item_loader=TokensLoader(int(block_tokens)))
for number, record in enumerate(tokenkiln.open(prepared)["train"]):
    cache[number] = torch.from_numpy(record.astype(np.int32))
cache.done()
cache.merge()

dataset = StreamingDataset(folder, item_loader=TokensLoader(int(block_tokens)), shuffle=True)
loader = StreamingDataLoader(dataset, batch_size=int(batch_size))
tokens, started = 0, time.perf_counter()
while time.perf_counter() - started < float(seconds):
    for batch in loader:
        ids = batch.long()  # what a model takes, and what ours gives
        tokens += ids.numel()
        if time.perf_counter() - started >= float(seconds):
            break
print(json.dumps(tokens / (time.perf_counter() - started)))
