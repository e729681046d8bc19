"""`top`, `sample`, `prefer` and the measures of tokens, against plain references in memory."""

import math
import random
import shutil
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
from xxhash import xxh3_64_intdigest

import tokenkiln
from tests.chat_support import assistant, chat, user
from tests.support import ROOT, Project, documents, read_jsonl, write_jsonl
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.steps.dedup import pairs
from tokenkiln.steps.dedup.pairs import PAIRS, TWINS_FILE

TOKENIZER = ROOT / "examples" / "data" / "tiny-tokenizer.json"
SFT = {
    "flow": "sft",
    "tokenizer": TOKENIZER,
    "chat_template": "chatml",
    "formats": ["npy", "jsonl"],
}
SCORES = [None, -math.pi, -1, -0.0, 0, 0.5, 1, 1.0, 2**60, 2**60 + 1]


@pytest.fixture
def fresh(tmp_path_factory, monkeypatch):
    """A project for each example, in which a part of the corpus is a few rows."""

    def project(rows_per_part):
        monkeypatch.setattr(pairs, "_ROWS_PER_PART", rows_per_part)
        return Project(tmp_path_factory.mktemp("example"), server=None)

    return project


def rank(row, sign=-1):
    score = row.get("score")
    return score is None, sign * (score or 0), xxh3_64_intdigest(row["text"].encode()), row["id"]


def scored(seed, count, groups):
    rng = random.Random(seed)
    return [
        {"id": n, "text": f"text {rng.randrange(count)}", "score": rng.choice(SCORES)}
        | {"topic": None if n % 11 == 5 else rng.choice([0, 0, rng.randrange(groups)])}
        for n in range(count)
    ]


def ids(rows):
    return sorted(row["id"] for row in rows)


QUOTAS = st.one_of(
    st.builds(dict, rows=st.integers(1, 30)),
    st.builds(dict, fraction=st.sampled_from([0.07, 0.5, 1.0])),
)
LAYOUTS = st.sampled_from([(1500, 12), (3000, 25), (2**20, 9), (2**20, 10**6)])


def quota_of(quota, size):
    return min(size, quota.get("rows") or math.ceil(size * Fraction(str(quota["fraction"]))))


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([1, 4, 500]), QUOTAS, st.booleans(), LAYOUTS)
def test_top_keeps_what_a_sort_of_each_group_would(fresh, seed, groups, quota, lowest, layout):
    rows, by_topic = scored(seed, 100, groups), defaultdict(list)
    for row in rows:
        by_topic[row["topic"] if groups > 1 else 0].append(row)
    expected = [
        row
        for group in by_topic.values()
        for row in sorted(group, key=lambda row: rank(row, 1 if lowest else -1))[
            : quota_of(quota, len(group))
        ]
    ]
    top = quota | {"of": "score", "lowest": lowest, "per": "topic" if groups > 1 else None}
    project = fresh(layout[1])
    assert ids(project.curate(rows, {"top": top}, shard_bytes=layout[0])) == ids(expected)
    assert project.summary.records.dropped.get("not_top", 0) == 100 - len(expected)


@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from([4, 500]), QUOTAS, LAYOUTS)
def test_a_sample_fills_each_groups_quota_whatever_the_order(fresh, seed, groups, quota, layout):
    rows, step = scored(seed, 100, groups), {"sample": quota | {"per": "topic"}}
    kept = fresh(layout[1]).curate(rows, step, shard_bytes=layout[0])
    sizes = Counter(row["topic"] for row in rows)
    assert Counter(row["topic"] for row in kept) == {
        k: quota_of(quota, n) for k, n in sizes.items()
    }
    assert ids(fresh(10**6).curate(rows[::-1], step)) == ids(kept)


def test_top_is_the_same_in_every_file_format(direct):
    rows = [{"id": n, "text": f"t{n}", "score": n % 7 / 2, "topic": n % 3} for n in range(60)]
    pq.write_table(pa.Table.from_pylist(rows[::-1]), direct.folder / "a.parquet")
    lines = [",".join(map(str, row)) for row in (rows[0], *map(dict.values, rows))]
    (direct.folder / "a.csv").write_text("\n".join(lines))
    top = {"top": {"rows": 4, "of": "score", "per": "topic"}}
    kept = [{r["text"] for r in direct.curate(each, top)} for each in (rows, "a.parquet", "a.csv")]
    assert kept[0] == kept[1] == kept[2] and len(kept[0]) == 12


