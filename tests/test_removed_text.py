"""What was removed stays removed, nobody's home is named, and nobody's edit is lost."""

import html
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tokenkiln
from tests import chat_support
from tests import toy_translators as toys
from tests.chat_support import assistant, chat, user
from tests.llm_servers import KEY, MODEL, StandIn
from tests.support import Project, command, documents, read_jsonl, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.cli.commands.cache import gc
from tokenkiln.comparison.records import Compared
from tokenkiln.formats.export import FORMATS
from tokenkiln.output.folders import current_folder
from tokenkiln.output.paths import PublicPaths
from tokenkiln.output.verify import find_damage
from tokenkiln.store.files import files_under
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.workspace import Workspace

chat_tokenizer = chat_support.chat_tokenizer
MARK, OWNER = "Heron", "alice"
CLEANING = {
    "replace": {f"Project {MARK}": "NAME"},
    "steps": [
        {"regex": {"pattern": f"{MARK}-[0-9]+", "replacement": ""}},
        {"redact": ["email"]},
        {"keep": {"author": {"not": [f"Ms {MARK}"]}}},
        {"use": {"function": "mine.py:is_clean", "with": {"word": f"{MARK}ry"}}},
    ],
    "max_bad_fraction": 1,
    "keep_versions": 1,
    "dropped_output": "dropped",
}
MINE = """from tokenkiln.steps import keep

@keep
def is_clean(row, word): return word not in str(row)
"""
TEXTS = [f"On Project {MARK}.", f"See {MARK}-7 now.", f"Ask {MARK}@example.org.", f"A {MARK}ry."]


def planted(shape, refuse_bad):
    """To a flow of rows, no JSON object is bad."""
    rows = [shape(text) | {"author": "me"} for text in [*TEXTS, *documents(8, words=4)]]
    bad = [{MARK: MARK}, {"text": [MARK], "messages": [{"role": MARK, "content": MARK}]}]
    refused = [shape(f"By {MARK}."), *bad] if refuse_bad else [shape(f"By {MARK}.")]
    return [*rows, *(row | {"author": f"Ms {MARK}"} for row in refused), *bad * (not refuse_bad)]


def with_call(text):
    arguments = {f"Project {MARK}": [f"Project {MARK}"]}
    call = {"type": "function", "function": {"name": "find", "arguments": arguments}}
    turns = [assistant("", tool_calls=[call]), {"role": "tool", "content": text}]
    return {"messages": [user(text), *turns, assistant(text)]}


def all_text(folder, scratch):
    """Of every file, with Parquet unpacked and tokens decoded."""
    found = {}
    for name, path in files_under(folder).items():
        is_packed = path.suffix == ".parquet"
        raw = repr(pq.read_table(path).to_pylist()).encode() if is_packed else path.read_bytes()
        found[name] = html.unescape(raw.decode(errors="ignore"))
    output = Compared(tokenkiln.open(folder), scratch, with_rows=False)
    if output.has_tokens:
        found["tokens"] = repr(list(map(output.columns, output.records())))
    return found


SHAPES = {
    "curate": ("rows", lambda text: {"text": text}),
    "translate": ("rows", lambda text: {"text": text}),
    "train-tokenizer": (None, lambda text: {"text": text}),
    "pretrain": ("text", lambda text: {"text": text}),
    "sft": ("chat", with_call),
    "prompts": ("chat", lambda text: {"prompt": text, "answer": text}),
    "preference": ("chat", lambda text: {"prompt": text, "chosen": text, "rejected": "No."}),
    "unpaired": ("chat", lambda text: {"prompt": text, "completion": text, "label": True}),
    "curriculum": ("chat", lambda text: chat(text, text)),
}


