"""The usual `datasets` script: shuffle, map, concatenate, cut blocks. CORPUS TOKENIZER OUT."""

import sys

import numpy as np
from datasets import Dataset
from transformers import PreTrainedTokenizerFast

if __name__ == "__main__":
    corpus, tokenizer_file, out = sys.argv[1:]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=tokenizer_file, eos_token="<|endoftext|>")

    def encode(batch: dict[str, list[str]]) -> dict[str, list[list[int]]]:
        rows = tokenizer(batch["text"])["input_ids"]
        return {"ids": [[*row, tokenizer.eos_token_id] for row in rows]}

    documents = Dataset.from_json(corpus, cache_dir=f"{out}/cache").shuffle(seed=42)
    encoded = documents.map(encode, batched=True, num_proc=4, remove_columns=["text"])
    flat = np.concatenate(list(encoded.with_format("numpy")["ids"]))
    blocks = flat[: len(flat) // 1024 * 1024].reshape(-1, 1024)
    columns = {"input_ids": blocks, "attention_mask": np.ones_like(blocks)}
    Dataset.from_dict(columns).save_to_disk(f"{out}/blocks")
