"""The translate flow: its results without a server, and its devices with one."""

import datetime
import json
import os
import random
import shutil
import signal
from contextlib import ExitStack
from decimal import Decimal
from unittest.mock import patch

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import toy_translators as toys
from tests.llm_servers import KEY, MODEL, StandIn, completion
from tests.support import data_files, read_jsonl, wait_for, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.store.files import files_under
from tokenkiln.store.locks import is_held, locked
from tokenkiln.store.workspace import Workspace
from tokenkiln.translation import chunks
from tokenkiln.translation.settings import TranslatorSettings
from tokenkiln.translation.setup import resolve

FORMATS = ["hf", "jsonl", "parquet"]
TEXTS = ("prompt", "chosen", "rejected")


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    return toys.shared_nllb(tmp_path_factory)


@pytest.fixture(scope="module")
def converted(nllb, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("converted"))
    setup = resolve(TranslatorSettings(model=nllb, target_language="sk"), "cpu", workspace)
    workspace.build(setup.conversion)
    return workspace.root


@pytest.fixture
def recipe(nllb, converted, tmp_path):
    """With the model converted already, so that no worker has to import torch."""
    shutil.copytree(converted, tmp_path / "workspace")
    settings = {"model": nllb, "target_language": "sk", "devices": ["cpu"], "formats": ["jsonl"]}
    return {"flow": "translate", "sources": ["a.jsonl"], "chunk_bytes": 1024} | settings


def pairs(count, seed=0):
    rng = random.Random(seed)
    return [
        {"id": f"red {seed}.{n}"} | {name: f"{n}. {toys.sentence(rng)}" for name in TEXTS}
        for n in range(count)
    ]


def slovak(rows):
    return [
        row | {name: row[name] and toys.reference(row[name], "slk_Latn") for name in TEXTS}
        for row in rows
    ]


def written(project):
    return read_jsonl(project.out / "train" / "data-00000.jsonl")


def test_every_format_holds_the_rows_in_order_with_their_other_columns(direct, recipe):
    from datasets import load_from_disk

    rows = [row | {"safe": n % 2 == 0, "score": n / 2} for n, row in enumerate(pairs(300))]
    rows[1] |= {"chosen": None, "rejected": ""}
    write_jsonl(direct.folder / "a.jsonl", rows)
    summary = direct.call(**recipe | {"formats": FORMATS, "chunk_bytes": 8192})
    assert written(direct) == slovak(rows)
    assert pq.read_table(direct.out / "train" / "data-00000.parquet").to_pylist() == slovak(rows)
    assert load_from_disk(direct.out / "hf")["train"].to_list() == slovak(rows)
    assert summary.records.kept == 300
    card = (direct.out / "README.md").read_text()
    assert "machine-translated" in card and "toy-nllb" in card and "CC BY-NC" in card
    sample = json.loads((direct.out / "manifest.json").read_text())["samples"][0]
    assert sample == {"source": rows[0]["prompt"], "translation": slovak(rows)[0]["prompt"]}


def test_the_preference_flow_reads_a_translation(direct, recipe, tiny_tokenizer):
    rows = [row | {"rejected": "green cat."} for row in pairs(5)]
    write_jsonl(direct.folder / "a.jsonl", [*rows, {"prompt": None}])
    summary = direct.call(**recipe | {"formats": ["hf"], "output": "slovak"})
    assert "1 row(s) have no text" in summary.warnings[0]
    settings = {"tokenizer": tiny_tokenizer, "chat_template": "chatml", "max_bad_fraction": 0.2}
    assert direct.call(flow="preference", sources=["slovak"], **settings).records.kept == 5


