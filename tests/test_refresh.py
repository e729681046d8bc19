"""Refreshing an output: what changed, the shrink guard, versions and buckets."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tokenkiln
from tests.support import command, data_files, documents, write_jsonl
from tokenkiln.base.errors import DataError, RecipeError, TransientError
from tokenkiln.output import atomic_swap as swapping
from tokenkiln.output import buckets, versions
from tokenkiln.output.folders import current_folder
from tokenkiln.output.verify import find_damage
from tokenkiln.store import leases
from tokenkiln.store.files import files_under, stamp


@pytest.fixture
def refresh(direct, tiny_tokenizer):
    """Writes the named files, each with that many records, and runs the recipe."""

    def run(files=None, **settings):
        for name, count in (files or {}).items():
            write_jsonl(direct.folder / "data" / f"{name}.jsonl", documents(count, seed=ord(name)))
        return direct.call(sources=["data"], tokenizer=tiny_tokenizer, **settings)

    return run


def stamps(folder):
    return {name: stamp(path) for name, path in files_under(folder).items()}


def version_names(output):
    return {path.name for path in (output / "versions").iterdir()}


def test_a_refresh_reports_what_changed(direct, refresh):
    assert refresh({"a": 10, "b": 10, "c": 10}).changes is None
    (direct.folder / "data" / "c.jsonl").unlink()
    changes = refresh({"b": 11, "d": 5}, seed=1).changes
    named = [changes.added, changes.changed, changes.removed]
    assert named == [[str(direct.folder / "data" / f"{name}.jsonl")] for name in "dbc"]
    assert changes.settings == {"seed": (42, 1)}
    assert changes.totals["records"] == (30, 26)


@pytest.mark.parametrize("keep", [0, 2])
def test_nothing_new_leaves_the_output_untouched(direct, refresh, keep):
    refresh({"a": 10}, keep_versions=keep)
    before = stamps(direct.out)
    summary = refresh(keep_versions=2 * keep, max_shrink=0.3)
    assert (summary.stages["publish"].cached, summary.changes) == (1, None)
    assert stamps(direct.out) == before


def test_a_refresh_that_shrinks_too_far_stops_and_says_why(direct, refresh):
    refresh({"a": 60, "b": 40})
    before = stamps(direct.out)
    (direct.folder / "data" / "b.jsonl").unlink()
    with pytest.raises(DataError, match=r"(?s)40\.0% of the records.*removed: .*b\.jsonl"):
        refresh(max_shrink=0.2)
    assert stamps(direct.out) == before
    assert refresh(max_shrink=0.6).splits["train"]["records"] == 60


def test_earlier_versions_stay_as_they_were_until_they_are_too_old(direct, refresh):
    first = refresh({"a": 5}, keep_versions=1).version
    opened = tokenkiln.open(direct.out)
    before = stamps(opened.path)
    second = refresh({"a": 6}, keep_versions=1).version
    assert opened.path == direct.out / "versions" / first
    assert stamps(opened.path) == before
    assert len(tokenkiln.open(direct.out)["train"]) == 6
    third = refresh({"a": 7}, keep_versions=1).version
    assert version_names(direct.out) == {second, third}
    assert (direct.out / "CURRENT").read_text() == f"{third}\n"
    assert refresh({"a": 6}, keep_versions=1).version == second
    assert version_names(direct.out) == {second, third}
    assert find_damage(direct.out) == []


def test_a_plain_output_becomes_the_first_version_and_versions_are_never_dropped(direct, refresh):
    refresh({"a": 5})
    plain = data_files(direct.out)
    assert refresh({"a": 6}, keep_versions=1).changes.totals["records"] == (5, 6)
    (earlier,) = version_names(direct.out) - {current_folder(direct.out).name}
    assert data_files(direct.out / "versions" / earlier) == plain
    with pytest.raises(RecipeError, match="holds versions"):
        refresh()


def test_a_version_that_holds_someones_file_is_not_removed(direct, refresh):
    first = refresh({"a": 5}, keep_versions=1).version
    (note := direct.out / "versions" / first / "notes.txt").write_text("mine")
    for count in (6, 7):
        refresh({"a": count}, keep_versions=1)
    assert note.read_text() == "mine"


def test_a_version_that_was_never_made_current_is_cleared_and_displaces_none(
    direct, refresh, monkeypatch
):
    first = refresh({"a": 5}, keep_versions=1).version
    write = versions.FolderShelf.write
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        dying = lambda self, name, data: 1 / 0 if name == "CURRENT" else write(self, name, data)  # noqa: E731
        patch.setattr(versions.FolderShelf, "write", dying)
        refresh({"a": 6}, keep_versions=1)
    assert len(tokenkiln.open(direct.out)["train"]) == 5
    third = refresh({"a": 7}, keep_versions=1).version
    assert version_names(direct.out) == {first, third}


def test_setting_current_back_by_hand_costs_no_later_version(direct, refresh):
    first, second = (refresh({"a": count}, keep_versions=2).version for count in (5, 6))
    (direct.out / "CURRENT").write_text(first)
    third = refresh({"a": 7}, keep_versions=2).version
    assert version_names(direct.out) == {first, second, third}


def test_a_file_saved_in_the_output_while_it_is_copied_is_not_lost(direct, refresh, monkeypatch):
    refresh({"a": 5})
    note, copy = direct.out / "notes.txt", swapping.copy_file
    monkeypatch.setattr(swapping, "copy_file", lambda *args: (note.write_text("mine"), copy(*args)))
    refresh({"a": 6})
    assert (note.read_text(), find_damage(direct.out)) == ("mine", [])


def test_a_damaged_version_is_restored(direct, refresh):
    refresh({"a": 5}, keep_versions=1)
    (current_folder(direct.out) / "train" / "tokens-00000.npy").write_bytes(b"x")
    assert find_damage(direct.out)
    refresh(keep_versions=1)
    assert find_damage(direct.out) == []


@pytest.mark.parametrize("url", ["ftp://host/out", "s3://bucket", "s3://key:secret@bucket/out"])
def test_an_output_url_that_cannot_be_used_is_refused(refresh, url):
    with pytest.raises(RecipeError, match="output: ") as caught:
        refresh({"a": 1}, output=url)
    assert "secret" not in str(caught.value)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    monkeypatch.setenv("TOKENKILN_HOME", str(tmp_path / "home"))
    made = boto3.resource("s3", endpoint_url=url).create_bucket(Bucket="outputs")
    yield made
    made.objects.all().delete()
    server.stop()


def test_a_bucket_gets_versions_that_open_and_verify_read(direct, refresh, bucket):
    url = "s3://outputs/corpus"
    first = refresh({"a": 5}, output=url).version
    refresh()
    assert data_files(tokenkiln.open(url).path) == data_files(direct.out)
    assert refresh(output=url).stages["publish"].cached == 1
    second, third = (refresh({"a": count}, output=url).version for count in (6, 7))
    keys = [each.key.split("/") for each in bucket.objects.all()]
    assert {key[1] for key in keys} == {"CURRENT", "versions.json", "versions"}
    assert {key[2] for key in keys if len(key) > 2} == {second, third} != {first}
    assert len(tokenkiln.open(url)["train"]) == 7
    assert len(tokenkiln.open(f"{url}/versions/{second}")["train"]) == 6
    bucket.Object(f"corpus/versions/{third}/train/tokens-00000.npy").put(Body=b"x")
    verified = command("verify", url)
    assert (verified.returncode, "tokens-00000.npy differs" in verified.stderr) == (1, True)


def test_a_card_that_was_edited_in_a_bucket_stays(refresh, bucket):
    url = "s3://outputs/corpus"
    first = refresh({"a": 5}, output=url).version
    bucket.Object(f"corpus/versions/{first}/README.md").put(Body=b"# Mine")
    last = [refresh({"a": count}, output=url).version for count in (5, 6)][-1]
    assert b"# Mine" in bucket.Object(f"corpus/versions/{last}/README.md").get()["Body"].read()


def test_a_failed_upload_leaves_the_current_version_current(refresh, bucket, monkeypatch):
    url = "s3://outputs/corpus"
    first = refresh({"a": 5}, output=url).version
    with monkeypatch.context() as patch, pytest.raises(TransientError):
        patch.setattr(buckets.bucket_at(url)._client, "put_file", lambda *_: 1 / 0)
        refresh({"a": 6}, output=url)
    assert tokenkiln.open(url).manifest["splits"]["train"]["records"] == 5
    second = refresh(output=url).version
    listed = json.loads(bucket.Object("corpus/versions.json").get()["Body"].read())
    assert listed["versions"] == [first, second]


def test_nothing_of_someone_elses_in_a_bucket_is_overwritten_or_removed(refresh, bucket):
    for name in ("versions.json", "CURRENT", "LOCK"):
        bucket.Object(f"{name}-site/{name}").put(Body=b'["mine"]')
        with pytest.raises(RecipeError, match=f"{name} file that isn't tokenkiln's"):
            refresh({"a": 5}, output=f"s3://outputs/{name}-site")
    first = refresh(output="s3://outputs/corpus").version
    (note := bucket.Object(f"corpus/versions/{first}/notes.txt")).put(Body=b"mine")
    for count in (6, 7):
        refresh({"a": count}, output="s3://outputs/corpus")
    assert note.get()["Body"].read() == b"mine"


def test_a_missing_bucket_is_reported_before_any_work(direct, refresh, bucket):
    with pytest.raises(RecipeError, match="s3://absent/out"):
        refresh({"a": 5}, output="s3://absent/out")
    assert direct.entries("tokenize") == []


def test_writers_of_a_bucket_take_turns_and_a_dead_ones_lock_lapses(bucket, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)
    inside = threading.Lock()

    def write(number):
        shelf = buckets.BucketShelf("s3://outputs/corpus")
        with shelf.sole_writer():
            assert inside.acquire(blocking=False)
            shelf.write("CURRENT", shelf.read("CURRENT") + b"x")
            inside.release()

    with ThreadPoolExecutor(2) as threads:
        with buckets.BucketShelf("s3://outputs/corpus").sole_writer():
            waiting = threads.submit(write, 0)
            with pytest.raises(TimeoutError):
                waiting.result(timeout=1)
        waiting.result()
    bucket.Object("corpus/LOCK").put(Body=b"left by a killed run")
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.3)
    write(1)
    assert bucket.Object("corpus/CURRENT").get()["Body"].read() == b"xx"
