"""Running again is resuming: real processes, really killed, on a real server."""

import os
import resource
import signal

import psutil
import pytest

from tests.support import Project, data_files, documents, wait_for, write_jsonl
from tokenkiln.output.verify import find_damage
from tokenkiln.store.locks import locked


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_tokenizer):
    """A recipe's values, and the data that an uninterrupted run of it gives."""
    reference = Project(tmp_path_factory.mktemp("reference"), server=None)
    values = {
        "sources": [write_jsonl(reference.folder / "corpus.jsonl", documents(6000))],
        "tokenizer": {"path": tiny_tokenizer, "check": "all"},
        "shard_bytes": 60_000,
        "test_fraction": 0.1,
        "formats": ["npy", "jsonl"],
    }
    reference.call(**values)
    return values, data_files(reference.out)


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "tokenkiln.tasks.engine.workers" in child.cmdline()]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def interrupt(project, recipe, when, how):
    """Start a run, stop it once `when()` holds, and see that its workers follow."""
    process = project.start(recipe, "--workers", 2)
    wait_for(lambda: when() or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    workers = workers_of(process)
    os.killpg(process.pid, how)
    _, stderr = process.communicate()
    assert workers
    wait_for(lambda: all(map(is_gone, workers)))
    return process.returncode, stderr


def runs_of(project, output):
    return project.api(
        "/flow_runs/filter",
        flow_runs={"name": {"any_": [f"pretrain {output}"]}},
        sort="START_TIME_ASC",
    )


def test_a_run_killed_at_any_stage_resumes_to_the_same_bytes(project, job):
    values, expected = job
    recipe, output = project.recipe(**values, output="killed"), project.folder / "killed"
    with locked(project.folder / ".killed.tokenkiln-lock"):  # so no run finishes before its kill
        for stage, count in (("tokenize", 3), ("sort", 1), ("to_npy", 1)):
            reached = lambda: len(project.entries(stage)) >= count  # noqa: B023, E731
            interrupt(project, recipe, reached, signal.SIGKILL)
    assert not output.exists()
    finished = len(project.entries("tokenize"))

    assert project.run(recipe)["stages"]["tokenize"] == {"built": 0, "cached": finished}
    assert data_files(output) == expected
    last = runs_of(project, "killed")[-1]["id"]
    cached = {"state": {"name": {"any_": ["Cached"]}}, "name": {"like_": "tokenize corpus"}}
    query = {"flow_runs": {"id": {"any_": [last]}}, "task_runs": cached}
    wait_for(lambda: project.api("/task_runs/count", **query) == finished)
    states = ["Crashed"] * 3 + ["Completed"]
    wait_for(lambda: [run["state_name"] for run in runs_of(project, "killed")] == states)


def test_ctrl_c_stops_quietly_and_keeps_finished_work(project, job):
    values, expected = job
    recipe = project.recipe(**values)
    status, stderr = interrupt(project, recipe, lambda: project.entries("tokenize"), signal.SIGINT)
    assert status == 130 and "Traceback" not in stderr and "same command" in stderr
    finished = len(project.entries("tokenize"))
    assert project.run(recipe)["stages"]["tokenize"]["cached"] == finished
    assert data_files(project.out) == expected


def test_a_killed_worker_costs_only_a_retry(project, job):
    values, expected = job
    process = project.start(project.recipe(**values), "--workers", 2)
    wait_for(lambda: project.entries("tokenize"))
    workers_of(process)[0].kill()
    project.finish(process)
    assert data_files(project.out) == expected


def test_two_runs_at_once_with_one_and_four_workers_give_the_same_data(project, job):
    values, expected = job
    recipe = project.recipe(**values)
    first = project.start(recipe, "--workers", 1)
    second = project.start(recipe, "--workers", 4)
    assert project.finish(first)["records"] == project.finish(second)["records"]
    assert data_files(project.out) == expected
    assert find_damage(project.out) == []


def test_a_failed_write_leaves_the_old_output_whole(project, job):
    values, expected = job
    offline = Project(project.folder, server=None)
    offline.call(**values, output="cached")
    offline.call(**values, limit=10)
    old, recipe = data_files(project.out), project.recipe(**values)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    process = project.start(recipe, preexec_fn=limit_file_size)
    _, stderr = process.communicate()
    assert process.returncode == 1 and "run again" in stderr and "Traceback" not in stderr
    assert data_files(project.out) == old and find_damage(project.out) == []
    offline.call(**values)
    assert data_files(project.out) == expected
