"""The calls behind the fixtures released-loaders.json and release-0.2.0/loaders.json.

They have what each release's loaders gave: the state after a few steps of epoch 1, and a
digest of each batch that followed.
"""

from tests.loader_kit import encoded, listed, prepared, protein_tokenizer, proteins
from tests.support import write_jsonl
from tokenkiln.loaders import RawText, bshd_loader, thd_loader
from tokenkiln.store.files import digest_json

TEXTS = proteins(24, longest=1500)
CALLS = {
    "padded": ("text", bshd_loader, {"micro_batch_size": 3}),
    "packed": ("text", thd_loader, {"token_budget": 2048, "max_seq_length": 512}),
    "in order": ("text", thd_loader, {"token_budget": 2048, "packing": "in_order"}),
    "blocks": ("text", bshd_loader, {"micro_batch_size": 2, "blocks": True}),
    "chats": ("chats", thd_loader, {"micro_batch_size": 2}),
    "ahead": ("ahead", thd_loader, {"token_budget": 2048}),
    "stream": ("stream", thd_loader, {"token_budget": 2048}),
    "split": (
        "chats",
        bshd_loader,
        {"micro_batch_size": 8, "max_seq_length": 300, "overlong": "split"},
    ),
    "truncated": (
        "text",
        thd_loader,
        {"token_budget": 999, "max_seq_length": 301, "overlong": "truncate"}
        | {"packing": "in_order_split", "pad_sequences_to_be_divisible_by": 8},
    ),
}


def write_data(folder):
    records = encoded(TEXTS)
    prepared(folder / "text", records, files=2)
    prepared(folder / "chats", records, masks=[[0, 0] + [1] * (len(r) - 2) for r in records])
    write_jsonl(folder / "a.jsonl", TEXTS)
    protein_tokenizer(folder / "tokenizer")


def make(name):
    """In the current folder, since a stream's state holds a digest of its path."""
    source, factory, settings = CALLS[name]
    if source in ("ahead", "stream"):
        files = {"path": "json", "data_files": "a.jsonl", "cache_dir": "datasets"}
        files["streaming"] = source == "stream"
        source = RawText(files, tokenizer="./tokenizer", shuffle_buffer=10)
    return factory(source, **settings)


def digests(batches):
    """Without the bounds of dummy sequences."""
    return [
        digest_json([batch.get(name) for name in ("input_ids", "labels", "position_ids")])[:8]
        for batch in listed(batches)
    ]
