"""The sft, preference and prompts flows, their formats, and `inspect`."""

import hashlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_from_disk
from hypothesis import given
from hypothesis import strategies as st

from tests import chat_support
from tests.chat_support import (
    SMOLLM2,
    TOOL_CHAT,
    assistant,
    chat,
    records,
    run,
    shown,
    turns,
    user,
)
from tests.support import data_files, documents, read_jsonl, sample_file, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.encode.packing import best_fit
from tokenkiln.cli.inspection import print_dataset
from tokenkiln.output.verify import find_damage

chat_tokenizer = chat_support.chat_tokenizer
CORTEX = {"chat_template": "cortex"}
PAIRS = [{"prompt": f"q{n}", "chosen": "good", "rejected": "not good"} for n in range(4)]
FORMATS = ["npy", "jsonl", "parquet", "trl", "cortex"]


def chats(count):
    return [chat(f"q{n}", text) for n, text in enumerate(documents(count, words=8))]


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "chat/alpaca-zh.json": 997,
        "chat/identity.json": 91,
        "chat/minimind-think.jsonl": 2,
        "chat/openai-function-call.jsonl": 96,
        "chat/openai-tool-calls.jsonl": 86,
        "chat/sharegpt-tools.json": 286,
        "chat/sharegpt.json": 500,
        "preference/minimind-pairs.jsonl": 2,
        "preference/sharegpt-pairs.json": 145,
    }.items(),
)
def test_real_files_run_with_no_setting_but_the_tokenizer(direct, name, rows):
    flow = "sft" if name.startswith("chat") else "preference"
    counts = direct.call(flow=flow, sources=[sample_file(name)], tokenizer=SMOLLM2).records
    assert counts.read == rows == len(records(direct.out)) + counts.dropped.get("too_long", 0)


@pytest.mark.parametrize(
    ("train_on", "expected"),
    [
        ("assistant", "<user>a</s><assistant>«b</s>»<user>c</s><assistant>«d</s>»"),
        ("last", "<user>a</s><assistant>b</s><user>c</s><assistant>«d</s>»"),
        ("all", "«<user>a</s><assistant>b</s><user>c</s><assistant>d</s>»"),
    ],
)
def test_train_on_chooses_the_loss(direct, chat_tokenizer, train_on, expected):
    run(direct, chat_tokenizer, [chat(*"abcd")], train_on=train_on, **CORTEX)
    assert shown(direct.out) == [expected]


def test_a_turn_with_no_weight_or_no_content_carries_no_loss(direct, chat_tokenizer):
    messages = [user("a"), assistant("b", weight=0), *turns("c", "d")]
    summary = run(direct, chat_tokenizer, [{"messages": messages}, chat("a", None)], **CORTEX)
    assert shown(direct.out) == ["<user>a</s><assistant>b</s><user>c</s><assistant>«d</s>»"]
    assert summary.records.dropped == {"no_loss": 1}


def test_long_rows_are_dropped_or_truncated_and_counted(direct, chat_tokenizer):
    rows = [chat("q", "zzz"), chat("q", "zzzz"), chat("z" * 9, "a")]
    summary = run(direct, chat_tokenizer, rows, max_tokens=8, **CORTEX)
    assert summary.records.dropped == {"too_long": 2}
    summary = run(direct, chat_tokenizer, rows, max_tokens=8, too_long="truncate", **CORTEX)
    assert summary.records.dropped == {"no_loss": 1}
    assert summary.details["chat"] == {"truncated": 1}
    assert "<user>q</s><assistant>«zzzz»" in shown(direct.out)


def test_bad_rows_are_listed_by_line_and_malformed_tags_are_kept(direct, chat_tokenizer):
    rows = [
        chat("q", "<think>open"),
        {"messages": [{"role": "elf", "content": "x"}]},
        {"query": "q"},
    ]
    summary = run(direct, chat_tokenizer, rows, max_bad_fraction=1, **CORTEX)
    assert [row["line"] for row in read_jsonl(direct.out / "rejected.jsonl")] == [2, 3]
    assert shown(direct.out) == ["<user>q</s><assistant>«<think>open</s>»"]
    assert summary.details["chat"] == {"malformed_tags": 1}