def test_parquet_types_are_kept(direct, recipe):
    others = {
        "small": pa.array([1, None], pa.int8()),
        "when": pa.array([1, 2], pa.timestamp("ns")).cast(pa.timestamp("ns", "UTC")),
        "day": pa.array([datetime.date(2020, 1, 1), None]),
        "price": pa.array([Decimal("1.10"), None]),
        "raw": pa.array([b"\xff", b""]),
        "label": pa.array(["red", "red"]).dictionary_encode(),
    }
    prompts = pa.array(["red cat runs.", None], pa.large_string())
    pq.write_table(pa.table({"prompt": prompts} | others), direct.folder / "a.parquet")
    direct.call(**recipe | {"sources": ["a.parquet"], "formats": FORMATS})
    table, source = (
        pq.read_table(path)
        for path in (direct.out / "train" / "data-00000.parquet", direct.folder / "a.parquet")
    )
    assert table.schema == source.schema
    assert table.drop_columns("prompt") == source.drop_columns("prompt")
    assert table["prompt"].to_pylist() == ["cerveny macka bezi.", None]
    assert written(direct)[0]["raw"] == "/w=="


@pytest.mark.parametrize("form", FORMATS)
def test_rows_of_varying_shape_survive_as_another_flows_source(direct, recipe, form):
    from datasets import load_from_disk

    def rows(text):
        calls = [{"arguments": {"city": "red"}}, {"arguments": {"days": [1]}}, {"arguments": {}}]
        return [
            {"id": 1, "messages": [{"role": "user", "content": text, "calls": calls}]},
            {
                "id": "two",
                "messages": [
                    {"role": "user", "content": [{"type": "text", "text": text}], "calls": None}
                ],
            },
        ]

    write_jsonl(direct.folder / "a.jsonl", rows("red cat runs."))
    direct.call(**recipe | {"formats": [form], "output": "first"})
    if form == "hf":
        assert list(load_from_disk(direct.folder / "first" / "hf")["train"]) == rows(
            "cerveny macka bezi."
        )
    direct.call(**recipe | {"sources": ["first"], "replace": {"cerveny macka bezi.": "1"}})
    assert written(direct) == rows("1")


def test_the_files_format_and_division_change_no_byte_and_translate_nothing(direct, recipe):
    rows, recipe = pairs(60), recipe | {"formats": FORMATS}
    write_jsonl(direct.folder / "a.jsonl", rows)
    direct.call(**recipe)
    before = data_files(direct.out)
    for name, part in {"b.parquet": rows[:25], "c.parquet": rows[25:]}.items():
        pq.write_table(pa.Table.from_pylist(part), direct.folder / name)
    with patch.object(chunks, "loaded", side_effect=AssertionError("loaded a model")):
        summary = direct.call(**recipe | {"sources": ["*.parquet"], "shard_bytes": 999})
    assert summary.stages["translate"].built == 0
    assert data_files(direct.out) == before


def test_added_rows_translate_only_the_chunks_that_they_touch(direct, recipe):
    rows = pairs(200)
    write_jsonl(direct.folder / "a.jsonl", rows)
    count = direct.call(**recipe).stages["translate"].built
    rows = [*pairs(1, seed=1), *rows]
    write_jsonl(direct.folder / "a.jsonl", rows)
    assert count > 10 and direct.call(**recipe).stages["translate"].built <= 2
    assert written(direct) == slovak(rows)


@pytest.mark.parametrize(
    "change", [{"target_language": "de"}, {"beams": 2}, {"engine": "transformers"}]
)
def test_what_shapes_a_translation_is_in_its_key(direct, recipe, change):
    write_jsonl(direct.folder / "a.jsonl", pairs(3))
    direct.call(**recipe)
    same = {"target_language": "slk_Latn", "engine": "ctranslate2", "devices": ["cpu", "cpu"]}
    assert direct.call(**recipe | same).stages["translate"].built == 0
    assert direct.call(**recipe | change).stages["translate"].built == 1


