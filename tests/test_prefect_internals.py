"""What we rely on past Prefect's public interface. A failure here means that Prefect moved it."""

import ast
import asyncio
import gc
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from prefect.context import FlowRunContext

from tests.support import ROOT, data_files, documents, wait_for, write_jsonl
from tokenkiln.server.database import create_database, statements_of
from tokenkiln.server.internals import forget_task
from tokenkiln.server.local import state_folder
from tokenkiln.tasks.engine.kiln import Kiln

INTERNAL = re.compile(r"prefect\.(server|_\w+|events\.worker|logging\.handlers)\b")


def test_one_module_imports_prefects_internals():
    def names(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield node.module or ""
            elif isinstance(node, ast.alias | ast.Constant):
                yield str(getattr(node, "name", None) or node.value)

    files = [
        path for top in ("src", "flows", "tasks", "blocks") for path in (ROOT / top).rglob("*.py")
    ]
    assert {path.name for path in files if any(map(INTERNAL.match, names(path)))} == {
        "internals.py"
    }


def test_a_finished_task_leaves_nothing_in_memory_and_no_event(
    project, tiny_tokenizer, monkeypatch
):
    kept, perform_all = [], Kiln.perform_all

    def counting(self, stage, works):
        results, context = perform_all(self, stage, works), FlowRunContext.get()
        places = (context.run_results, context.task_run_assets, self._runner._cancel_events)
        kept.append((context.flow_run.id, sum(map(len, places))))
        return results

    monkeypatch.setattr(Kiln, "perform_all", counting)
    write_jsonl(project.folder / "a.jsonl", documents(5))
    project.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer)
    run, count = kept[-1]  # earlier stages may overlap
    assert count == 0

    def events(prefix, **more):
        return project.api("/events/filter", filter={"event": {"prefix": [prefix]}, **more})[
            "events"
        ]

    wait_for(
        lambda: events("prefect.flow-run.Completed", resource={"id": [f"prefect.flow-run.{run}"]})
    )
    assert events("prefect.task-run.") == []


def test_many_jobs_share_tasks_and_give_the_same_bytes(project, tiny_tokenizer, monkeypatch):
    write_jsonl(project.folder / "a.jsonl", documents(100))
    values = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "shard_bytes": 1024}
    submitted, submit = [], Kiln._submit
    with monkeypatch.context() as patch:
        patch.setattr("tokenkiln.tasks.engine.kiln._MOST_TASKS", 4)
        patch.setattr(Kiln, "_submit", lambda *call: submitted.append(call[1]) or submit(*call))
        shards = project.call(**values).stages["tokenize"].built
    assert submitted.count("tokenize") <= 4 < shards
    project.workspace = project.folder / "another"
    project.call(**values, output="apart")
    assert data_files(project.out) == data_files(project.folder / "apart")


def test_a_run_goes_on_when_prefect_has_moved_a_private_name(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "prefect.events.worker", None)
    monkeypatch.setattr(Kiln, "_collect", lambda _, future: forgetting(future))

    def forgetting(future):
        forget_task(object(), future, outcome := future.result())
        return outcome

    write_jsonl(project.folder / "a.jsonl", documents(5))
    assert project.call(flow="curate", sources=["a.jsonl"]).records.kept == 5


def test_a_run_inside_an_event_loop_leaves_no_coroutine_behind(project, recwarn):
    async def as_in_jupyter():
        return project.call(flow="curate", sources=["a.jsonl"])

    write_jsonl(project.folder / "a.jsonl", documents(5))
    assert asyncio.run(as_in_jupyter()).records.kept == 5
    gc.collect()
    assert not [each for each in recwarn if "never awaited" in str(each.message)]


def test_the_server_registers_prefects_own_blocks(project):
    wait_for((state_folder() / f"blocks-{version('prefect')}").exists)
    assert project.api("/block_types/filter", block_types={"slug": {"any_": ["secret"]}})


@pytest.mark.slow
def test_a_database_from_the_dump_ends_up_as_one_that_prefect_made(tmp_path):
    script = "from tokenkiln.server.internals import migrate_database; migrate_database()"
    for folder in (ours := tmp_path / "ours", theirs := tmp_path / "theirs"):
        folder.mkdir()
        if folder == ours:
            create_database(ours)
        environment = os.environ | {"PREFECT_HOME": str(folder)}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)

    def clauses(folder):  # Alembic writes a table's constraints in any order
        return sorted(sorted(re.split(r"\s*[(),]\s*", each)) for each in statements_of(folder))

    assert clauses(ours) == clauses(theirs)
