"""By default a loader loses no token, and what it gives is what a model expects."""

import json
import os
import re
from collections import Counter
from itertools import pairwise

import pytest
import torch

import tokenkiln
from tests import released_loaders as released
from tests.chat_support import chat
from tests.loader_kit import (
    CLS,
    EOS,
    UNK,
    A,
    B,
    encoded,
    listed,
    prepared,
    protein_tokenizer,
    proteins,
    raw,
    saved,
    sequences,
)
from tests.support import FIXTURES, ROOT, documents, write_jsonl
from tokenkiln import DataError, RecipeError
from tokenkiln.loaders import bshd_loader, raw_text, thd_loader
from tokenkiln.store.files import read_json, write_json

LONG = proteins(12, longest=2500)
SIZES = [
    (bshd_loader, {"micro_batch_size": 1}),
    (thd_loader, {"token_budget": 4096}),
    (thd_loader, {"token_budget": 4096, "packing": "in_order"}),
    (thd_loader, {"micro_batch_size": 1, "pad_sequences_to_be_divisible_by": 64}),
]


def tokens(records):
    return Counter(int(token) for record in records for token in record)


def chats(folder, records):
    return prepared(folder, records, masks=[[0] * (len(r) - 2) + [1, 1] for r in records])


def configured(data, **settings):
    path = data / "tokenizer" / "tokenizer_config.json"
    write_json(path, read_json(path) | settings)
    return data


def test_the_readmes_loader_sees_every_token(direct, tiny_tokenizer, monkeypatch):
    write_jsonl(direct.folder / "a.jsonl", [*documents(50), " ".join(documents(400, seed=1))])
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, output="out/corpus")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    [example] = [code for code in examples if "_loader(" in code]
    monkeypatch.chdir(direct.folder)
    exec(example.replace("...", "seen.append(batch)"), {"seen": (seen := [])})
    train = tokenkiln.open("out/corpus")["train"]
    assert train.lengths.max() > 8192
    assert tokens(sequences(listed(seen), pad=0)) == tokens(train)


@pytest.mark.parametrize("mode", [None, {}, {"lazy": True}, {"streaming": True}])
def test_a_long_document_is_split(tmp_path, mode):
    source = prepared(tmp_path, encoded(LONG)) if mode is None else raw(tmp_path, LONG, **mode)
    for factory, sizes in SIZES:
        for objective in ("mlm", "causal"):
            seen = sequences(listed(factory(source, objective=objective, **sizes)))
            assert tokens(seen) == tokens(encoded(LONG))
            assert max(map(len, seen)) == 1024


def test_a_split_leaves_no_token_alone_with_nothing_to_predict(tmp_path):
    loader = bshd_loader(prepared(tmp_path, [A]), micro_batch_size=1, max_seq_length=4)
    assert sorted(sequences(listed(loader))) == [[CLS, 5, 6], [7, EOS]]


def test_documents_are_no_longer_than_the_tokenizers_model_takes(tmp_path):
    data = configured(prepared(tmp_path, encoded(LONG)), model_max_length=512)
    assert bshd_loader(data, micro_batch_size=1).max_seq_length == 512
    assert bshd_loader(data, micro_batch_size=1, overlong="split").max_seq_length == 1024


@pytest.mark.parametrize(("factory", "sizes"), SIZES)
def test_a_conversation_stays_whole(tmp_path, factory, sizes):
    loader = factory(chats(tmp_path, encoded(LONG)), **sizes)
    assert sorted(sequences(listed(loader))) == sorted(encoded(LONG))
    assert loader.max_seq_length == max(map(len, encoded(LONG))) > 2048