def test_an_unknown_layout_is_a_recipe_error(direct, chat_tokenizer):
    with pytest.raises(RecipeError, match="Did you mean 'alpaca'"):
        run(direct, chat_tokenizer, [], sources=[{"path": "rows.jsonl", "layout": "alpacca"}])


def test_identity_fills_its_own_source_and_its_copies_are_scattered(direct, chat_tokenizer):
    write_jsonl(direct.folder / "self.jsonl", [{"query": "who", "response": "{{NAME}} {{author}}"}])
    own = {"path": "self.jsonl", "identity": {"name": "Kiln", "author": "Us"}, "repeat": 20}
    rows = [*chats(200), chat("x", "{{name}} Mini MiniMind<|im_end|>")]
    replace = {"Mini": "m", "MiniMind": "Kiln", "<|im_end|>": ""}
    run(direct, chat_tokenizer, rows, sources=["rows.jsonl", own], replace=replace, **CORTEX)
    texts = shown(direct.out)
    places = [at for at, text in enumerate(texts) if "«Kiln Us</s>»" in text]
    assert len(places) == 20 and places[0] < 70 and places[-1] > 150
    assert "<user>x</s><assistant>«{{name}} m Kiln</s>»" in texts


@pytest.mark.parametrize("packing", [False, True])
def test_bytes_depend_on_neither_shards_nor_the_file_format(direct, chat_tokenizer, packing):
    rows, settings = [TOOL_CHAT, *chats(60)], {"formats": FORMATS, "packing": packing}
    run(direct, chat_tokenizer, rows, **settings)
    expected = data_files(direct.out)
    pq.write_table(pa.Table.from_pylist(rows), direct.folder / "rows.parquet")
    for source in ("rows.jsonl", "rows.parquet"):
        run(direct, chat_tokenizer, rows, sources=[source], shard_bytes=1024, **settings)
        assert data_files(direct.out) == expected
    assert not find_damage(direct.out)


def test_an_edited_template_rebuilds_and_a_new_format_does_not(direct, chat_tokenizer):
    def built(ending, **settings):
        source = "{% for m in messages %}{{ m.content }}" + ending + "{% endfor %}"
        (direct.folder / "t.jinja").write_text(source)
        summary = run(direct, chat_tokenizer, chats(3), chat_template="t.jinja", **settings)
        return summary.stages["tokenize"].built

    assert [built("</s>"), built("</s>", formats=FORMATS), built("<|im_end|>")] == [1, 0, 1]


@given(st.lists(st.integers(1, 20), max_size=40))
def test_best_fit_keeps_every_record_and_leaves_no_two_packs_that_would_merge(lengths):
    packs = best_fit(lengths, range(len(lengths)), 20)
    assert sorted(record for pack in packs for record in pack) == list(range(len(lengths)))
    sizes = sorted(sum(lengths[record] for record in pack) for pack in packs)
    assert max(sizes, default=0) <= 20 and (len(sizes) < 2 or sizes[0] + sizes[1] > 20)


