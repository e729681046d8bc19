"""An output as the Hugging Face hub and `datasets` see it, and as tables in memory."""

import json
import re
import shutil

import datasets
import pytest
import yaml
from huggingface_hub import DatasetCard

import tokenkiln
from tests.chat_support import TOOL_CHAT, chat, turns
from tests.support import FIXTURES, documents, read_jsonl, write_jsonl
from tokenkiln.output.card import size_category
from tokenkiln.output.card_edits import compose_card, edits_in
from tokenkiln.output.hub_configs import declared
from tokenkiln.output.verify import find_damage

CHATS = [chat(f"Question {number}?", f"Answer {number}.") for number in range(12)]
PAIRS = [{"prompt": f"Q{number}", "chosen": "Yes.", "rejected": "No."} for number in range(12)]
CHAT = {"chat_template": "chatml", "test_fraction": 0.3}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return lambda folder, *name: datasets.load_dataset(
        str(folder), *name, cache_dir=tmp_path / "hf"
    )


def card_of(folder):
    return DatasetCard.load(folder / "README.md")


@pytest.mark.parametrize(
    ("rows", "recipe"),
    [
        ([*CHATS, TOOL_CHAT], {"flow": "curate", "formats": formats})
        for formats in (["hf"], ["hf", "jsonl", "parquet"])
    ]
    + [
        (documents(40), {"formats": formats, "test_fraction": 0.2, "block_tokens": 16})
        for formats in (["npy", "jsonl"], ["parquet", "megatron"], ["hf"])
    ]
    + [
        ([*CHATS, TOOL_CHAT], {"flow": "sft", "formats": ["jsonl"]} | CHAT),
        (PAIRS, {"flow": "preference", "formats": ["trl"]} | CHAT),
        (PAIRS, {"flow": "unpaired", "formats": ["jsonl", "trl"]} | CHAT),
        (CHATS, {"flow": "prompts", "formats": ["npy", "parquet"]} | CHAT),
    ],
)
def test_load_dataset_gives_the_rows_that_open_does(direct, tiny_tokenizer, load, rows, recipe):
    tokenizer = {} if recipe.get("flow") == "curate" else {"tokenizer": tiny_tokenizer}
    direct.call(sources=[write_jsonl(direct.folder / "a.jsonl", rows)], **recipe, **tokenizer)
    loaded, opened = load(direct.out), tokenkiln.open(direct.out)
    assert list(loaded) == list(opened)
    for name, split in opened.items():
        assert list(loaded[name]) == list(split.to_datasets()) != []
        assert list(split.to_pandas()) == loaded[name].column_names
        assert len(split.to_pandas()) == len(split.to_arrow()) == len(loaded[name])
    assert card_of(direct.out).data.size_categories == ["n<1K"]


def test_a_curriculums_parts_are_configs(direct, tiny_tokenizer, load):
    direct.call(
        flow="curriculum",
        sources=[write_jsonl(direct.folder / "a.jsonl", documents(5))],
        conversations=[write_jsonl(direct.folder / "b.jsonl", CHATS)],
        tokenizer=tiny_tokenizer,
        chat_template="chatml",
        formats=["npy", "jsonl"],
    )
    rows = list(tokenkiln.open(direct.out)["sft/train"].to_datasets())
    assert list(load(direct.out, "sft")["train"]) == list(load(direct.out / "sft")["train"]) == rows
    assert load(direct.out)["train"].column_names == ["text"]


def test_token_files_make_a_table_and_load_dataset_never_gives_the_index(
    direct, tiny_tokenizer, load
):
    recipe = {"sources": [write_jsonl(direct.folder / "a.jsonl", PAIRS)], "flow": "preference"}
    recipe |= {"tokenizer": tiny_tokenizer, "chat_template": "chatml", "files_per_split": 2}
    direct.call(**recipe)
    direct.call(**recipe, formats=["parquet"], output="rows")
    table = tokenkiln.open(direct.out)["train"].to_arrow()
    whole = tokenkiln.open(direct.folder / "rows")["train"].to_arrow()
    assert table.to_pylist() == whole.drop_columns("record").to_pylist()
    with pytest.raises(FileNotFoundError, match="data files"):
        load(direct.out)


def test_jsonl_loads_whole_whatever_its_later_rows_hold(direct, load):
    rows = [{"text": "a", "day": "2024-01-01", "n": 1}] * 3
    rows += [
        {"text": "b", "day": "2024-01-02", "n": 1.5, "tags": [["x"]], "turns": turns("q", "a")}
    ]
    direct.curate(rows)
    loaded = datasets.load_dataset(str(direct.out), chunksize=1, cache_dir=direct.folder / "hf")
    assert list(loaded["train"]) == [dict.fromkeys(rows[-1]) | row for row in rows]
    frame = tokenkiln.open(direct.out)["train"].to_pandas()
    assert frame.turns[3] == rows[3]["turns"]


def test_load_dataset_follows_a_refresh_and_an_opened_split_says_so(direct, load):
    direct.curate(["one"])
    assert list(load(direct.out)["train"]["text"]) == ["one"]
    before = tokenkiln.open(direct.out)["train"]
    assert "'records': 1" in repr(before) and "'train'" in repr(tokenkiln.open(direct.out))
    direct.curate(["two"])
    assert list(load(direct.out)["train"]["text"]) == ["two"]
    with pytest.raises(tokenkiln.DataError, match="open it again"):
        before.to_arrow()