def test_a_shard_with_no_row_left_is_no_obstacle(direct):
    rows = [{"text": text, "meta": {"n": n}} for n, text in enumerate(documents(20))]
    steps = [
        {"keep": {"meta.n": {"min": 17}}},
        {"measure": {"columns": ["tokens", "turns"], "tokenizer": TOKENIZER}},
        {"dedup": {"method": "substrings", "min_words": 9}},
        {"dedup": {"method": "near", "prefer": "meta.n"}},
        {"sample": {"rows": 1, "per": "meta.n"}},
        {"top": {"rows": 1, "of": "meta.n"}},
    ]
    assert [row["meta"] for row in direct.curate(rows, *steps, shard_bytes=2000)] == [{"n": 19}]
    assert direct.curate([{"n": 1}, {"n": 2}], {"top": {"rows": 1, "of": "n"}}) == [{"n": 2}]


def test_dates_rank_and_other_text_stops_the_run(direct):
    days = ["2024-01-02", "3 March 2021", "2024-01-02T00:00:01", "n/a"]
    rows, top = [{"text": day, "day": day} for day in days], {"top": {"rows": 1, "of": "day"}}
    assert direct.curate(rows, top) == [rows[2]]
    assert "steps.0: 1 row(s) have no value in 'day', and rank last." in direct.summary.warnings
    with pytest.raises(
        DataError, match=r"a\.jsonl, line 5: in the column 'day', 'soon' is neither"
    ):
        direct.curate([*rows, {"text": "x", "day": "soon"}], top)
    with pytest.raises(DataError, match="both numbers and dates"):
        direct.curate([*rows, {"text": "x", "day": 3}], top)


@pytest.mark.parametrize(
    "step",
    [
        {"top": {"rows": 1, "of": "scor"}},
        {"top": {"rows": 1, "of": "id", "per": "scor"}},
        {"sample": {"rows": 1, "per": "scor"}},
        {"dedup": {"prefer": "scor"}},
    ],
)
def test_a_column_that_no_row_has_is_an_error(direct, step):
    with pytest.raises(RecipeError, match=r"steps\.0: no row has the column 'scor'.*'score'"):
        direct.curate(scored(0, 5, 2), step)


def test_a_quota_that_cannot_be_filled_gets_its_figures(fresh):
    rows = [{"text": f"{n}", "n": n, "topic": "abc"[(n > 2) + (n > 9)]} for n in range(40)]
    project = fresh(4)
    project.curate(rows, {"top": {"rows": 10, "of": "n", "per": "topic"}}, {"sample": 25})
    assert project.summary.warnings == [
        "steps.0: 2 of the 3 values of 'topic' have fewer than 10 rows, and the smallest has 3. "
        "So 20 rows are kept, and not 30.",
        "steps.1: 25 rows were asked for, and there are only 20. All are kept.",
    ]


@settings(max_examples=9)
@given(st.integers(0, 99), st.sampled_from(["exact", "near", "semantic"]), LAYOUTS)
def test_the_preferred_copy_survives_and_is_the_others_twin(fresh, seed, method, layout):
    rng, rows = random.Random(seed), []
    texts = [" ".join(f"w{rng.randrange(10**6)}" for _ in range(20)) for _ in range(12)]
    for n in range(40):
        group = rng.randrange(12)
        text = texts[group] + ("" if method == "exact" else "!" * rng.randrange(4))
        vector = [(axis == group) + rng.random() / 100 for axis in range(12)]
        rows.append({"id": n, "group": group, "text": text, "score": rng.choice(SCORES)})
        rows[-1]["vector"] = [round(value, 3) for value in vector]
    project, against = fresh(layout[1]), rows[0] | {"score": -9}
    write_jsonl(project.folder / "old.jsonl", [against])
    dedup = {"method": method, "prefer": "score", "against": "old.jsonl"}
    dedup |= {"embeddings": "vector"} if method == "semantic" else {}
    best = {row["group"]: row for row in sorted(rows, key=rank, reverse=True)}
    del best[against["group"]]
    kept = project.curate(rows, {"dedup": dedup}, shard_bytes=layout[0])
    assert ids(kept) == ids(best.values())
    if layout[0] == 2**20:  # in one shard, a row's name is its number
        files = [entry / TWINS_FILE for entry in project.entries("dedup")]
        twins = dict(np.concatenate([np.fromfile(file, PAIRS) for file in files]).tolist())
        for later, twin in ((k, v) for k, v in twins.items() if rows[k]["group"] in best):
            is_exact_copy = rows[later]["text"] == rows[twin]["text"]
            assert is_exact_copy or twin == best[rows[later]["group"]]["id"]


