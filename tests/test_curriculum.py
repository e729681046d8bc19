"""The curriculum flow: who gets which rows, what an edit rebuilds, and resuming."""

import os
import re
import signal

import numpy as np
import pytest

import tokenkiln
from tests import chat_support
from tests.chat_support import assistant, chat, records, shown, user
from tests.support import ROOT, command, data_files, documents, read_jsonl, wait_for, write_jsonl
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.base.validation import validate
from tokenkiln.cli.inspection import print_dataset
from tokenkiln.curriculum import sft_shares as allotting
from tokenkiln.output.verify import find_damage
from tokenkiln.recipes.catalog import find_flow

chat_tokenizer = chat_support.chat_tokenizer
PARTS = ["pretrain", "midtrain", "sft", "prompts"]


def chats(name, count):
    return [chat(f"{name}{n}?", text) for n, text in enumerate(documents(count, words=12))]


@pytest.fixture
def recipe(tmp_path, chat_tokenizer):
    write_jsonl(tmp_path / "text.jsonl", documents(40, words=12))
    for name, count in {"mini": 20, "tied": 50, "counted": 60, "halved": 30, "rl": 5}.items():
        write_jsonl(tmp_path / f"{name}.jsonl", chats(name, count))
    write_jsonl(tmp_path / "self.jsonl", [{"query": "self0?", "response": "{{NAME}}"}])
    return {
        "flow": "curriculum",
        "tokenizer": chat_tokenizer,
        "chat_template": "cortex",
        "pretrain_max_characters": 80,
        "sources": ["text.jsonl"],
        "conversations": [
            {"path": "mini.jsonl", "name": "mini"},
            {"path": "tied.jsonl", "sft_rows_like": "mini"},
            {"path": "counted.jsonl", "sft_rows": 7},
            {"path": "halved.jsonl", "sft_fraction": 0.5},
            {"path": "self.jsonl", "identity": {"name": "Kiln", "author": "Us"}, "repeat": 3},
        ],
        "prompts": ["rl.jsonl"],
    }


def questions(output, *parts):
    return [q for part in parts for q in re.findall(r"[a-z]+\d+\?", "|".join(shown(output / part)))]


def test_each_source_gives_its_share_and_no_row_lands_twice(direct, recipe, capsys):
    summary = direct.call(**recipe, formats=["npy", "cortex", "trl"], shard_bytes=2048)
    in_sft, as_text = questions(direct.out, "sft"), questions(direct.out, "pretrain", "midtrain")
    names = [question.rstrip("0123456789?") for question in in_sft]
    expected = {"mini": 20, "tied": 20, "counted": 7, "halved": 15, "self": 3}
    assert {name: names.count(name) for name in names} == expected
    assert len(as_text) == 30 + 53 + 15 and not set(in_sft) & set(as_text)
    assert (summary.records.read, summary.records.kept) == (206, 206)

    def lengths(part):
        return [len(text.removesuffix("<|endoftext|>")) for text in shown(direct.out / part)]

    assert max(lengths("pretrain")) <= 80 < min(lengths("midtrain"))
    assert not any(find_damage(direct.out / part) for part in ["", *PARTS])
    assert len(tokenkiln.open(direct.out / "prompts")["train"]) == 5
    cortex = {path.name: path for path in direct.out.glob("*/cortex/*")}
    flat = ["pretrain_data_0.npy", "pretrain_data_1.npy", "midtrain_data_0.npy"]
    assert cortex.keys() == {*flat, "sft_data.npy", "ppo_data.npy"}
    ids = [id for part in PARTS[:2] for record, _ in records(direct.out / part) for id in record]
    assert np.concatenate([np.load(cortex[name], "r") for name in flat]).tolist() == ids
    print_dataset(direct.out, 1)
    assert re.findall(r"out/(\w+): ", capsys.readouterr().out) == PARTS


def test_a_conversation_is_flattened_for_pretraining(direct, recipe):
    rows = [chat(" q ", "<think>\nr\n</think>\n<answer>\na\n</answer>", "Mini", "<think>open")]
    write_jsonl(direct.folder / "a.jsonl", rows)
    only = {"sources": [], "prompts": [], "conversations": [{"path": "a.jsonl", "sft_rows": 0}]}
    summary = direct.call(**recipe | only, system=" ", replace={"Mini": "MiniKiln"})
    assert shown(direct.out / "pretrain") == ["q\n\nr\n\na\n\nMiniKiln\n\nopen<|endoftext|>"]
    assert "no sft/ folder" in summary.warnings[-1]