def test_packing_keeps_records_whole_in_every_format(direct, chat_tokenizer):
    run(direct, chat_tokenizer, chats(100))
    unpacked = records(direct.out)
    summary = run(direct, chat_tokenizer, chats(100), packing=True, max_tokens=256, formats=FORMATS)
    packed, rows = records(direct.out), load_from_disk(direct.out / "trl")["train"].to_dict()
    assert sorted(packed) == sorted(unpacked)
    assert summary.details["packing"]["train"]["fill"] > 0.9
    starts = np.flatnonzero(np.load(direct.out / "train" / "pack-starts-00000.npy"))
    packs = [packed[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    assert rows["seq_lengths"] == [[len(ids) for ids, _ in pack] for pack in packs]
    assert rows["labels"] == [
        [id if on else -100 for record in pack for id, on in zip(*record, strict=True)]
        for pack in packs
    ]
    cortex = np.load(direct.out / "cortex" / "sft_data.npy", allow_pickle=True)
    assert [row.tolist() for row in cortex] == rows["input_ids"]
    assert max(map(len, cortex)) <= 256


def test_a_pair_is_masked_after_its_prompt_and_dropped_whole(direct, chat_tokenizer):
    rows = [
        {"chosen": turns(*"abcd"), "rejected": turns(*"abce")},
        {"prompt": "q", "chosen": "a", "rejected": "z" * 99},
        {"prompt": "q", "chosen": "same", "rejected": "same"},
        {"chosen": turns("q", "a"), "rejected": turns("another", "a")},
    ]
    settings = {"max_tokens": 50, "max_bad_fraction": 1, **CORTEX}
    summary = run(direct, chat_tokenizer, rows, "preference", **settings)
    assert summary.records.dropped == {"bad_row": 1, "identical": 1, "too_long": 1}
    prompt = "<user>a</s><assistant>b</s><user>c</s><assistant>"
    assert shown(direct.out, "chosen") == [prompt + "«d</s>»"]
    assert shown(direct.out, "rejected") == [prompt + "«e</s>»"]


def test_better_column_names_the_verdict(direct, chat_tokenizer):
    row = {"prompt": "q", "response_0": "a", "response_1": "b", "better_response_id": 0, "safer": 1}
    run(direct, chat_tokenizer, [row], "preference", better_column="safer", **CORTEX)
    assert shown(direct.out, "chosen") == ["<user>q</s><assistant>«b</s>»"]


def test_pairs_that_share_a_prompt_share_a_split(direct, chat_tokenizer):
    rows = [{"prompt": f"q{n % 30}", "chosen": f"a{n}", "rejected": "b"} for n in range(150)]
    run(direct, chat_tokenizer, rows, "preference", test_fraction=0.4)
    train, test = (
        {text.split("«")[0] for text in shown(direct.out, "chosen", split)}
        for split in ("train", "test")
    )
    assert train and test and not train & test


@pytest.mark.parametrize(
    ("row", "settings", "prompt", "answer"),
    [
        (chat(*"abcd"), {}, "<user>a</s><assistant>b</s><user>c</s>", "d"),
        (chat(*"abcd"), {"prompt_turns": "first"}, "<user>a</s>", "b"),
        (chat("a", "placeholder"), {"answers": False}, "<user>a</s>", None),
        (chat("a", ""), {"system": " "}, "<system> </s><user>a</s>", None),
        ({"prompt": "a"}, {}, "<user>a</s>", None),
        ({"problem": "a", "solution": "long", "answer": 4}, {}, "<user>a</s>", "4"),
        ({"prompt": [user("a")], "reward_model": {"ground_truth": "4"}}, {}, "<user>a</s>", "4"),
    ],
)
def test_prompts_end_in_the_generation_prefix(
    direct, chat_tokenizer, row, settings, prompt, answer
):
    run(direct, chat_tokenizer, [row], "prompts", formats=FORMATS, **settings | CORTEX)
    assert shown(direct.out) == [prompt + "<assistant>"]
    assert (direct.out / "train" / "answer-tokens-00000.npy").exists() == bool(answer)
    assert not answer or shown(direct.out, "answer") == [answer]
    assert load_from_disk(direct.out / "trl")["train"][0].get("answer") == answer
    (record,) = np.load(direct.out / "cortex" / "ppo_data.npy", allow_pickle=True)
    assert list(record) == ["prompt", "answer"][: 1 + bool(answer)]
    assert tuple(record["prompt"]) == records(direct.out)[0][0]
    assert not find_damage(direct.out)


def test_cortex_arrays_stay_one_dimensional_when_rows_have_equal_lengths(direct, chat_tokenizer):
    run(direct, chat_tokenizer, [chat("a", "b"), chat("c", "d")], formats=["npy", "cortex"])
    rows = np.load(direct.out / "cortex" / "sft_data.npy", allow_pickle=True)
    assert (rows.shape, rows.dtype, rows[0].dtype) == ((2,), object, np.uint16)
    assert list(map(tuple, rows)) == [ids for ids, _ in records(direct.out)]
    run(direct, chat_tokenizer, PAIRS, "preference", formats=["npy", "cortex"])
    pairs = np.load(direct.out / "cortex" / "dpo_data.npy", allow_pickle=True)
    for side in ("chosen", "rejected"):
        assert [tuple(pair[side]) for pair in pairs] == [
            ids for ids, _ in records(direct.out, side)
        ]


@pytest.mark.parametrize("flow", ["sft", "preference"])
def test_an_empty_test_split_can_still_be_opened(direct, chat_tokenizer, flow):
    rows = [PAIRS[0] | {"response": "a"}]
    run(direct, chat_tokenizer, rows, flow, formats=FORMATS, test_fraction=1e-9)
    assert len(load_from_disk(direct.out / "trl")["test"]) == 0


def inspected(direct, capsys):
    capsys.readouterr()
    print_dataset(direct.out, 1)
    return capsys.readouterr().out


def test_inspect_shows_the_mask_with_colour_and_without(
    direct, chat_tokenizer, capsys, monkeypatch
):
    run(direct, chat_tokenizer, [chat("q\x1b[2J" + "z" * 500, "a")], **CORTEX)
    plain = inspected(direct, capsys)
    assert re.search(r"<user>q\\x1b\[2Jz+ … z+</s><assistant>⟦a</s>⟧", plain)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "<assistant>\x1b[1;32m⟦a</s>⟧\x1b[0m" in inspected(direct, capsys)


@pytest.mark.parametrize(
    ("flow", "format", "expected"),
    [
        ("preference", "npy", "(?s)chosen.*⟦good</s>⟧.*rejected.*⟦not good</s>⟧"),
        ("prompts", "npy", r"<assistant>\n\ntrain\[0\] answer, 1 tokens\n4"),
        ("prompts", "jsonl", "answer: 4"),
        ("prompts", "trl", "answer: 4"),
        ("sft", "parquet", r"input_ids: \["),
    ],
)
def test_inspect_shows_every_kind_of_record(direct, chat_tokenizer, capsys, flow, format, expected):
    run(direct, chat_tokenizer, [PAIRS[0] | {"answer": "4"}], flow, formats=[format], **CORTEX)
    assert re.search(expected, inspected(direct, capsys))


@pytest.mark.parametrize(
    ("flow", "settings", "digest"),
    [
        ("sft", {"packing": True, "max_tokens": 600}, "ff24d26f20be2c48"),
        ("preference", {}, "780521eda1fa57aa"),
        ("prompts", {}, "0484a4548b18c9b7"),
    ],
)
def test_golden_bytes_change_only_with_a_stages_version(
    direct, chat_tokenizer, flow, settings, digest
):
    rows = [TOOL_CHAT, *(chat(text, f"<think>{text}</think>a") for text in documents(12))]
    if flow == "preference":
        rows = [{"prompt": text, "chosen": "a", "rejected": text} for text in documents(12)]
    run(direct, chat_tokenizer, rows, flow, formats=["npy", "jsonl"], **settings)
    files = sorted(data_files(direct.out).items())
    found = b"".join(data for name, data in files if not name.startswith("tokenizer/"))
    assert hashlib.sha256(found).hexdigest()[:16] == digest


def test_replace_can_mend_tags(direct, chat_tokenizer):
    row = {"prompt": "q", "response": "<think>T</think><answer>A</answer><|im_end|>"}
    run(direct, chat_tokenizer, [row], replace={"<|im_end|>": ""}, formats=["jsonl"])
    (written,) = read_jsonl(direct.out / "train" / "data-00000.jsonl")
    assert written["messages"][1] == assistant("A", reasoning_content="T")
