"""A very long record is encoded a stretch at a time, to the ids of the whole."""

import random

import pytest
from tokenizers import Tokenizer as Reference

from tests import test_tokenizers
from tests.support import GPT2, documents
from tokenkiln.tokenizers import encoder, long_texts

STRETCH = 2**13
TEXTS = {
    "prose": " ".join(documents(600)),
    "bases": "".join(random.Random(0).choices("ACGT", k=12 * STRETCH)),
    "unspaced": "".join(random.Random(0).choices("陶器窑火，。", k=12 * STRETCH)),
}


@pytest.mark.parametrize("name", [GPT2, test_tokenizers.SMOLLM2])
@pytest.mark.parametrize("kind", TEXTS)
def test_no_engine_is_given_a_long_record_whole(load, monkeypatch, name, kind):
    text = TEXTS[kind][:999] + "\x04\u180e" + TEXTS[kind]  # these are left to the reference
    tokenizer, lengths, guarded = load(name), [], encoder.Encoder._guarded

    def measured(self, texts):
        lengths.extend(map(len, texts))
        return guarded(self, texts)

    monkeypatch.setattr(encoder.Encoder, "_guarded", measured)
    for module in (encoder, long_texts):
        monkeypatch.setattr(module, "STRETCH_CHARACTERS", STRETCH)
    reference = Reference.from_file(str(tokenizer.files["tokenizer/tokenizer.json"].path))
    assert test_tokenizers.ids_of(tokenizer, [text]) == [reference.encode(text).ids]
    assert max(lengths) <= 4 * STRETCH < len(text)