@pytest.mark.parametrize("flow", SHAPES)
def test_no_file_holds_removed_text_or_a_home(tmp_path, tmp_path_factory, chat_tokenizer, flow):
    home, (kind, shape) = tmp_path / "home" / OWNER, SHAPES[flow]
    project = Project(home / "project", None)
    source = write_jsonl(home / "elsewhere" / "a.jsonl", planted(shape, kind == "rows"))
    source.write_text(f'{source.read_text()}{{"text": "{MARK}\n')
    project.folder.mkdir()
    (project.folder / "mine.py").write_text(MINE)
    recipe = {"flow": flow, "conversations" if flow == "curriculum" else "sources": [str(source)]}
    if kind:
        formats = [name for name, own in FORMATS.items() if kind in own.takes]
        recipe["formats"] = [n for n in formats if n != "cortex" or flow in ("pretrain", "sft")]
    if kind in ("text", "chat"):
        recipe["tokenizer"] = shutil.copytree(chat_tokenizer, home / "tokenizer")
        recipe["decontaminate"] = [str(write_jsonl(home / "exam.jsonl", documents(1, 9, 40)))]
        recipe |= {"chat_template": "chatml"} if kind == "chat" else {"block_tokens": 8}
    if flow == "translate":
        model = shutil.copytree(toys.shared_nllb(tmp_path_factory), home / "model")
        recipe |= {"model": model, "target_language": "sk", "devices": ["cpu"], "columns": ["text"]}
    recipe |= {"vocab_size": 300} if kind is None else {}
    summary = project.call(**recipe | CLEANING)
    assert summary.records.dropped.keys() >= {"author", "is_clean", "bad_row"}
    found = all_text(project.out, tmp_path / "scratch")
    assert [name for name, text in found.items() if MARK in text] == []
    assert [name for name, text in found.items() if OWNER in text or str(tmp_path) in text] == []
    assert any(name.endswith("index/train-00000.parquet") for name in found) == bool(kind)
    assert f"A {MARK}ry." in Path(summary.report).read_text()
    dropped = [
        row for path in (project.folder / "dropped").glob("*.jsonl") for row in read_jsonl(path)
    ]
    assert len(dropped) == sum(summary.records.dropped.values())


@pytest.mark.parametrize(
    ("path", "folder", "shown"),
    [
        ("/home/al/work/data/a.jsonl", "/home/al/work", "data/a.jsonl"),
        ("/home/al/work/data/a.jsonl", "/home", "work/data/a.jsonl"),
        ("/home/al/work/data/a.jsonl", "/", "a.jsonl"),
        ("/home/al/other/a.jsonl", "/home/al/work", "a.jsonl"),
        ("/Users/al/crawl/en/a.jsonl", "/srv", "crawl/en/a.jsonl"),
        ("/Users/bo/a.jsonl", "/srv", "a.jsonl"),
        ("https://example.org/home/al/a.jsonl", "/srv", "https://example.org/home/al/a.jsonl"),
    ],
)
def test_a_path_is_shown_from_the_recipes_folder_or_by_its_name(path, folder, shown):
    assert (
        PublicPaths(Path(folder), ["/Users/al/crawl/*/*.jsonl", "/Users/bo"]).of_file(path) == shown
    )


def test_a_moved_project_rebuilds_nothing(tmp_path):
    write_jsonl(tmp_path / "old" / "data" / "a.jsonl", ["a kiln", "a kiln", "clay"])
    recipe = {"flow": "curate", "sources": ["data"], "steps": ["dedup"], "dropped_output": "gone"}
    Project(tmp_path / "old", None).call(**recipe)
    summary = Project((tmp_path / "old").rename(tmp_path / "new"), None).call(**recipe)
    assert {own.built for own in summary.stages.values()} == {0}


def test_the_user_is_told_of_a_change_that_the_manifest_hides(direct):
    write_jsonl(direct.folder / "a.jsonl", ["one two"])
    for pattern in ("one", "two"):
        steps = [{"regex": {"pattern": pattern, "replacement": ""}}]
        summary = direct.call(flow="curate", sources=["a.jsonl"], steps=steps)
    assert summary.changes.lines() == ["steps.0.regex.pattern: 'one' -> 'two'"]


@pytest.mark.parametrize("keep_versions", [0, 1])
def test_an_edited_card_stays_and_other_edits_are_kept_beside_the_output(direct, keep_versions):
    def run(count):
        write_jsonl(direct.folder / "a.jsonl", documents(count))
        recipe = {"sources": ["a.jsonl"], "formats": ["jsonl"], "keep_versions": keep_versions}
        return direct.call(flow="curate", **recipe)

    run(2)
    (current_folder(direct.out) / "README.md").write_text("# Mine")
    (current_folder(direct.out) / "train/data-00000.jsonl").write_text('{"text": "mine"}')
    warnings = [warning for count in (2, 3, 4) for warning in run(count).warnings]
    assert (current_folder(direct.out) / "README.md").read_text().count("# Mine") == 1
    (kept,) = (direct.folder / ".out.edited").rglob("*.jsonl")
    assert json.loads(kept.read_text()) == {"text": "mine"}
    assert any(str(kept) in warning for warning in warnings)
    assert (run(4).stages["publish"].built, find_damage(direct.out)) == (0, [])
    (current_folder(direct.out) / "README.md").unlink()
    assert run(4).warnings == []
    assert "A curate data set" in (current_folder(direct.out) / "README.md").read_text()


