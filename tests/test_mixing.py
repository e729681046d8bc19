"""Shares by source or by a column, phases, and the held-out splits."""

import json
import random
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest

import tokenkiln
from tests.chat_support import chat
from tests.support import ROOT, data_files, documents, read_jsonl, write_jsonl
from tests.test_plan_and_gc import plan
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.output.verify import find_damage

TOKENIZER = str(ROOT / "examples" / "data" / "tiny-tokenizer.json")
TOKENS = {"tokenizer": TOKENIZER, "formats": ["npy", "jsonl"]}
SOURCES = [{"name": "web", "path": "0.jsonl"}, {"name": "maths", "path": "1.jsonl"}]


def phase(name, tokens, **weights):
    return {"name": name, "total_tokens": tokens} | ({"weights": weights} if weights else {})


def rows_of(project, split):
    paths = sorted(project.out.glob(f"{split}/data-*.jsonl"))
    return [row for path in paths for row in read_jsonl(path)]


def texts_of(project, split):
    return [row["text"] for row in rows_of(project, split)]


def tokens_by(project, split, key):
    tokens = Counter()
    for row, ids in zip(rows_of(project, split), tokenkiln.open(project.out)[split], strict=True):
        tokens[key(row)] += len(ids)
    return tokens


def assert_origins_hold(project, columns=("text",)):
    for split in tokenkiln.open(project.out):
        paths = sorted(project.out.glob(f"index/{split}-*.parquet"))
        index = [row for path in paths for row in pq.read_table(path).to_pylist()]
        files = {name: read_jsonl(project.folder / name) for name in {at["file"] for at in index}}
        found = [files[at["file"]][at["line"] - 1] for at in index]
        assert [next(filter(None, map(row.get, columns))) for row in found] == texts_of(
            project, split
        )


@pytest.fixture
def sources(direct):
    texts = [documents(400, 0, 8), documents(60, 1, 8)]
    for number, of_source in enumerate(texts):
        write_jsonl(direct.folder / f"{number}.jsonl", of_source)
    return texts


@pytest.mark.parametrize("seed", range(2))
def test_phases_follow_their_weights_and_repeat_nothing_early(direct, sources, seed):
    rng = random.Random(seed)
    phases = [
        phase(f"p{n}", rng.randint(3000, 12_000), web=rng.randint(1, 9), maths=rng.randint(0, 5))
        for n in range(4)
    ]
    held_out = {"test_fraction": 0.1, "validation_fraction": 0.1}
    summary = direct.call(sources=SOURCES, phases=phases, shard_bytes=4096, **TOKENS, **held_out)
    assert list(summary.splits) == ["p0", "p1", "p2", "p3", "validation", "test"]
    unseen = {*texts_of(direct, "test"), *texts_of(direct, "validation")}
    seen = Counter()
    for each in phases:
        tokens = tokens_by(direct, each["name"], lambda row: int(row["text"][0]))
        assert tokens.total() == pytest.approx(each["total_tokens"], rel=0.01)
        seen.update(texts_of(direct, each["name"]))
        for number, (name, weight) in enumerate(each["weights"].items()):
            share = weight / sum(each["weights"].values())
            assert tokens[number] / tokens.total() == pytest.approx(share, abs=0.01)
            assert summary.details["mix"][each["name"]][name]["tokens"] == tokens[number]
            copies = [seen[text] for text in sources[number] if text not in unseen]
            assert max(copies) - min(copies) <= 1
    assert unseen.isdisjoint(seen)
    assert summary.records.kept == len(seen) + len(unseen)
    assert_origins_hold(direct)