def test_a_sign_or_a_number_makes_another_question(direct):
    texts = [f"How do I sort a list in {name}?" for name in ("C", "C++", "C#")]
    texts += ["Is $5 a fair price for a mug?", "Is €5 a fair price for a mug?"]
    for rows in (texts, [chat(text, "Yes, just so.") for text in texts]):
        assert len(direct.curate([*rows, *rows], {"dedup": "near"})) == 5
    texts = ["What is 17 times 23?", "What is 17 times 32?", "What's 17 times 23?"]
    assert [row["text"] for row in direct.curate(texts, {"dedup": "semantic"})] == texts[:2]


def awkward_chats():
    """The best scores go to rows that `sft` can't use."""
    texts = documents(120, words=8)
    rows = [chat(*texts[at : at + 2]) | {"score": at, "topic": at % 4} for at in range(0, 120, 2)]
    unusable = [
        chat("Long?", "kiln " * 300),
        chat("Wrong?", "Yes.") | {"label": False},
        {"messages": [user("Silent?"), assistant("Yes.", weight=0)]},
        {"messages": [user("No answer?")]},
    ]
    rows += [row | {"score": 999, "topic": 0} for row in unusable]
    return [{"label": True} | row for row in rows]


def sft(direct, *steps, **values):
    write_jsonl(direct.folder / "a.jsonl", awkward_chats())
    recipe = {"sources": ["a.jsonl"], "steps": steps, "max_tokens": 256, "max_bad_fraction": 0.1}
    return direct.call(**SFT | recipe | values)


@pytest.mark.parametrize("is_measured", [True, False])
def test_sft_writes_exactly_the_rows_asked_for_and_tokenises_once(direct, is_measured):
    plain = sft(direct, shard_bytes=4096).records.dropped
    tables = direct.entries("tokenize")
    assert len(plain) >= 3 and sum(plain.values()) == 4
    steps = [{"measure": ["tokens", "turns"]}, {"keep": {"tokens": {"min": 1}}}] * is_measured
    top = {"top": {"rows": 7, "of": "score", "per": "topic"}}
    summary = sft(direct, *steps, top, shard_bytes=4096)
    assert len(tokenkiln.open(direct.out)["train"]) == summary.records.kept == 14
    assert summary.records.dropped == plain | {"not_top": 46}
    assert {row["line"] for row in read_jsonl(direct.out / "rejected.jsonl")} >= {64}
    assert direct.entries("tokenize") == tables


def test_the_measures_are_what_the_flow_writes(direct):
    measures = ["tokens", "turns", "answer_tokens"]
    sft(direct, {"measure": measures}, keep_columns=measures)
    rows = read_jsonl(direct.out / "train" / "data-00000.jsonl")
    train = tokenkiln.open(direct.out)["train"]
    found = [(len(train[at]), 2, sum(train.mask(at).tolist())) for at in range(60)]
    assert [tuple(map(row.get, measures)) for row in rows] == found
    dropped = sft(direct, {"measure": "tokens"}, {"keep": {"tokens": {"max": 256}}}).records.dropped
    assert dropped["tokens"] == 1 and "too_long" not in dropped


def test_a_row_that_a_later_step_mends_is_not_dropped_early(direct):
    steps = [
        {"measure": "tokens"},
        {"top": {"rows": 1, "of": "tokens"}},
        {"replace": {"kiln ": "k"}},
    ]
    sft(direct, *steps, max_tokens=400)
    (row,) = read_jsonl(direct.out / "train" / "data-00000.jsonl")
    assert row["messages"][0]["content"] == "Long?"


def test_a_grade_that_top_goes_by_is_not_said_to_be_unread(direct):
    write_jsonl(direct.folder / "a.jsonl", [chat("Hot?", f"{n}") | {"score": n} for n in range(5)])
    recipe = SFT | {"sources": ["a.jsonl"]}
    assert any("may grade" in warning for warning in direct.call(**recipe).warnings)
    assert not direct.call(**recipe, steps=[{"top": {"rows": 2, "of": "score"}}]).warnings