def test_dropped_output_has_every_dropped_row_with_its_place(direct, tiny_tokenizer):
    texts = documents(60)
    path = write_jsonl(direct.folder / "data" / "a.jsonl", [*texts, texts[3], " ", {"id": 7}])
    path.write_text(path.read_text() + "{broken\n")
    (direct.folder / "data" / "b.csv").write_text("id,text\n1,one\n2,two,three\n3,four\n")
    recipe = {"sources": ["data"], "tokenizer": tiny_tokenizer, "formats": ["jsonl"]}
    recipe |= {"dedup": "exact", "total_tokens": 900, "max_bad_fraction": 1, "shard_bytes": 2048}
    summary = direct.call(**recipe, dropped_output="data/dropped")
    files = sorted((direct.folder / "data" / "dropped").glob("*.jsonl"))
    rows = {(row["file"], row["line"]): row for file in files for row in read_jsonl(file)}
    reasons = [row["reason"] for row in rows.values()]
    assert {name: reasons.count(name) for name in reasons} == summary.records.dropped
    assert [rows["data/a.jsonl", line]["row"] for line in range(61, 65)] == [
        *({"text": texts[3]}, {"text": " "}, {"id": 7}, "{broken")
    ]
    assert "three" in str(rows["data/b.csv", 3]["row"])
    unsampled = [row["row"]["text"] for row in rows.values() if row["reason"] == "not_sampled"]
    written = [row["text"] for row in read_jsonl(direct.out / "train" / "data-00000.jsonl")]
    assert sorted(unsampled + written) == sorted([*texts, "one", "four"])
    again = direct.call(**recipe, dropped_output="data/dropped")
    assert (again.records, again.stages["publish"].built) == (summary.records, 0)


@pytest.mark.parametrize("folder", ["out/dropped", "out", ".", "data", "notes", "other", "other/x"])
def test_dropped_output_replaces_nothing_else(direct, folder):
    write_jsonl(direct.folder / "data" / "a.jsonl", ["kiln"])
    write_jsonl(direct.folder / "notes" / "mine.jsonl", ["mine"])
    direct.call(flow="curate", sources=["data"], output="other")
    before = files_under(direct.folder / "other")
    with pytest.raises(RecipeError):
        direct.call(flow="curate", sources=["data"], dropped_output=folder)
    assert (files_under(direct.folder / "other"), direct.out.exists()) == (before, False)


def holding(folder, word):
    return [
        name for name, path in files_under(folder).items() if word.encode() in path.read_bytes()
    ]


def two_recipes(folder, tokenizer, marked):
    """The first reads a converted file and one in place, changes and drops rows, and lists them."""
    rows = [*documents(40), "Short", *[f"The kiln of Ms {MARK}.", MARK] * marked]
    write_jsonl(folder / "a.jsonl", rows)
    (folder / "b.csv").write_text("text,n\nClay and glaze,1\n" + f"{MARK} fired it,2\n" * marked)
    write_jsonl(folder / "other.jsonl", documents(9, seed=1))
    steps = [{"regex": {"pattern": "kiln", "replacement": "oven"}}, {"measure": ["words"]}]
    steps += [{"keep": {"words": {"min": 2}}}, "dedup"]
    first = {"sources": ["a.jsonl", "b.csv"], "steps": steps, "dropped_output": "gone"}
    shared = {"tokenizer": tokenizer, "formats": ["npy", "jsonl"], "shard_bytes": 2048}
    return first | shared, {"sources": ["other.jsonl"], "output": "other"} | shared


def test_a_deleted_row_leaves_the_workspace_and_other_caches_stay(direct, tiny_tokenizer):
    for recipe in two_recipes(direct.folder, tiny_tokenizer, marked=True):
        direct.call(**recipe)
    recipes = two_recipes(direct.folder, tiny_tokenizer, marked=False)
    direct.call(**recipes[0])
    assert holding(direct.workspace, MARK)
    assert command("cache", "gc", "--superseded", "--workspace", direct.workspace).returncode == 0
    assert holding(direct.folder, MARK) == []
    assert len(tokenkiln.open(direct.out).query("from dropped")) < 9
    for recipe in recipes:
        assert {counts.built for counts in direct.call(**recipe).stages.values()} == {0}
    shutil.rmtree(direct.folder / "other")
    assert FolderSweeper(Workspace(direct.workspace)).sweep_superseded(False).entries
    assert holding(direct.workspace, documents(9, seed=1)[0][:20]) == []