def test_editing_a_later_phase_leaves_the_earlier_and_tokenises_nothing(direct, sources):
    formats = ["npy", "jsonl", "hf", "parquet", "megatron", "nanotron", "llmc", "cortex"]
    recipe = TOKENS | {"sources": SOURCES, "formats": formats, "validation_fraction": 0.1}
    main = phase("main", 6000, web=9, maths=1)
    direct.call(phases=[main, phase("anneal", 2000, web=3, maths=7)], **recipe)
    before = data_files(direct.out)
    edited = recipe | {"phases": [main, phase("anneal", 3000, web=1, maths=1)]}
    forecasts = plan(direct, **edited).forecasts
    summary = direct.call(**edited)
    assert summary.stages["tokenize"].built == 0
    assert summary.stages["sort"].built == 1
    after = data_files(direct.out)
    changed = [name for name in after if after[name] != before.get(name)]
    assert changed
    assert all("anneal" in name for name in changed)
    assert not find_damage(direct.out)
    maths = summary.details["mix"]["anneal"]["maths"]
    line = f"{maths['share']:.1%}, {maths['tokens']:,} tokens, {maths['epochs']:.2f} epochs"
    assert f"maths in anneal: {line}" in "\n".join(forecasts)
    for page in ("README.md", "report.html"):
        assert "90.0%" in (direct.out / page).read_text()
        assert f"{maths['share']:.1%}" in (direct.out / page).read_text()
    dataset = tokenkiln.open(direct.out)
    counted = dataset.query("select split, count(*) as n from kept group by all").to_pylist()
    assert {row["split"]: row["n"] for row in counted} == {k: len(v) for k, v in dataset.items()}
    anneal = texts_of(direct, "anneal")
    direct.call(flow="curate", sources=[{"path": "out", "split": "anneal"}], output="next")
    assert tokenkiln.open(direct.folder / "next")["train"].to_arrow()["text"].to_pylist() == anneal


def write_languages(project):
    languages = ["en"] * 400 + ["fi"] * 60 + ["de"] * 30 + [None] * 10
    rows = [
        {"text": text, "meta": {"lang": language}}
        for text, language in zip(documents(500, 0, 8), languages, strict=True)
    ]
    write_jsonl(project.folder / "a.jsonl", rows)
    return TOKENS | {"sources": ["a.jsonl"], "keep_columns": ["meta.lang"], "shard_bytes": 8192}


def test_a_column_is_mixed_by_weights_or_by_an_exponent(direct):
    recipe = write_languages(direct)

    def mixed(**more):
        direct.summary = direct.call(**recipe | more)
        return tokens_by(direct, "train", lambda row: row["meta.lang"])

    sizes = mixed()
    tokens = mixed(mix={"by": "meta.lang", "weights": {"en": 3, "fi": 1}}, total_tokens=8000)
    assert tokens == pytest.approx({"en": 6000, "fi": 2000}, rel=0.01)
    assert direct.summary.stages["tokenize"].built == 0
    assert f"{sizes['de'] + sizes[None]:,} of {sizes.total():,}" in direct.summary.warnings[0]
    tokens = mixed(mix={"by": "meta.lang", "exponent": 0.3})
    powers = sum(size**0.3 for size in sizes.values())
    wanted = {name: sizes.total() * size**0.3 / powers for name, size in sizes.items()}
    assert tokens == pytest.approx(wanted, rel=0.01)
    assert_origins_hold(direct)
    dropped = tokenkiln.open(direct.out).manifest["records"]["dropped"]
    assert dropped == {"not_sampled": 500 - len(set(texts_of(direct, "train")))}