@pytest.mark.parametrize(
    ("sizes", "remedy"),
    [
        ({"token_budget": 4}, "Raise token_budget to 5,"),
        ({"token_budget": 7, "pad_sequences_to_be_divisible_by": 4}, "Raise token_budget to 8,"),
        ({"token_budget": 9, "max_seq_length": 4}, "Raise max_seq_length to 5,"),
        ({"token_budget": 4, "max_seq_length": 4}, "max_seq_length to 5 and token_budget to 5"),
    ],
)
def test_a_conversation_that_does_not_fit_is_refused_with_the_setting(tmp_path, sizes, remedy):
    with pytest.raises(RecipeError, match=remedy):
        thd_loader(chats(tmp_path, [A, B]), **sizes)


def test_a_curriculums_documents_are_split_and_its_chats_and_prompts_are_not():
    for name, split in (("curriculum", "sft/train"), ("prompts", "train")):
        with pytest.raises(RecipeError, match="longest conversation"):
            thd_loader(FIXTURES / "format-1" / name, token_budget=8, split=split)
    loader = thd_loader(FIXTURES / "format-1/curriculum", token_budget=8, split="pretrain/train")
    assert (len(list(loader)) > 0, loader.counts.tokens) == (True, 210)


def test_of_unpaired_data_the_loaders_read_the_desirable_answers(direct, tiny_tokenizer):
    answers = {"good": True, "fine": True, "bad " * 900: False}
    rows = [chat("Which kiln?", answer) | {"label": label} for answer, label in answers.items()]
    recipe = {"flow": "unpaired", "sources": ["a.jsonl"], "tokenizer": tiny_tokenizer}
    recipe |= {"chat_template": "chatml", "max_tokens": 9000}
    write_jsonl(direct.folder / "a.jsonl", rows)
    direct.call(**recipe)
    train = tokenkiln.open(direct.out)["train"]
    assert train.labels.tolist() == (train.lengths < 900).tolist() != [True] * 3
    good = [ids.tolist() for ids, label in zip(train, train.labels, strict=True) if label]
    loader = thd_loader(direct.out, token_budget=256)
    assert sorted(sequences(listed(loader), pad=0)) == sorted(good) and loader.counts.blank == 0
    with pytest.raises(RecipeError, match="undesirable"):
        thd_loader(direct.out, token_budget=256, blocks=True)
    write_jsonl(direct.folder / "a.jsonl", rows[2:])
    direct.call(**recipe)
    with pytest.raises(DataError, match="no desirable record"):
        thd_loader(direct.out, token_budget=256)
    assert tokenkiln.open(FIXTURES / "format-1/sft")["train"].labels is None


@pytest.mark.parametrize("factory", [bshd_loader, thd_loader])
def test_every_masked_batch_has_a_label(tmp_path, factory):
    data = prepared(tmp_path, [*encoded(proteins(40, longest=5)), [CLS, UNK, EOS]])
    sizes = {"micro_batch_size": 1, "max_seq_length": 5, "objective": "mlm"}
    batches = list(factory(data, mlm_probability=0.01, **sizes))
    labels = [batch["labels"][batch["labels"] >= 0].tolist() for batch in batches]
    assert len(labels) == 41 and all(labels)
    assert [own for own in labels if min(own) <= UNK] == [[EOS]]


@pytest.mark.parametrize("hashed_bytes", [0, 2**30])
def test_a_stream_whose_files_changed_refuses_its_state(tmp_path, monkeypatch, hashed_bytes):
    monkeypatch.setattr(raw_text, "_HASHED_BYTES", hashed_bytes)
    texts = proteins(40)
    text = raw(tmp_path, texts[:20], texts[20:], streaming=True, shuffle_buffer=8)
    loader = thd_loader(text, token_budget=64)
    expected, ended = listed(loader), saved(loader)
    listed(loader, 2)
    os.utime(file := tmp_path / "1.jsonl", (0, 0))
    resumed = thd_loader(text, token_budget=64)
    resumed.load_state_dict(saved(loader))
    assert listed(resumed) == expected[2:]
    file.write_text("".join(reversed(file.read_text().splitlines(keepends=True))))
    os.utime(file, (0, 0))
    changed = thd_loader(text, token_budget=64)
    with pytest.raises(RecipeError, match="streamed files have changed"):
        changed.load_state_dict(saved(loader))
    changed.load_state_dict(ended)


