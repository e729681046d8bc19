"""LLM answers outlive `cache gc` and the machine that paid for them, until they are removed."""

import json
import threading

import pytest
import typer
from botocore.exceptions import ClientError
from typer.testing import CliRunner

from tests import test_bucket_workspace, test_generate
from tests.test_generate import generate, written
from tokenkiln import RecipeError
from tokenkiln.cli.commands import cache
from tokenkiln.store.addresses import workspace_at
from tokenkiln.store.answers import Answers
from tokenkiln.store.bucket import Bucket
from tokenkiln.store.leases import Lease
from tokenkiln.store.workspace import own_runs

llm, endpoint = test_generate.llm, test_bucket_workspace.endpoint
url, new_machine = test_bucket_workspace.url, test_bucket_workspace.new_machine
DIGEST = "ab" * 16


def run_cache(direct, *arguments):
    cache.register(app := typer.Typer())
    given = ["cache", *arguments, "--json", "--workspace", str(direct.workspace)]
    return json.loads(CliRunner().invoke(app, given, catch_exceptions=False).stdout)


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_answers_are_paid_for_once_until_gc_is_told_to_remove_them(
    direct, llm, new_machine, request, place
):
    if place == "bucket":
        direct.workspace = request.getfixturevalue("url")
    new_machine()
    generate(direct, llm, ["a", "b", "c"])
    run_cache(direct, "gc", "--max-size", "0")
    new_machine()
    generate(direct, llm, ["c", "a", "d"])
    assert sorted(llm.prompts) == ["a", "b", "c", "d"]
    assert [row["response"] for row in written(direct)] == ["C", "A", "D"]

    before = run_cache(direct, "du")
    assert before["stored_answers"]["entries"] == 4 < before["stored_answers"]["bytes"]
    foreseen = run_cache(direct, "gc", "--answers", "--dry-run")
    assert run_cache(direct, "du") == before
    assert run_cache(direct, "gc", "--answers") == foreseen | {"dry_run": False}
    assert foreseen["removed"] == before["stages"].pop("answers")
    after = run_cache(direct, "du")
    assert (after["stages"], after["stored_answers"]["entries"]) == (before["stages"], 0)
    generate(direct, llm, ["c", "a", "d"])
    assert len(llm.prompts) == 7


def test_machines_agree_on_the_first_answer_and_keep_no_removed_one(url, new_machine):
    new_machine()
    first = Answers(workspace_at(url))
    new_machine()
    second = Answers(workspace_at(url))
    assert first.answer(DIGEST) == second.answer(DIGEST) == {}
    first.put_answer(DIGEST, {"by": 1})
    second.put_answer(DIGEST, {"by": 2})
    assert first.answer(DIGEST) == second.answer(DIGEST) == {"by": 1}
    first.clear([])
    assert Answers(second.workspace).answer(DIGEST) == {}


def test_removing_answers_spares_a_running_flow_and_other_files(workspace):
    (answers := Answers(workspace)).put_answer(DIGEST, {"by": 1})
    (notes := workspace.root / "answers" / "exam.json").write_text("{}")
    with workspace.in_use("out"):
        as_another_process = own_runs.set(())
        with pytest.raises(RecipeError, match="A flow is running"):
            answers.clear([])
        own_runs.reset(as_another_process)
    assert answers.answer(DIGEST)
    answers.clear([])
    assert not answers.answer(DIGEST) and notes.exists()


def test_answers_are_stored_beside_the_requests_in_flight(direct, llm, url, monkeypatch):
    direct.workspace, write_if, threads = url, Bucket.write_if, set()

    def noting(bucket, name, *rest):
        if name.startswith("answers/"):
            threads.add(threading.current_thread())
        return write_if(bucket, name, *rest)

    monkeypatch.setattr(Bucket, "write_if", noting)
    generate(direct, llm, list("abcdef"))
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("code", ["PreconditionFailed", "ConditionalRequestConflict"])
def test_a_write_that_is_repeated_or_told_to_wait_still_counts(url, monkeypatch, code):
    bucket = Bucket(url)
    call, tries = bucket._client.call_s3, []

    def flaky(method, *given, **named):
        if method == "put_object" and len(tries) % 2 == 0:
            tries.append(code == "PreconditionFailed" and call(method, *given, **named))
            tries.extend([None] * bool(tries[-1]))
            raise OSError from ClientError({"Error": {"Code": code}}, method)
        tries.extend([None] * (method == "put_object"))
        return call(method, *given, **named)

    monkeypatch.setattr(bucket._client, "call_s3", flaky)
    assert bucket.write_if("a", b"mine", "") == bucket.tag("a") != ""
    with Lease(bucket, "lock") as lease:
        lease.renew()
        assert bucket.read("lock")
