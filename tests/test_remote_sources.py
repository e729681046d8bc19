"""URLs, Hugging Face and ModelScope: the real clients, against servers on loopback."""

import base64
import gzip
import json
import logging
import shutil
import traceback
import zipfile

import pytest

from tests.remote_servers import Files, Hub, ModelScope, serving
from tests.support import read_jsonl
from tokenkiln.base.errors import RecipeError, TokenkilnError, TransientError
from tokenkiln.base.summary import StageCounts
from tokenkiln.remote.filesystems import copy_url, list_url
from tokenkiln.remote.urls import public_url
from tokenkiln.sources.places.path import PathSource
from tokenkiln.store.files import digest_bytes, files_under

CARD = b"""---
configs:
- config_name: swh
  data_files:
  - {split: train, path: data/swh/train/*}
  - {split: test, path: [data/swh/test/*]}
- config_name: fin
  data_dir: data/fin
---
"""


def rows(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


@pytest.fixture
def run(direct, tiny_tokenizer):
    def run(**source):
        """The texts, and how many files were downloaded."""
        summary = direct.call(sources=[source], tokenizer=tiny_tokenizer, formats=["jsonl"])
        run.warnings = summary.warnings
        run.provenance = json.loads((direct.out / "manifest.json").read_text())["sources"][0]
        texts = [row["text"] for path in direct.out.glob("train/data*") for row in read_jsonl(path)]
        return sorted(texts), summary.stages.get("download", StageCounts()).built

    return run


@pytest.fixture
def web():
    with serving(Files()) as site:
        site.files["/d/a.jsonl"] = rows("cat")
        yield site


@pytest.fixture
def hub(monkeypatch):
    with serving(Hub()) as site:
        monkeypatch.setenv("HF_ENDPOINT", site.url)
        monkeypatch.setenv("HF_TOKEN", "hf_nobody")
        yield site


@pytest.fixture
def scope(monkeypatch, tmp_path):
    with serving(ModelScope()) as site:
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", site.url)
        monkeypatch.setenv("MODELSCOPE_HOME", str(tmp_path / "modelscope"))
        yield site


@pytest.fixture
def bucket(monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    yield boto3.resource("s3", endpoint_url=url).create_bucket(Bucket="remote-sources")
    server.stop()


def test_a_url_is_fetched_again_only_when_it_changes(run, web):
    url = f"{web.url}/d/a.jsonl"
    assert [run(path=url), run(path=url)] == [(["cat"], 1), (["cat"], 0)]
    assert len(web.gets("a.jsonl")) == 1
    web.files["/d/a.jsonl"] = rows("dog")
    assert run(path=url) == (["dog"], 1)


def test_a_file_with_no_version_is_never_stale(run, web):
    web.has_etags = False
    run(path=f"{web.url}/d/a.jsonl")
    web.files["/d/a.jsonl"] = rows("dog")
    assert run(path=f"{web.url}/d/a.jsonl") == (["dog"], 1)
    assert "no ETag" in run.warnings[0]


@pytest.mark.parametrize("ending", ["/d/", "/d/*.jsonl*"])
def test_an_index_page_serves_as_a_folder(run, web, ending):
    web.files |= {"/d/b.jsonl.gz": gzip.compress(rows("dog")), "/d/README.md": b"x"}
    web.files["/outside.jsonl"] = rows("no")
    assert run(path=web.url + ending) == (["cat", "dog"], 2)


def test_a_versioned_output_gives_its_current_rows_here_or_at_a_url(run, direct):
    folder = direct.folder / "earlier"
    for version, text in (("a" * 32, "old"), ("b" * 32, "new")):
        (direct.folder / "a.jsonl").write_bytes(rows(text))
        run(path="a.jsonl")
        shutil.copytree(direct.out, folder / "versions" / version)
        (folder / "CURRENT").write_text(version)
    assert run(path=folder)[0] == run(path=f"file://{folder}")[0] == ["new"]


def test_bad_rows_are_named_by_their_url(direct, web, tiny_tokenizer):
    web.files["/d/a.jsonl"] += b"{broken\n"
    url = f"{web.url}/d/a.jsonl"
    direct.call(sources=[url], tokenizer=tiny_tokenizer, max_bad_fraction=1)
    assert [(r["file"], r["line"]) for r in read_jsonl(direct.out / "rejected.jsonl")] == [(url, 2)]


def test_credentials_reach_the_server_and_no_log_or_error(web, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    web.has_head = False
    url = web.url.replace("://", "://ann:hunter2@") + "/d/a.jsonl?X-Amz-Signature=hunter"
    assert copy_url(url, tmp_path).read_bytes() == rows("cat")
    assert base64.b64decode(web.gets("a.jsonl")[0]["Authorization"][6:]) == b"ann:hunter2"
    assert list_url(url)[""].version == list_url(url + "-signed-again")[""].version
    web.faults["a.jsonl"] = [(403, {}), (500, {})]
    for wrong in (url, url, url.replace("a.jsonl", "b.jsonl"), url.replace("http", "nothing")):
        with pytest.raises(TokenkilnError) as caught:
            copy_url(wrong, tmp_path)
        assert "hunter" not in "".join(traceback.format_exception(caught.value))
    assert "hunter" not in caplog.text
    with pytest.raises(RecipeError, match="lost its credentials"):
        copy_url(public_url(url), tmp_path)


def test_a_query_that_may_be_a_secret_is_stored_nowhere(run, web, direct):
    assert run(path=f"{web.url}/d/a.jsonl?k=hunter2") == (["cat"], 1)
    assert not [f for f in files_under(direct.folder).values() if b"hunter" in f.read_bytes()]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr+et@bucket/a", "s3://REDACTED@bucket/a"),
        ("https://a:p@ss@host/a?t=1", "https://REDACTED@host/a?REDACTED"),
        (
            "zip://*.txt::https://a:b@host/a.zip?k",
            "zip://*.txt::https://REDACTED@host/a.zip?REDACTED",
        ),
        ("https://host:8/@ann/a?download=true", None),
        ("s3://bucket/part-?.jsonl", None),
        ("hf://datasets/a/b@main/c", None),
        ("/data/a?b=c", None),
    ],
)
def test_only_secrets_are_hidden(url, shown):
    assert public_url(url) == (shown or url)


def test_s3_files_folders_and_globs(run, bucket, tmp_path):
    for key, body in {"d/a.jsonl": rows("cat"), "d/e/b.jsonl": rows("eel"), "d/_OK": b""}.items():
        bucket.put_object(Key=key, Body=body)
    root = "s3://remote-sources"
    assert run(path=f"{root}/d") == (["cat", "eel"], 2)
    assert run(path=f"{root}/d/*.jsonl") == run(path=f"{root}/d/a.jsonl") == (["cat"], 0)
    bucket.put_object(Key="d/a.jsonl", Body=rows("dog"))
    assert run(path=f"{root}/d/") == (["dog", "eel"], 1)
    assert run.provenance["files"][0]["file"] == f"{root}/d/a.jsonl"
    beside_output = PathSource(path=f"{root}/d").locate(output=f"{root}/d/e")
    assert [file.name for file in beside_output.files] == [f"{root}/d/a.jsonl"]
    copy = copy_url(f"{root}/d", tmp_path / "copy", lambda name: name.startswith("e/"))
    assert list(files_under(copy)) == ["e/b.jsonl"]
    for missing in (f"{root}/d/x.jsonl", f"{root}/x/*", "s3://no-such-bucket/a.jsonl"):
        with pytest.raises(RecipeError, match="Nothing is at"):
            run(path=missing)


def test_other_protocols_go_through_fsspec(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/a.jsonl", rows("cat"))
    assert run(path=f"zip://in/*.jsonl::file://{tmp_path}/a.zip") == (["cat"], 1)
    assert run(path=f"zip://in/a.jsonl::file://{tmp_path}/a.zip") == (["cat"], 0)


@pytest.mark.parametrize(
    ("source", "extra"),
    [
        ({"path": "s3://a/b"}, "s3"),
        ({"path": "gs://a/b"}, "gs"),
        ({"modelscope": "a/b"}, "modelscope"),
    ],
)
def test_a_missing_extra_gives_its_install_command(run, monkeypatch, source, extra):
    def no_client(*arguments, **options):
        pytest.fail("a client was opened")

    monkeypatch.setattr("tokenkiln.base.errors.find_spec", lambda name: None)
    monkeypatch.setattr("fsspec.url_to_fs", no_client)
    monkeypatch.setattr("tokenkiln.remote.model_scope._client", no_client)
    with pytest.raises(RecipeError, match=rf"pip install .*\[{extra}\]"):
        run(**source)


def test_a_hub_source_reads_one_config_and_split(run, hub):
    commit = hub.push(
        {
            "README.md": CARD,
            "data/swh/train/0.jsonl.gz": gzip.compress(rows("paka")),
            "data/swh/test/0.jsonl": rows("mbwa"),
            "data/fin/train.jsonl": rows("kissa"),
            "data/fin/dev.jsonl": rows("koira"),
        }
    )
    assert run(hub="acme/texts", config="swh") == (["paka"], 1)
    assert run.provenance["revision"] == commit
    assert run(hub="acme/texts", config="swh", split="test") == (["mbwa"], 1)
    assert run(hub="acme/texts", config="fin", split="validation") == (["koira"], 1)
    assert run(hub="acme/texts", files="data/fin") == (["kissa", "koira"], 1)
    assert run(hub="acme/texts", files="data/fin", split="train") == (["kissa"], 0)
    for source, message in [
        ({}, "Set the source's `config`. Choose from: fin, swh"),
        ({"config": "swa"}, "no config 'swa'.*swh"),
        ({"config": "swh", "split": "dev"}, "no split 'dev'"),
        ({"files": ["*.csv"]}, "No data file"),
        ({"revision": "v9"}, "not at that `revision`"),
    ]:
        with pytest.raises(RecipeError, match=message):
            run(hub="acme/texts", **source)


def test_a_push_fetches_only_changed_files_and_a_commit_stays_pinned(run, hub):
    files = {"a.jsonl": rows("cat"), "b.jsonl": rows("eel"), "stats.json": b"{}"}
    first = hub.push(files)
    assert run(hub="acme/texts") == (["cat", "eel"], 2)
    hub.push(files | {"a.jsonl": rows("dog")})
    assert run(hub="acme/texts") == (["dog", "eel"], 1)
    assert run(hub="acme/texts", revision=first) == (["cat", "eel"], 0)


def test_a_private_data_set_needs_the_usual_token(run, hub, monkeypatch):
    hub.push({"a.jsonl": rows("cat")})
    hub.token = "hf_testing"
    with pytest.raises(RecipeError, match="HF_TOKEN"):
        run(hub="acme/texts")
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert run(hub="acme/texts") == (["cat"], 1)


def test_modelscope_files_are_chosen_cached_and_resumed(run, scope):
    scope.files = {"pretrain_a.jsonl": rows("猫" * 40_000), "sft.jsonl": rows("no")}
    source = {"modelscope": "acme/texts", "files": ["pretrain_*.jsonl"]}
    scope.faults["/repo"] = ["cut"]
    with pytest.raises(TransientError, match="ModelScope"):
        run(**source)
    assert [run(**source), run(**source)] == [(["猫" * 40_000], 1), (["猫" * 40_000], 0)]
    assert scope.gets("/repo")[-1]["Range"]
    scope.files["pretrain_a.jsonl"] = rows("狗")
    assert run(**source) == (["狗"], 1)
    with pytest.raises(RecipeError, match="MODELSCOPE_API_TOKEN"):
        run(modelscope="acme/other")


@pytest.fixture
def large(monkeypatch):
    """The texts of a file of some forty parts."""
    monkeypatch.setattr("tokenkiln.store.files.PART_BYTES", 2000)
    return sorted(f"Row {number} {'of a large file ' * 11}" for number in range(400))


@pytest.mark.parametrize("trouble", [None, "cut", "no ranges"])
def test_a_large_file_is_fetched_in_parts_or_else_in_one(run, web, large, trouble):
    web.files["/d/a.jsonl"], web.has_ranges = rows(*large), trouble != "no ranges"
    web.faults["a.jsonl"] += [None] * 9 + ["cut"] if trouble == "cut" else []
    assert run(path=f"{web.url}/d/a.jsonl") == (large, 1)
    requests = len(web.gets("a.jsonl"))
    assert requests < 20 if trouble else requests == len(rows(*large)) // 2000 + 1
    assert run.provenance["files"][0]["xxh3_128"] == digest_bytes(rows(*large))


def test_a_large_object_is_fetched_in_parts(run, bucket, large):
    bucket.put_object(Key="large.jsonl", Body=rows(*large))
    assert run(path="s3://remote-sources/large.jsonl") == (large, 1)