def test_a_key_that_drops_chosen_rows_is_pointed_out(direct):
    summary = sft(direct, {"sample": 30}, "measure", filters={"min_words": 18})
    assert any("(sample) chose 30 rows, and `filters` then dropped" in w for w in summary.warnings)


def test_a_last_quota_is_filled_after_the_keys(direct):
    rows = [chat(f"Why {n}?", "Heron " * n) | {"score": abs(n - 12)} for n in range(1, 30)]
    write_jsonl(direct.folder / "a.jsonl", rows)
    keys = {"replace": {"Heron": "a kiln"}, "filters": {"min_words": 12}, "max_tokens": 80}
    steps = [{"top": {"rows": 5, "of": "score"}}]
    summary = direct.call(**SFT | {"sources": ["a.jsonl"], "steps": steps} | keys)
    assert summary.splits["train"]["records"] == 5
    assert summary.records.dropped.keys() == {"too_short", "too_long", "not_top"}


@pytest.mark.parametrize("flow", ["preference", "unpaired", "prompts"])
def test_each_chat_flow_counts_its_own_records(direct, flow):
    rows = [{"prompt": f"Why {n}?", "chosen": "kiln " * n, "rejected": "No."} for n in range(1, 9)]
    write_jsonl(direct.folder / "a.jsonl", [*rows, rows[0] | {"prompt": "kiln " * 300}])
    steps = [{"measure": ["tokens", "answer_tokens"]}, {"top": {"rows": 3, "of": "tokens"}}]
    recipe = SFT | {"flow": flow, "sources": ["a.jsonl"], "max_tokens": 200, "steps": steps}
    assert direct.call(**recipe).records.kept == 3 and len(direct.entries("tokenize")) == 1


def test_pretraining_counts_the_end_token_and_splits_by_a_later_column(direct):
    write_jsonl(direct.folder / "a.jsonl", [*documents(30), " "])
    steps = [{"measure": "tokens"}, {"top": {"rows": 5, "of": "tokens", "lowest": True}}]
    recipe = {"sources": ["a.jsonl"], "tokenizer": TOKENIZER, "formats": ["npy", "jsonl"]}
    summary = direct.call(**recipe, steps=steps, keep_columns=["tokens"])
    assert summary.records.dropped == {"blank": 1, "not_top": 25}
    assert len(direct.entries("tokenize")) == 1
    counts = [row["tokens"] for row in read_jsonl(direct.out / "train" / "data-00000.jsonl")]
    assert counts == list(map(len, tokenkiln.open(direct.out)["train"]))
    assert direct.call(**recipe, steps=[*steps, "measure"], split_by="words").records.kept == 5


def test_curate_counts_by_a_named_tokenizer_and_its_output_reads_as_before(direct):
    def count(text):
        return len(Tokenizer.from_file(str(TOKENIZER)).encode(text, add_special_tokens=False))

    measure = {"columns": ["tokens", "answer_tokens", "turns"], "tokenizer": TOKENIZER}
    assert direct.curate(["A kiln."], {"measure": measure})[0]["tokens"] == count("A kiln.")
    (row,) = direct.curate([chat("Hot?", "Very hot.")], {"measure": measure}, output="out")
    answer = count("Very hot.")
    assert (row["tokens"], row["answer_tokens"], row["turns"]) == (
        count("Hot?") + answer,
        answer,
        2,
    )
    assert direct.call(**SFT, sources=["out"], output="sft").records.kept == 1
    with pytest.raises(RecipeError, match="no tokenizer to count `tokens` by"):
        direct.curate(["A kiln."], {"measure": "tokens"})


def test_the_example_gives_the_best_of_each_topic(direct):
    examples = ROOT / "examples"
    shutil.copytree(examples / "data", direct.folder / "data")
    summary = direct.call(**read_recipe(examples / "best-sft.yaml"))
    rows = read_jsonl(direct.out / "best-sft" / "train" / "data-00000.jsonl")
    assert Counter(row["topic"] for row in rows) == {"clay": 2, "glaze": 2, "firing": 2}
    assert summary.records.dropped == {"near_duplicate": 1, "tokens": 1, "not_top": 4}
