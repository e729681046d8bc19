"""The pretrain flow's results, without a server."""

from collections import Counter

from tokenizers import Tokenizer

import tokenkiln
from tests.support import documents, write_jsonl


def records(output, split="train"):
    return [tuple(record.tolist()) for record in tokenkiln.open(output)[split]]


def test_each_record_is_its_reference_ids_and_one_end_token(direct, tiny_tokenizer):
    texts = [*documents(300), "  unstripped \n"]
    write_jsonl(direct.folder / "a.jsonl", texts)
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, shard_bytes=4096)
    reference = Tokenizer.from_file(str(tiny_tokenizer / "tokenizer.json"))
    expected = [(*reference.encode(text).ids, 0) for text in texts]
    assert Counter(records(direct.out)) == Counter(expected)
    assert records(direct.out) != expected