def test_only_the_superseded_answers_of_an_llm_are_removed(direct, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with StandIn() as server:
        step = {"generate": {"endpoint": server.endpoint, "model": MODEL, "prompt": "{{ text }}"}}
        for rows in (["clay", MARK], ["clay"]):
            direct.curate(rows, step)
        gc(str(direct.workspace), superseded=True)
        assert "1 stored LLM answers" in capsys.readouterr().out
        assert len(holding(direct.workspace, MARK.upper())) == 1
        gc(str(direct.workspace), superseded=True, answers=True)
        assert holding(direct.workspace, MARK.upper()) + holding(direct.workspace, MARK) == []
        gc(str(direct.workspace), older_than="0")
        with pytest.raises(RecipeError, match="which LLM answers"):
            gc(str(direct.workspace), superseded=True, answers=True)
        direct.curate(["clay", "glaze"], step)
        assert sorted(server.prompts) == sorted(["clay", MARK, "glaze"])


def test_answers_that_no_finished_run_has_used_are_spared(direct, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with StandIn() as server:
        step = {"generate": {"endpoint": server.endpoint, "model": MODEL, "prompt": "{{ text }}"}}
        direct.curate(["clay"], step)
        for folder in ("latest", "answer-uses"):  # which earlier releases didn't write
            shutil.rmtree(direct.workspace / folder)
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr("tokenkiln.tasks.publish.assemble.deliver", lambda *_: 1 / 0)
            direct.curate([MARK], step, output="unfinished")
        gc(str(direct.workspace), superseded=True, answers=True)
        assert "2 stored LLM answers that an unfinished run" in capsys.readouterr().out
        direct.curate(["clay"], step)
        assert holding(direct.workspace, MARK.upper())
        gc(str(direct.workspace), superseded=True, answers=True, force=True)
        assert holding(direct.workspace, MARK.upper()) == []
        direct.curate(["clay", "glaze"], step)
        assert sorted(server.prompts) == sorted(["clay", MARK, "glaze"])


@pytest.mark.parametrize(
    "shown",
    [
        {"/d/en/a.jsonl": "en/a.jsonl", "/d/fi/a.jsonl": "fi/a.jsonl", "/e/b.jsonl": "b.jsonl"},
        {"/d/en/raw/a": "en/raw/a", "/d/fi/raw/a": "fi/raw/a"},
        {"/home/al/work/a": "a", "/d/a": "d/a"},
        {"/home/al/work/a": "a", "/home/al/a": "~/a", "/home/bo/a": "~1/a"},
    ],
)
def test_two_files_never_share_a_name(shown):
    paths = PublicPaths(Path("/home/al/work"), list(shown))
    assert {path: paths.of_file(path) for path in shown} == shown


def test_folders_in_one_at_the_root_keep_their_names():
    paths = PublicPaths(Path("/srv/work"), ["/data"])
    shown = map(paths.of_file, ["/data/en/a", "/data/fi/a", "/opt/al/exam"])
    assert list(shown) == ["data/en/a", "data/fi/a", "exam"]


def test_a_files_name_is_redacted_too(direct, tmp_path_factory):
    names = [
        f"{MARK}@example.org.jsonl",
        f"{MARK}2@example.org.jsonl",
        f"{MARK}@example.org/a.jsonl",
    ]
    for name in names:
        path = write_jsonl(direct.folder / "mail" / name, [f"Pot {len(name)}.", "Clay."])
        path.write_text(path.read_text() + "{broken\n")
    recipe = {"flow": "curate", "max_bad_fraction": 1, "steps": ["redact", "dedup"]}
    direct.call(**recipe | {"sources": ["mail"], "steps": [], "output": "plain"})
    for source in ("plain", "mail"):
        direct.call(**recipe, sources=[source])
        found = all_text(direct.out, tmp_path_factory.mktemp("scratch"))
        assert [name for name, text in found.items() if MARK in text] == []
    dropped = tokenkiln.open(direct.out).query("select distinct file from dropped")
    assert len(dropped) == len(names)