def test_thousands_of_values_get_their_total_however_the_work_is_divided(direct, monkeypatch):
    sites = ["big" if number % 2 else number // 4 for number in range(8000)]
    rows = [{"text": t, "site": s} for t, s in zip(documents(8000, 0, 2), sites, strict=True)]
    write_jsonl(direct.folder / "a.jsonl", rows)
    recipe = TOKENS | {"sources": ["a.jsonl"], "mix": {"by": "site", "exponent": 0.5}}
    recipe["phases"] = [phase("a", 20_000), phase("b", 20_000), phase("c", 90_000)]
    summary = direct.call(**recipe)
    seen = Counter()
    for each in recipe["phases"]:
        assert summary.splits[each["name"]]["tokens"] == pytest.approx(each["total_tokens"], 0.05)
        assert len(summary.details["mix"][each["name"]]) <= 22
        seen.update(texts_of(direct, each["name"]))
        copies = {}
        for row in rows:
            copies.setdefault(row["site"], []).append(seen[row["text"]])
        assert all(max(counts) - min(counts) <= 1 for counts in copies.values())
    whole = data_files(direct.out)
    monkeypatch.setattr("tokenkiln.tasks.mix._RUN_RECORDS", 3000)
    monkeypatch.setattr("tokenkiln.tasks.mix.part_count", lambda _: 3)
    assert direct.call(**recipe, shard_bytes=2**16).stages["mix"].built == 9
    assert data_files(direct.out) == whole


@pytest.mark.parametrize(
    ("recipe", "error", "message"),
    [
        ({"mix": {"by": "mtea", "exponent": 0.5}}, RecipeError, "no training record has. Did"),
        ({"mix": {"by": "meta.lang", "weights": {"sv": 1}}}, DataError, "'sv' in the column"),
        ({"mix": {"by": "x", "weights": {"a": 1}, "exponent": 1}}, RecipeError, "not both"),
        ({"phases": [phase("main", 9, wbe=1)]}, RecipeError, "no source is named 'wbe'"),
        ({"phases": [phase("main", 9), phase("main", 9)]}, RecipeError, "two phases"),
        ({"phases": [phase("test", 9)]}, RecipeError, "another meaning"),
        ({"phases": [phase("../up", 9)]}, RecipeError, "can't name a split"),
        ({"phases": [phase("main", 9)], "total_tokens": 9}, RecipeError, "Remove the other"),
        ({"phases": [phase("main", 1)]}, DataError, "1 in main, too few"),
        ({"test_fraction": 0.5, "validation_fraction": 0.5}, RecipeError, "nothing to train on"),
    ],
)
def test_a_mistake_is_named(direct, recipe, error, message):
    with pytest.raises(error, match=message):
        direct.call(**write_languages(direct) | recipe)
    assert not direct.out.exists()


def test_validation_moves_no_test_record_and_curate_splits_alike(direct, sources):
    write_jsonl(direct.folder / "1.jsonl", [{"content": text} for text in sources[1]])
    direct.call(sources=SOURCES, test_fraction=0.2, **TOKENS)
    test = texts_of(direct, "test")
    recipe = {"test_fraction": 0.2, "validation_fraction": 0.1}
    recipe["sources"] = [SOURCES[0], SOURCES[1] | {"validation_fraction": 0.5}]
    summary = direct.call(**recipe, **TOKENS)
    assert texts_of(direct, "test") == test
    splits = {split: sorted(texts_of(direct, split)) for split in summary.splits}
    validation = Counter(text[0] for text in splits["validation"])
    assert validation == pytest.approx({"0": 40, "1": 30}, abs=15)
    assert_origins_hold(direct, ("text", "content"))
    formats = ["jsonl", "parquet", "hf"]
    summary = direct.call(flow="curate", formats=formats, shard_bytes=4096, **recipe)
    assert {split: sorted(texts_of(direct, split)) for split in summary.splits} == splits
    assert not summary.warnings
    assert not find_damage(direct.out)
    assert_origins_hold(direct, ("text", "content"))
    for split, rows in tokenkiln.open(direct.out).items():
        assert sorted(rows.to_arrow()["text"].to_pylist()) == splits[split]
    kept = tokenkiln.open(direct.out).query("select split, text from kept").to_pylist()
    assert sorted(row["text"] for row in kept if row["split"] == "test") == splits["test"]
    assert json.loads((direct.out / "hf" / "dataset_dict.json").read_text())["splits"] == [*splits]


def test_curate_splits_plain_columns_and_groups(direct):
    rows = [{"user": number // 5, "n": number} for number in range(200)]
    assert 120 < len(direct.curate(rows, test_fraction=0.2)) < 190
    train = direct.curate([*rows, {"n": 0}], test_fraction=0.3, split_by="user")
    assert direct.summary.records.dropped == {"bad_row": 1}
    assert {row["user"] for row in train}.isdisjoint(r["user"] for r in rows_of(direct, "test"))
    assert direct.curate(rows, validation_fraction=1e-9) == rows
    assert direct.summary.warnings[0].startswith("No record falls in the validation split")


def test_packed_conversations_take_phases_and_an_empty_split(direct):
    rows = [chat(text, "Yes.") for text in documents(120, 0, 4)]
    write_jsonl(direct.folder / "a.jsonl", rows)
    recipe = {"flow": "sft", "sources": ["a.jsonl"], "chat_template": "chatml", "packing": True}
    phases = [phase("main", 2000), phase("anneal", 1000)]
    direct.call(**recipe | TOKENS, phases=phases, validation_fraction=1e-9)
    dataset, lines = tokenkiln.open(direct.out), []
    for split in ("main", "anneal"):
        for number, row in enumerate(rows_of(direct, split)):
            lines.append(dataset[split].origin(number).line)
            assert rows[lines[-1] - 1]["messages"] == row["messages"]
    assert len(set(lines)) == len(lines)
    assert len(dataset["validation"]) == 0


def test_the_example_anneals_on_unseen_records_and_a_loader_reads_them(direct):
    shutil.copytree(ROOT / "examples" / "data", direct.folder / "data")
    summary = direct.call(**read_recipe(ROOT / "examples" / "phases.yaml") | {"output": "out"})
    assert not summary.warnings
    assert set(texts_of(direct, "main")).isdisjoint(texts_of(direct, "anneal"))
    from tokenkiln.loaders import thd_loader

    batch = next(iter(thd_loader(direct.out, split="anneal", token_budget=256)))
    assert 0 < batch["input_ids"].numel() <= 256


@pytest.mark.parametrize("flow", ["pretrain", "curate"])
def test_no_source_trains_on_what_another_holds_out(direct, flow):
    texts = documents(120, 0, 8)
    for name in "abc":
        write_jsonl(direct.folder / f"{name}.jsonl", texts)
    recipe = {"flow": flow, "shard_bytes": 4096} | (
        TOKENS if flow == "pretrain" else {"formats": ["jsonl"]}
    )
    tested = {"path": "b.jsonl", "test_fraction": 0.4}
    direct.call(sources=[tested], **recipe)
    test = texts_of(direct, "test")
    sources = ["a.jsonl", tested, {"path": "c.jsonl", "validation_fraction": 0.3}]
    summary = direct.call(sources=sources, **recipe)
    splits = [texts_of(direct, split) for split in ("train", "validation", "test")]
    assert splits[2] == test
    assert sorted(text for split in splits for text in set(split)) == sorted(texts)
    assert summary.records.dropped == {"held_out_elsewhere": 360 - sum(map(len, splits))}
    assert "`held_out_elsewhere`" in summary.warnings[0]


def test_curate_records_the_group_that_decided_a_split(direct, sources):
    def groups(**recipe):
        direct.call(sources=SOURCES, test_fraction=0.2, **recipe)
        rows = pq.read_table(direct.out / "index").to_pylist()
        return {(row["file"], row["line"]): row["group"] for row in rows}

    assert groups(flow="curate") == groups(**TOKENS)


def test_a_phase_is_not_held_out(direct, sources):
    phases = [phase("main", 3000), phase("anneal", 1000)]
    direct.call(sources=SOURCES, phases=phases, test_fraction=0.1, **TOKENS)
    test, source = texts_of(direct, "test"), {"path": "phased", "split": "held-out"}
    shutil.copytree(direct.out, direct.folder / "phased")
    assert [row["text"] for row in direct.curate(source, output="out")] == test


def test_a_later_phase_leaves_the_parquet_schema_alone(direct, sources):
    write_jsonl(direct.folder / "1.jsonl", [{"text": text, "level": 1} for text in sources[1]])
    recipe = {"sources": SOURCES, "tokenizer": TOKENIZER, "keep_columns": "all"}

    def main(**weights):
        phases = [phase("main", 2000, web=1), phase("anneal", 500, **weights)]
        direct.call(phases=phases, formats=["parquet"], **recipe)
        return (direct.out / "parquet" / "main" / "data-00000.parquet").read_bytes()

    assert main(web=1) == main(maths=1)
    assert set(pq.read_table(direct.out / "parquet" / "anneal")["level"].to_pylist()) == {1}
