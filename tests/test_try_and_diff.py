"""`tokenkiln try` and `tokenkiln diff`, and what `plan` says of steps."""

import json

import pyarrow.parquet as pq
import pytest

import tokenkiln
from tests import chat_support
from tests.chat_support import chat
from tests.support import command, documents, write_jsonl
from tests.test_plan_and_gc import plan
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.comparisons import print_comparison, print_trial
from tokenkiln.cli.inspection import print_dataset
from tokenkiln.cli.recipe_options import load_flow
from tokenkiln.comparison.match import compare_outputs
from tokenkiln.output.verify import find_damage
from tokenkiln.recipes.common import RunOptions
from tokenkiln.tasks.trial import try_recipe

chat_tokenizer = chat_support.chat_tokenizer
STEPS = [
    {"regex": {"pattern": "kiln", "replacement": "oven"}},
    {"measure": ["words"]},
    {"keep": {"words": {"min": 3}}},
]


def tried(direct, rows=200, **values):
    path = direct.recipe(**values)
    options = RunOptions(workspace=direct.workspace)
    return try_recipe(*load_flow(path, read_recipe(path)), options, rows)


def test_try_shows_each_step_on_the_first_rows_of_each_source(direct):
    for name in "ab":
        write_jsonl(direct.folder / f"{name}.jsonl", ["A hot kiln glows.", "Short.", "Never read."])
    recipe = {"sources": ["a.jsonl", "b.jsonl"], "steps": STEPS, "dropped_output": "dropped"}
    path = direct.recipe(flow="curate", **recipe)
    shown = command("try", path, "--rows", 2, "--workspace", direct.workspace).stdout
    assert "steps.2 keep: 4 -> 2" in shown and "`words` must be at least 3" in shown
    assert "a.jsonl, line 1, text: A hot[- kiln-]{+ oven+} glows." in shown
    assert "b.jsonl, line 2; words 1: Short." in shown and "Never" not in shown
    assert not direct.out.exists() and not (direct.folder / "dropped").exists()


def test_try_renders_a_conversation_with_its_loss(direct, chat_tokenizer, capsys):
    write_jsonl(direct.folder / "a.jsonl", [chat("Is the kiln hot?", "The kiln is.")])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "total_tokens": 10**12}
    print_trial(tried(direct, flow="sft", sources=["a.jsonl"], steps=STEPS, **recipe), str)
    assert "assistant\n⟦The oven is.<|im_end|>⟧" in capsys.readouterr().out
    assert not direct.out.exists()