def test_load_dataset_reads_dropped_rows(direct, load):
    path = write_jsonl(direct.folder / "a.jsonl", ["one", "one", {"text": 7}])
    path.write_text(path.read_text() + "{broken\n")
    direct.curate("a.jsonl", "dedup", dropped_output="dropped", max_bad_fraction=1)
    stored = read_jsonl(direct.folder / "dropped" / "dropped-00000.jsonl")
    loaded = load(direct.folder / "dropped")["train"]
    assert list(loaded) == [dict.fromkeys(loaded.column_names) | row for row in stored]
    assert len(stored) == 3


def test_any_split_gets_a_name_that_datasets_takes():
    splits = {name: [] for name in ("long-context", "long_context", "all", "validation")}
    (config,) = declared({"default": splits}, {"files": {}}, {})
    names = [entry["split"] for entry in config["data_files"]]
    assert names == ["long_context_", "long_context", "all_", "validation"]
    sizes = list(map(size_category, (0, 999, 1000, 10**6, 10**12)))
    assert sizes == ["n<1K", "n<1K", "1K<n<10K", "1M<n<10M", "n>1T"]


def test_the_card_says_what_the_data_is(direct, tiny_tokenizer):
    sources = [
        {"path": write_jsonl(direct.folder / f"{name}.jsonl", documents(20, seed)), "weight": seed}
        for seed, name in ((1, "web"), (3, "books"))
    ]
    card = {"title": "Kilns: <b> #1", "license": "CC-BY-4.0", "description": "By *Heron*."}
    steps = ["dedup", {"template": {"template": "no", "column": "language"}}]
    recipe = {"steps": [*steps, {"keep": {"language": ["no", "fi"]}}], "replace": {"Heron": "us"}}
    direct.call(sources=sources, tokenizer=tiny_tokenizer, card=card, **recipe)
    data, text = card_of(direct.out).data, card_of(direct.out).text
    assert (data.pretty_name, data.license) == ("Kilns: <b> #1", "cc-by-4.0")
    assert data.language == ["fi", "no"]
    assert text.lstrip().startswith("# Kilns\\: \\<b\\> \\#1\n\nBy *us*.\n")
    assert "- web.jsonl: 20 read" in text and "| books.jsonl | 75.0% |" in text
    assert "1. **dedup** was given 40 row(s) and left 40." in text
    assert str(direct.folder) not in text
    shown = json.loads(text.partition("```json")[2].partition("```")[0])
    assert shown["sources"][0] == {"path": "web.jsonl", "weight": 1}
    assert shown["steps"][0] == "dedup" and "seed" not in shown


def test_a_users_text_survives_while_the_figures_are_renewed(direct):
    direct.curate(documents(2), card={"license": "mit"})
    path = direct.out / "README.md"
    mine = ["# Our corpus\n", "A remark\n\n\n  on splits.\n", "## Thanks\n\nTo all.\n"]
    text = path.read_text().replace("# A curate data set\n", mine[0])
    text = text.replace("## Sources", f"{mine[1]}\n## Sources") + mine[2]
    path.write_text(text.replace("tags:", "# Ours\nlanguage: [no]\ntags:"), newline="\r\n")
    for count in (2, 3, 41):
        direct.curate(documents(count), card={"license": "apache-2.0"})
        assert direct.summary.warnings == []
    text = path.read_text()
    assert [text.count(part) for part in (*mine, "# Ours\n", "language: [no]\n")] == [1] * 5
    assert re.findall(r"\| train \| (\d+)", text) == ["41"] and "A curate data set" not in text
    assert text.index("| train") < text.index(mine[1]) < text.index("## Sources")
    assert card_of(direct.out).data.license == "apache-2.0"
    direct.curate(documents(41), card={"license": "apache-2.0"})
    assert (direct.summary.stages["publish"].built, find_damage(direct.out)) == (0, [])


def test_a_header_that_the_hub_respelled_is_still_renewed():
    card = compose_card({"license": "mit", "tags": ["a"]}, "# Title", edits_in(b""))
    respelled = card.replace(b"- a", b"  - 'a'").replace(b"mit", b"other")
    renewed = compose_card({"license": "mit", "tags": ["b"]}, "# Title", edits_in(respelled))
    assert yaml.safe_load(renewed.split(b"---")[1]) == {"tags": ["b"], "license": "other"}


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_released_card_loses_nothing_that_was_added_to_it(direct, is_edited):
    shutil.copytree(FIXTURES / "format-1" / "translate", direct.out)
    path = direct.out / "README.md"
    if is_edited:
        path.write_text(f"---\nlicense: mit\n---\n{path.read_text()}\nMine, caf\xe9.\n")
    before = path.read_text().removeprefix("---\nlicense: mit\n---\n")
    for count in (7, 8):
        direct.curate(documents(count))
    assert (before in path.read_text()) == is_edited
    assert card_of(direct.out).data.license == ("mit" if is_edited else None)
    assert "| train | 8 |" in path.read_text() and "| train | 7 |" not in path.read_text()