def test_flagged_rows_are_listed_and_kept_or_dropped_whole(direct, recipe):
    rows = pairs(4)
    rows[0]["rejected"] = "cat cat."
    path = write_jsonl(direct.folder / "a.jsonl", rows)
    path.write_text("not json\n" + path.read_text())
    recipe |= {"max_bad_fraction": 0.5, "formats": FORMATS}

    def fault(source, output, cap, source_text, text):
        return "loop" if source_text == "cat cat." else None

    with patch("tokenkiln.translation.runtimes.find_fault", fault):
        summary = direct.call(**recipe | {"flagged": "keep"})
    flags = [{"reason": "loop", "segment": "cat cat."}]
    listed = {"file": "a.jsonl", "line": 2, "row": 0, "flags": flags}
    assert read_jsonl(direct.out / "flagged.jsonl") == [listed]
    assert summary.details["translation"]["flags"] == {"loop": 1} and summary.warnings
    assert written(direct)[0] == slovak(rows)[0] | {"rejected": "cat cat."}

    summary = direct.call(**recipe)
    assert summary.records.dropped == {"bad_row": 1, "flagged": 1}
    assert summary.stages["translate"].built == 0
    assert written(direct) == slovak(rows[1:])
    listed |= {"row": None, "flags": [{"reason": "loop"}]}
    assert read_jsonl(direct.out / "flagged.jsonl") == [listed]
    published = b"".join(path.read_bytes() for path in files_under(direct.out).values())
    assert not any(
        text.encode() in published for text in ("cat cat.", rows[0]["id"], rows[0]["prompt"])
    )


def test_every_column_of_a_layout_is_translated_and_other_prose_is_named(direct, recipe):
    texts = dict.fromkeys(("system", "prompt", "response", "rejected_response"), "red cat runs.")
    said = "\n\nHuman: red cat runs.\n\nAssistant: blue dog sings."
    write_jsonl(direct.folder / "a.jsonl", [texts | {"id": "a-1", "meta": {"why": "red cat"}}])
    write_jsonl(direct.folder / "b.jsonl", [{"chosen": said, "rejected": said}])
    summary = direct.call(**recipe | {"sources": ["a.jsonl", "b.jsonl"]})
    first, second = written(direct)
    assert {first[name] for name in texts} == {"cerveny macka bezi."}
    assert second["chosen"] == toys.reference(said, "slk_Latn")
    assert summary.details["translation"]["untranslated_columns"] == ["meta"]
    assert "Text in meta was not translated" in summary.warnings[0]


def test_an_llm_translates_prose_only_and_each_paragraph_is_paid_for_once(direct, monkeypatch):
    async def script(prompt, body):
        if "chatty" in prompt and not body["temperature"]:
            return completion(f"Here you are:\n\n{prompt.upper()}")
        return completion(prompt.upper().replace("77", "78"))

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    kept = ("`len(x)`", "https://a.org/b?lang=en", "```\nsay hello\n```")
    texts = ["- Use {} here. See {} now.\n\n{}".format(*kept), "Be chatty.", "We are 77."]
    recipe = {"flow": "translate", "sources": ["a.jsonl"], "formats": ["jsonl"], "model": MODEL}
    with StandIn(script) as llm:
        recipe |= {"endpoint": llm.endpoint, "target_language": "zh-TW"}
        for rows, calls in ((texts, 5), (["New.", *texts], 6)):
            write_jsonl(direct.folder / "a.jsonl", [{"prompt": text} for text in rows])
            summary = direct.call(**recipe)
            assert llm.calls == calls
        with pytest.raises(RecipeError, match="Did you mean 'de'"):
            direct.call(**recipe | {"target_language": "German"})
    expected = ["NEW.", "- USE {} HERE. SEE {} NOW.\n\n{}".format(*kept), "BE CHATTY."]
    assert [row["prompt"] for row in written(direct)] == expected
    assert summary.details["translation"]["flags"] == {"number_changed": 1}
    assert "English into Chinese, Han (Traditional" in llm.bodies[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"devices": ["cpu", "cuda:0"]}, "not both"),
        ({"devices": ["gpu0"]}, "'gpu0' is not a device"),
        ({"devices": ["cuda:99"]}, "no such GPU"),
        ({"target_language": "slk_Ltn"}, "slk_Latn"),
        ({"columns": ["promt"]}, "Did you mean 'prompt'"),
        ({"columns": ["score"]}, "no text to translate in score"),
        ({"sources": [{"path": "a.jsonl", "repeat": 2}]}, "each row once"),
    ],
)
def test_a_wrong_recipe_translates_nothing(direct, recipe, change, message):
    write_jsonl(direct.folder / "a.jsonl", [row | {"score": 1} for row in pairs(2)])
    with pytest.raises(RecipeError, match=message):
        direct.call(**recipe | change)
    assert not direct.entries("translate")