@pytest.mark.parametrize("at_once", [4_000_000, 3])
def test_a_copy_of_an_sft_row_stays_out_of_pretraining(direct, recipe, monkeypatch, at_once):
    monkeypatch.setattr(allotting, "_HASHES_AT_ONCE", at_once)
    write_jsonl(direct.folder / "tied.jsonl", chats("mini", 20) + chats("tied", 3))
    write_jsonl(direct.folder / "counted.jsonl", chats("counted", 10) * 2)
    recipe["conversations"][1] = {"path": "tied.jsonl", "sft_rows": 0}
    summary = direct.call(**recipe)
    in_sft = questions(direct.out, "sft")
    assert sum(question.startswith("counted") for question in in_sft) == 7
    assert not set(in_sft) & set(questions(direct.out, "pretrain", "midtrain"))
    assert summary.records.dropped == {"also_in_sft": 21}


def test_an_edit_retokenises_only_its_source(direct, recipe):
    direct.call(**recipe)
    assert direct.call(**recipe).stages["publish"].built == 0
    write_jsonl(direct.folder / "mini.jsonl", [chat("new0?", "a"), *chats("mini", 20)[1:]])
    assert direct.call(**recipe).stages["tokenize"].built == 1
    write_jsonl(direct.folder / "mini.jsonl", chats("mini", 21))
    assert direct.call(**recipe).stages["tokenize"].built == 1  # though a row of `tied` moves
    assert direct.call(**recipe | {"pretrain_max_characters": 30}).stages["tokenize"].built == 0


def test_bad_rows_are_listed_by_their_own_files_and_lines(direct, recipe):
    refused = {"messages": [user("refuse me"), assistant("c")]}
    write_jsonl(direct.folder / "mini.jsonl", [*chats("mini", 3), {"oops": 1}, refused])
    refusal = "{% if m.content == 'refuse me' %}{{ raise_exception('no') }}{% endif %}"
    template = "{% for m in messages %}" + refusal + "{{ m.content }}</s>{% endfor %}"
    (direct.folder / "t.jinja").write_text(template)
    summary = direct.call(**recipe | {"chat_template": "t.jinja"}, max_bad_fraction=0.5)
    assert summary.records.dropped == {"bad_row": 2}
    for part, line in (("", 4), ("sft", 5)):
        (row,) = read_jsonl(direct.out / part / "rejected.jsonl")
        assert (row["file"], row["line"]) == ("mini.jsonl", line)


def test_a_late_failure_leaves_the_whole_of_the_previous_output(direct, recipe):
    direct.call(**recipe)
    before = data_files(direct.out)
    write_jsonl(direct.folder / "text.jsonl", documents(50))
    write_jsonl(direct.folder / "rl.jsonl", [{"oops": 1}])
    with pytest.raises(DataError, match="prompts: 1 of 1 rows are bad"):
        direct.call(**recipe)
    assert data_files(direct.out) == before


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ({"sft_rows": 1, "sft_fraction": 0.5}, "only one of"),
        ({"sft_rows_like": "minni"}, "Did you mean 'mini'"),
        ({"name": "mini"}, "two conversations are named"),
        ({"weight": 2}, "a curriculum has several"),
        ({"sft_row": 2}, "Did you mean 'sft_rows'"),
    ],
)
def test_a_wrong_share_is_a_recipe_error(direct, recipe, source, problem):
    recipe["conversations"].append({"path": "tied.jsonl", **source})
    with pytest.raises(RecipeError, match=problem):
        direct.call(**recipe)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_bytes_through_sub_flows(project, direct, recipe):
    direct.call(**recipe)
    expected = data_files(direct.out)
    project.workspace = project.folder / "second-workspace"
    path = project.recipe(**recipe, output="killed")
    process = project.start(path)
    wait_for(lambda: project.entries("to_npy") or process.poll() is not None)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not (project.folder / "killed").exists()
    assert project.run(path)["stages"]["tokenize"]["cached"] > 0
    assert data_files(project.folder / "killed") == expected
    assert command("verify", project.folder / "killed").returncode == 0
    only_ours = {"name": {"any_": ["curriculum killed"]}}
    (parent,) = project.api(
        "/flow_runs/filter", flow_runs=only_ours, sort="START_TIME_DESC", limit=1
    )
    children = {"parent_flow_run_id": {"any_": [parent["id"]]}}
    runs = project.api("/flow_runs/filter", flow_runs=children, sort="START_TIME_ASC")
    assert [run["name"] for run in runs] == PARTS


@pytest.mark.parametrize("name", ["sft", "preference", "prompts", "curriculum"])
def test_the_local_examples_run(direct, name):
    path = ROOT / "examples" / f"{name}.yaml"
    values = read_recipe(path) | {"output": str(direct.out)}
    checked = validate(find_flow(values.pop("flow"))[1], values, path)
    summary = direct.call(flow=name, **checked.model_dump(mode="json"))
    assert summary.records.kept == summary.records.read and not summary.warnings


def test_the_minimind_recipe_is_valid():
    values = read_recipe(path := ROOT / "examples" / "curriculum-minimind.yaml")
    recipe = validate(find_flow(values.pop("flow"))[1], values, path)
    assert recipe.strip and recipe.system == " " and recipe.conversations[-1].source.repeat == 20
