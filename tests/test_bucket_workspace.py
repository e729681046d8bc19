"""Workspaces and outputs in a bucket, on a real S3 server."""

import gzip
import json
import os
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import tokenkiln
from tests import chat_support
from tests.chat_support import chat
from tests.s3_server import seaweed
from tests.service_kit import BIN, background, free_port
from tests.support import command, data_files, documents, wait_for, write_jsonl
from tests.test_removed_text import MARK, holding, two_recipes
from tokenkiln.base.errors import RecipeError, TransientError
from tokenkiln.base.home import home
from tokenkiln.output.buckets import BucketShelf, cached_copy
from tokenkiln.records.rows import Reading
from tokenkiln.sources.loading import load
from tokenkiln.sources.readers.json.reader import JsonLines
from tokenkiln.store import leases, mirrors
from tokenkiln.store.addresses import workspace_at
from tokenkiln.store.bucket import Bucket
from tokenkiln.store.bucket_gc import BucketSweeper
from tokenkiln.store.files import InputFile, files_under, hash_file, stamp
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.stages import stage
from tokenkiln.store.uploads import upload
from tokenkiln.tasks import shuffle as ordering

chat_tokenizer = chat_support.chat_tokenizer


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture
def url(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    return f"s3://kiln/{uuid.uuid4().hex}"


@pytest.fixture
def new_machine(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("TOKENKILN_HOME", str(tmp_path / uuid.uuid4().hex))


@pytest.fixture
def recipe(tmp_path, tiny_tokenizer):
    write_jsonl(tmp_path / "a.jsonl", documents(300))
    steps = ["normalize", "measure", {"keep": {"words": {"min": 4}}}, {"dedup": "near"}]
    return {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "steps": steps} | {
        "formats": ["npy", "jsonl"],
        "shard_bytes": 2**15,
    }


def built(summary):
    return {name for name, counts in summary.stages.items() if counts.built}


def test_another_machine_builds_nothing_and_gets_the_same_bytes(direct, url, recipe, new_machine):
    direct.call(**recipe, output="local")
    direct.workspace = url
    new_machine()
    direct.call(**recipe)
    new_machine()
    assert built(direct.call(**recipe, output="again")) == {"publish"}
    local = data_files(direct.folder / "local")
    assert data_files(direct.out) == data_files(direct.folder / "again") == local
    new_machine()
    assert "tokenize" not in built(direct.call(**recipe, seed=1))


def test_conversations_and_rows_pass_through_a_bucket(direct, url, chat_tokenizer, new_machine):
    write_jsonl(direct.folder / "a.jsonl", [chat(text, text) for text in documents(20)])
    sft = {"flow": "sft", "tokenizer": chat_tokenizer, "chat_template": "chatml"}
    locations = (direct.workspace, url)
    for recipe in (sft | {"formats": ["npy", "trl"]}, {"flow": "curate", "steps": ["dedup"]}):
        results = []
        for location in locations:
            direct.workspace = location
            new_machine()
            direct.call(**recipe, sources=["a.jsonl"], limit=19, output=uuid.uuid4().hex)
            new_machine()
            summary = direct.call(**recipe, sources=["a.jsonl"], limit=19, replace={"clay": "mud"})
            results.append((summary.records, data_files(direct.out)))
        assert results[0] == results[1]


def test_the_shuffle_fetches_each_byte_about_once(direct, url, recipe, new_machine, monkeypatch):
    write_jsonl(direct.folder / "a.jsonl", documents(6000))
    direct.workspace, fetched, read = url, Counter(), Bucket.read
    monkeypatch.setattr(ordering, "_part_bytes", lambda total: 2**19)
    monkeypatch.setattr(ordering.Transients, "release", lambda self: None)
    monkeypatch.setattr(mirrors, "_SPARED_SECONDS", -1)

    def counting(bucket, name, start=None, stop=None):
        data = read(bucket, name, start, stop)
        fetched[name.split("/")[1]] += len(data) if start is not None else 0
        return data

    def forgetful(sorts, jobs):
        for path in files_under(mirrors.mirror_of(url, "cache", "sort")).values():
            path.unlink()

    monkeypatch.setattr(Bucket, "read", counting)
    monkeypatch.setattr(ordering.Transients, "fill_for", forgetful)
    new_machine()
    assert direct.call(**recipe | {"steps": [], "shard_bytes": 2**18}).stages["shuffle"].built > 2
    stored = sum(each.size for each in Bucket(url).list("cache/sort").values())
    assert 0.9 < fetched["sort"] / stored < 1.1


@stage("numbered", version=1)
def numbered(out, number):
    (out / "file").write_bytes(uuid.uuid4().bytes * 1000)
    return {}


def test_two_builders_of_one_job_go_on_with_the_same_entry(url, new_machine, monkeypatch):
    new_machine()
    workspace, find = workspace_at(url), type(workspace_at(url))._find
    first = workspace.build(numbered(1))
    blind = iter([(None, ""), (None, "")])  # as if the other's record came just too late
    monkeypatch.setattr(type(workspace), "_find", lambda *given: next(blind, None) or find(*given))
    assert workspace.build(numbered(1)).digest == first.digest


def test_a_damaged_object_is_built_again(url, new_machine):
    new_machine()
    workspace = workspace_at(url)
    workspace.build(numbered(1))
    (name,) = (name for name in Bucket(url).list("cache") if name.endswith("/file"))
    Bucket(url).write(f"cache/{name}", b"x" * 16000)
    assert workspace.lookup(numbered(1)) is None
    assert workspace.build(numbered(1)).file("file").path.read_bytes() != b"x" * 16000


def test_the_local_copies_are_bounded(url, new_machine, monkeypatch):
    new_machine()
    monkeypatch.setenv("TOKENKILN_CACHE_GB", "0.00005")
    monkeypatch.setattr(mirrors, "_SPARED_SECONDS", 0)
    entries = [workspace_at(url).build(numbered(number)) for number in range(8)]
    assert len(files_under(mirrors.mirror_of(url, "cache"))) <= 4
    assert len(entries[0].file("file").path.read_bytes()) == 16000


def test_du_and_gc_work_on_a_bucket_and_spare_a_running_flow(url, new_machine):
    new_machine()
    workspace = workspace_at(url)
    Bucket(url).write("cache/mine/notes.txt", b"not ours")
    with workspace.in_use(""):
        workspace.build(numbered(1))
        assert len(BucketSweeper(workspace).sweep(0, 0, dry_run=False).spared) == 1
    used = json.loads(command("cache", "du", "--workspace", url, "--json").stdout)
    assert used["stages"]["numbered"]["entries"] == 1
    command("cache", "gc", "--workspace", url, "--max-size", "0", check=True)
    assert list(Bucket(url).list("cache")) == ["mine/notes.txt"]


def test_a_workspace_at_another_kind_of_url_is_refused():
    with pytest.raises(RecipeError, match="Give a folder"):
        workspace_at("https://example.org/workspace")


def test_a_refresh_mends_an_object_that_kept_its_size(direct, url, recipe, new_machine):
    new_machine()
    version = direct.call(**recipe, output=url).version
    name, bucket = f"versions/{version}/train/tokens-00000.npy", Bucket(url)
    sound = bucket.read(name)
    bucket.write(name, sound[::-1])
    assert built(direct.call(**recipe, output=url)) == {"publish"}
    assert bucket.read(name) == sound
    assert not built(direct.call(**recipe, output=url))


def test_gc_spares_the_copy_that_a_trainer_reads(direct, url, recipe, workspace):
    direct.call(**recipe, output=url)
    copy = cached_copy(url, workspace)
    assert len(FolderSweeper(workspace).sweep(0, 0, dry_run=False).spared) == 1
    assert len(tokenkiln.open(copy)["train"]) > 200


def test_a_holder_that_stalled_neither_publishes_nor_frees_the_lock(url, monkeypatch):
    monkeypatch.setattr(leases.Lease, "_keep_renewing", lambda lease: None)
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.2)
    stalled, other = BucketShelf(url), BucketShelf(url)
    with ExitStack() as first:
        first.enter_context(stalled.sole_writer())
        with other.sole_writer():
            with pytest.raises(TransientError, match="another took over"):
                stalled.write("CURRENT", b"stale")
            first.close()
            other.write("CURRENT", b"fresh")
    assert (Bucket(url).read("CURRENT"), Bucket(url).tag("LOCK")) == (b"fresh", "")


def test_writers_that_race_for_a_lock_take_turns(url):
    def add(_):
        with (shelf := BucketShelf(url)).sole_writer():
            before = shelf.read("CURRENT")
            time.sleep(0.05)
            shelf.write("CURRENT", before + b"x")

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add, range(3)))
    assert Bucket(url).read("CURRENT") == b"xxx"