def sub_flows(project):
    """The children of the last run that wrote to the project's output."""
    query = {"flow_runs": {"name": {"like_": project.out.name}}, "sort": "START_TIME_DESC"}
    parent = project.api("/flow_runs/filter", **query)[0]
    children = {"parent_flow_run_id": {"any_": [parent["id"]]}}
    return project.api("/flow_runs/filter", flow_runs=children)


def test_devices_are_sub_flows_and_a_kill_costs_only_the_chunks_in_hand(project, recipe):
    """The test holds some chunks' locks, so that each device stops at a known place."""
    project.out = project.folder / f"out-{os.urandom(6).hex()}"
    rows = pairs(100)
    write_jsonl(project.folder / "a.jsonl", rows)
    recipe |= {"devices": ["cpu", "cpu"], "output": project.out.name, "formats": FORMATS}
    path, locks = project.recipe(**recipe), project.workspace / "locks"
    reference = type(project)(project.folder, server=None)
    count = reference.call(**recipe | {"output": "reference"}).stages["translate"].built

    def start_with_every_hand_held(held):
        keys = [entry.name for entry in project.entries("translate")[:4]]
        for key in keys:
            shutil.rmtree(project.workspace / "cache" / "translate" / key)
            held.enter_context(locked(locks / key))
        process = project.start(path)
        wait_for(
            lambda: process.poll() is not None or all(is_held(locks / f"claim-{k}") for k in keys)
        )
        assert process.poll() is None, process.communicate()
        family = psutil.Process(process.pid).children(recursive=True)
        holders = [p for p in family if any("claim-" in file.path for file in p.open_files())]
        assert len(holders) == 2
        return process, family, holders

    with ExitStack() as held:
        process, _, holders = start_with_every_hand_held(held)
        holders[0].kill()
    summary = project.finish(process)
    assert summary["stages"]["translate"] == {"built": 4, "cached": count - 4}
    assert "taken over" in summary["warnings"][0]
    runs = sub_flows(project)
    assert sorted(run["name"] for run in runs) == ["translate on cpu #0", "translate on cpu #1"]
    assert sorted(run["state_type"] for run in runs) == ["COMPLETED", "CRASHED"]
    [survivor] = [run["id"] for run in runs if run["state_type"] == "COMPLETED"]
    done = {"flow_run_id": {"any_": [survivor]}, "state": {"type": {"any_": ["COMPLETED"]}}}
    wait_for(lambda: project.api("/task_runs/count", task_runs=done) == 4)

    with ExitStack() as held:
        process, family, _ = start_with_every_hand_held(held)
        os.kill(process.pid, signal.SIGKILL)
        process.communicate()
        wait_for(lambda: not any(map(is_alive, family)))
    assert reference.call(**recipe).stages["translate"].built == 4
    assert written(project) == slovak(rows)
    assert data_files(project.out) == data_files(project.folder / "reference")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_translation_is_divided_among_the_splits(direct, recipe):
    write_jsonl(direct.folder / "a.jsonl", rows := pairs(30))
    direct.call(**recipe, test_fraction=0.3, validation_fraction=0.3)
    names = ("train", "validation", "test")
    splits = [read_jsonl(direct.out / name / "data-00000.jsonl") for name in names]
    assert sum(map(len, splits)) == len(rows)
    assert all(any(row in split for split in splits) for row in slovak(rows))