def test_try_says_which_step_left_nothing(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", ["kiln"])
    trial = tried(direct, sources=["a.jsonl"], steps=STEPS, tokenizer=tiny_tokenizer)
    assert [step.rows_out for step in trial.steps] == [1, 1, 0]
    assert json.loads(trial.model_dump_json())["reasons"][0]["samples"][0]["text"] == "oven"


@pytest.mark.parametrize(
    ("flow", "formats", "has_ids"),
    [
        ("curate", (["parquet"], ["jsonl"]), True),
        ("curate", (["hf"], ["parquet"]), False),
        ("pretrain", (["npy"], ["npy", "hf"]), False),
        ("pretrain", (["npy", "jsonl"], ["npy", "parquet"]), False),
    ],
)
def test_diff_finds_what_came_went_and_changed(
    direct, tiny_tokenizer, capsys, flow, formats, has_ids
):
    old = dict(
        enumerate([*documents(30), "twice", "twice", "The kiln is hot, and the clay is dry."])
    )
    new = {n: text for n, text in old.items() if n not in (4, 31)}
    new |= {32: "The oven is hot, and the clay is dry.", 40: "Something else."}
    more = {"tokenizer": tiny_tokenizer} if flow == "pretrain" else {}
    for name, texts, own in zip("ab", (old, new), formats, strict=True):
        rows = [{"text": text} | ({"id": n} if has_ids else {}) for n, text in texts.items()]
        write_jsonl(direct.folder / "rows.jsonl", rows)
        direct.call(flow=flow, sources=["rows.jsonl"], output=name, formats=own, **more)
    found = compare_outputs(*(tokenkiln.open(direct.folder / name) for name in "ab"), None, 5)
    assert (found.came, found.went, found.changed, found.same) == (1, 2, 1, 30)
    print_comparison(found)
    shown = capsys.readouterr().out
    assert "The[- kiln-]{+ oven+} is hot" in shown and "Something else." in shown


def compared(direct, *names):
    return compare_outputs(*(tokenkiln.open(direct.folder / name) for name in names), None, 5)


def test_diff_matches_copies_and_templated_texts_by_their_origins(direct, tiny_tokenizer):
    rows = [{"text": f"Pot {n} of the kiln is fired.", "n": n} for n in range(30)]
    write_jsonl(direct.folder / "a.jsonl", rows)
    recipe = {"sources": [{"path": "a.jsonl", "repeat": 2}], "tokenizer": tiny_tokenizer}
    recipe |= {"formats": ["npy", "jsonl"]}
    direct.call(**recipe)
    direct.call(**recipe, output="column", keep_columns=["n"])
    found = compared(direct, "out", "column")
    assert (found.came, found.went, found.changed, found.tokens) == (0, 0, 60, 0)
    direct.call(**recipe, output="fewer", steps=[STEPS[0], {"keep": {"n": {"min": 4}}}])
    found = compared(direct, "out", "fewer")
    assert (found.came, found.went, found.changed) == (0, 8, 52)
    gone = tokenkiln.open(direct.out).query("select sum(tokens) from kept where line <= 4")
    assert found.by_reason["n"].model_dump() == {"records": -8, "tokens": -gone[0][0].as_py()}
    for changes in (found.by_reason, found.by_source):
        assert sum(change.tokens for change in changes.values()) == found.tokens
    assert compared(direct, "fewer", "out").by_reason["n"].records == 8
    write_jsonl(direct.folder / "a.jsonl", ["A new first line.", *(row | {"m": 1} for row in rows)])
    direct.call(**recipe, output="moved", keep_columns=["m"])
    found = compared(direct, "out", "moved")
    assert (found.came, found.went, found.changed) == (2, 0, 60)
    assert list(found.by_reason) == ["source_changed"]


def test_diff_sees_a_changed_mask_through_the_command(direct, chat_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", [chat("One?", "Yes.", "Two?", "No."), chat("A?", "B.")])
    recipe = {"sources": ["a.jsonl"], "tokenizer": chat_tokenizer, "chat_template": "chatml"}
    direct.call(flow="sft", **recipe)
    direct.call(flow="sft", **recipe, output="last", train_on="last")
    found = json.loads(command("diff", direct.out, direct.folder / "last", "--json").stdout)
    assert [found[name] for name in ("came", "went", "changed", "same")] == [0, 0, 1, 1]


def test_a_plan_names_the_step_and_the_source_that_changed(direct):
    for name in "ab":
        write_jsonl(direct.folder / f"{name}.jsonl", documents(9))
    recipe = {"flow": "curate", "sources": ["a.jsonl"], "steps": STEPS}
    direct.call(**recipe)
    planned = plan(direct, **recipe | {"steps": [STEPS[0], "language", *STEPS[1:]]})
    assert planned.changes.lines() == ["steps.1: added language"]
    assert planned.later_steps == ["steps.2 (measure)", "steps.3 (keep)"]
    planned = plan(direct, **recipe | {"steps": [*STEPS[:2], {"keep": {"words": {"min": 4}}}]})
    assert planned.stages["keep"].why[0].startswith("steps.2 (keep): new or changed options")
    assert (planned.stages["regex"].built, planned.stages["measure"].built) == (0, 0)
    planned = plan(direct, **recipe | {"sources": ["b.jsonl", "a.jsonl"]})
    assert planned.changes.lines()[0] == "sources.0: added b.jsonl"


def test_a_plan_lists_only_the_stages_that_the_recipe_has(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", documents(3))
    recipe = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "formats": ["megatron"]}
    stages = plan(direct, **recipe).stages.keys()
    assert "to_megatron" in stages and not stages & {"extract", "chunk", "to_npy", "steps"}


def test_inspect_and_verify_take_an_output_of_rows(direct, capsys):
    write_jsonl(direct.folder / "a.jsonl", ["A kiln. " * 30])
    (direct.folder / "mine.py").write_text(
        "from tokenkiln.steps import expand\n\n@expand\ndef twice(row): return [row, row]\n"
    )
    direct.call(flow="curate", sources=["a.jsonl"], steps=[STEPS[0], {"use": "mine.py:twice"}])
    print_dataset(direct.out, 1)
    shown = capsys.readouterr().out
    assert "steps.0 regex: 1 -> 1, changed 1" in shown and "text: A oven." in shown
    assert find_damage(direct.out) == []


def test_token_parquet_carries_the_kept_columns(direct, tiny_tokenizer):
    rows = [{"text": "a", "id": "007", "n": 2**60}, {"text": "b", "id": "008", "meta": {"x": [1]}}]
    write_jsonl(direct.folder / "a.jsonl", rows)
    recipe = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "files_per_split": 2}
    direct.call(**recipe, formats=["parquet"], keep_columns="all")
    table = pq.read_table(direct.out / "parquet" / "train").drop(["input_ids"]).sort_by("id")
    assert table.to_pylist() == [{"n": None, "meta": None} | row for row in rows]