@pytest.mark.parametrize(
    ("objective", "bounds"), [("causal", [0, 8, 12]), ("mlm", [0, 5, 8, 11, 12])]
)
def test_transformers_form_has_the_offsets_that_its_flash_attention_finds(
    tmp_path, objective, bounds
):
    from transformers.modeling_flash_attention_utils import prepare_fa_kwargs_from_position_ids

    sizes = {"token_budget": 16, "pad_sequences_to_be_divisible_by": 4, "objective": objective}
    [batch] = thd_loader(prepared(tmp_path, [A, B]), cu_seq_lens_for="transformers", **sizes)
    (found, _), (longest, _) = prepare_fa_kwargs_from_position_ids(batch["position_ids"])
    assert batch["cu_seq_lens_q"].tolist() == batch["cu_seq_lens_k"].tolist() == bounds
    assert (found.tolist(), longest) == (bounds, batch["max_length_q"])
    assert batch["input_ids"].shape == (1, 12) and "cu_seq_lens_q_padded" not in batch


def test_packed_roberta_computes_what_it_does_for_each_sequence_alone(tmp_path):
    from transformers import RobertaConfig, RobertaModel

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = RobertaConfig(vocab_size=33, num_hidden_layers=1, max_position_embeddings=7, **sizes)
    model = RobertaModel(config).eval().requires_grad_(False)
    data = configured(prepared(tmp_path, [A, B]), tokenizer_class="XLMRobertaTokenizerFast")
    settings = {"token_budget": 20, "max_seq_length": 5, "objective": "mlm"}
    [batch] = thd_loader(data, **settings)
    packed = model(batch["input_ids"], position_ids=batch["position_ids"]).last_hidden_state
    for start, stop in pairwise(batch["cu_seq_lens_q"][:3].tolist()):
        alone = model(batch["input_ids"][:, start:stop]).last_hidden_state
        assert torch.allclose(packed[:, start:stop], alone, atol=1e-5)
    [batch] = thd_loader(data, first_position=0, **settings)
    assert batch["position_ids"][0, :6].tolist() == [0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize(
    ("model", "first"),
    [
        ({"model_type": "xlm-roberta"}, 2),
        ({"model_type": "bert"}, 0),
        ({"model_type": "esm", "position_embedding_type": "absolute"}, 2),
        ({"model_type": "esm", "position_embedding_type": "rotary"}, 0),
    ],
)
def test_the_model_beside_a_flows_tokenizer_says_where_positions_start(direct, model, first):
    tokenizer = protein_tokenizer(direct.folder / "tokenizer")
    write_json(tokenizer / "config.json", model)
    write_jsonl(direct.folder / "a.jsonl", proteins(5))
    direct.call(sources=["a.jsonl"], tokenizer=tokenizer)
    [batch] = thd_loader(direct.out, token_budget=512, objective="mlm")
    assert batch["position_ids"].min() == first


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", released.CALLS)
@pytest.mark.parametrize("file", ["released-loaders.json", "release-0.2.0/loaders.json"])
def test_a_released_state_ends_its_epoch_as_it_would_have(tmp_path, monkeypatch, name, file):
    monkeypatch.chdir(tmp_path)
    released.write_data(tmp_path)
    pinned = json.loads((FIXTURES / file).read_text())[name]
    first, second = released.make(name), released.make(name)
    first.load_state_dict(pinned["state"])
    head = released.digests([next(iter(first))])
    second.load_state_dict(state := saved(first))
    assert head + released.digests(second) == pinned["rest"]
    # torch.distributed.checkpoint loads a state only into one with the same keys.
    assert state["settings"].keys() == pinned["state"]["settings"].keys()
    assert state.keys() == pinned["state"].keys()
    second.set_epoch(2)
    list(second)
    if name not in ("truncated", "blocks"):
        assert second.counts.tokens == sum(map(len, encoded(released.TEXTS)))