@pytest.mark.slow
def test_workers_with_no_shared_folder_give_the_local_bytes_though_one_is_killed(
    direct, project, url, recipe, tmp_path
):
    direct.call(**recipe, output="local")
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(name, *arguments):
            (home := tmp_path / name).mkdir()
            variables = os.environ | {"TOKENKILN_HOME": str(home)}
            line = [BIN / "dask", *arguments, *local]
            return stack.enter_context(background(home / "log", *line, env=variables, cwd=home))

        start("scheduler", "scheduler", "--port", port)
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", "."]
        workers = [start(name, "worker", address, *options) for name in ("one", "two")]
        wait_for(lambda: (tmp_path / "scheduler/log").read_text().count("Register worker") == 2)
        project.workspace = url
        run = project.start(project.recipe(**recipe), "--cluster", address)
        wait_for(lambda: run.poll() is not None or Bucket(url).list("cache/measure"))
        workers[0].kill()
        project.finish(run)
    assert data_files(project.out) == data_files(tmp_path / "local")
    assert files_under(tmp_path / "two" / "buckets")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_large_file_is_cut_without_fetching_it_whole(direct, url, new_machine, monkeypatch, pack):
    monkeypatch.setattr("tokenkiln.records.cutting.SHARDS_IN_A_SECTION", 2)
    source = write_jsonl(direct.folder / "a.jsonl", documents(300))
    source.write_bytes(pack(source.read_bytes()))
    new_machine()
    workspace, reading = workspace_at(url), Reading(format="jsonl", shard_bytes=2000)
    local = InputFile(hash_file(source), "a.jsonl", stamp(source))
    stored = workspace.build(upload({"0": local.content})).file("0")
    os.unlink(str(stored.path))
    here, there = (
        load([file], [reading], [JsonLines()], 1) for file in (local, InputFile(stored, "a", ""))
    )
    assert workspace.build(there).facts == workspace_at(direct.workspace).build(here).facts
    assert os.path.exists(str(stored.path)) == (pack is gzip.compress)


def test_a_bucket_can_be_asked_and_forgets_a_deleted_row(direct, url, tiny_tokenizer, new_machine):
    direct.workspace = f"{url}/workspace"
    new_machine()
    for marked in (True, False):
        recipe, _ = two_recipes(direct.folder, tiny_tokenizer, marked)
        summary = direct.call(**recipe | {"output": f"{url}/out", "shard_bytes": 2**20})
    workspace = workspace_at(direct.workspace)
    assert BucketSweeper(workspace).sweep_superseded(False).entries
    stored = workspace.bucket.list("")
    assert [name for name in stored if MARK.encode() in workspace.bucket.read(name)] == []
    assert holding(home(), MARK) == []
    new_machine()
    dataset = tokenkiln.open(f"{url}/out")
    assert dataset.query("select line from kept where text = 'Clay and glaze'")[0].to_pylist() == [
        2
    ]
    dropped = dataset.query("select text from dropped", workspace=direct.workspace)
    assert len(dropped["text"].drop_null()) == sum(summary.records.dropped.values())
    assert not built(direct.call(**recipe | {"output": f"{url}/out", "shard_bytes": 2**20}))
