"""Which files a hub's data set stands for, and what the hubs' refusals mean."""

from types import SimpleNamespace

import pytest

from tests.remote_servers import Files, Hub, ModelScope, serving
from tokenkiln.base.errors import RecipeError, TokenkilnError, TransientError
from tokenkiln.remote import hub_answers
from tokenkiln.remote.filesystems import list_url
from tokenkiln.remote.hub_models import fetch_from_hub
from tokenkiln.remote.model_scope import list_modelscope
from tokenkiln.remote.web import WebFile
from tokenkiln.sources.files.repositories import choose_files
from tokenkiln.sources.places.hub import HubSource


def listing(name, files, configs=None, **settings):
    """Of a repository with these names, separated by spaces."""
    listed = {own: WebFile(name=own, url="", size=100) for own in files.split()}
    source = HubSource(hub=name, **settings)
    return choose_files(f"The data set {name}", listed, source, {"configs": configs})


def config(name, **splits):
    return {"config_name": name, "data_files": [{"split": k, "path": v} for k, v in splits.items()]}


OASST = """2023-04-12_oasst_all.messages.jsonl.gz 2023-04-12_oasst_all.trees.jsonl.gz
2023-04-12_oasst_ready.messages.jsonl.gz 2023-04-12_oasst_spam.messages.jsonl.gz LICENSE
data/train-00000-of-00001-b42a.parquet data/validation-00000-of-00001-134b.parquet"""
GSM8K = " ".join(
    f"{own}/{split}-00000-of-00001.parquet"
    for own in ("main", "socratic")
    for split in ("train", "test")
)
# The layouts of public data sets, with fewer files: name, files, card, settings, what is read.
LAYOUTS = [
    ("OpenAssistant/oasst1", OASST, None, {}, "data/train-00000-of-00001-b42a.parquet"),
    (
        "openai/gsm8k",
        GSM8K,
        [config(own, train=f"{own}/train-*", test=f"{own}/test-*") for own in ("main", "socratic")],
        {"config": "main", "split": "held-out"},
        "main/test-00000-of-00001.parquet",
    ),
    (
        "Anthropic/hh-rlhf",
        "harmless-base/train.jsonl.gz harmless-base/test.jsonl.gz helpful-base/train.jsonl.gz "
        "red-team-attempts/red_team_attempts.jsonl.gz",
        None,
        {},
        "harmless-base/train.jsonl.gz helpful-base/train.jsonl.gz",
    ),
    (
        "HuggingFaceH4/ultrachat_200k",
        "data/train_sft-00000-of-00003-a3ec.parquet data/test_sft-00000-of-00001-f7df.parquet",
        None,
        {"split": "train_sft"},
        "data/train_sft-00000-of-00003-a3ec.parquet",
    ),
    ("databricks/databricks-dolly-15k", "databricks-dolly-15k.jsonl", None, {}, None),
    ("yahma/alpaca-cleaned", "alpaca_data_cleaned.json", None, {}, None),
    (
        "timdettmers/openassistant-guanaco",
        "openassistant_best_replies_eval.jsonl openassistant_best_replies_train.jsonl",
        None,
        {},
        "openassistant_best_replies_train.jsonl",
    ),
    (
        "roneneldan/TinyStories",
        "TinyStories-train.txt TinyStories-valid.txt TinyStories_all_data.tar.gz "
        "data/train-00000-of-00004-2d5a.parquet data/train-00001-of-00004-5852.parquet",
        None,
        {},
        "data/train-00000-of-00004-2d5a.parquet data/train-00001-of-00004-5852.parquet",
    ),
    (
        "allenai/c4",
        "en/c4-train.00000-of-01024.json.gz en/c4-validation.00000-of-00008.json.gz "
        "realnewslike/c4-train.00000-of-00512.json.gz",
        [config("en", train="en/c4-train.*.json.gz", validation="en/c4-validation.*.json.gz")],
        {},
        "en/c4-train.00000-of-01024.json.gz",
    ),
    (
        "wikimedia/wikipedia",
        "20231101.fi/train-00000-of-00002.parquet 20231101.fiu-vro/train-00000-of-00001.parquet",
        [config(own, train=f"{own}/train-*") for own in ("20231101.fi", "20231101.fiu-vro")],
        {"config": "20231101.fi"},
        "20231101.fi/train-00000-of-00002.parquet",
    ),
    (
        "cerebras/SlimPajama-627B",
        "train/chunk1/example_train_0.jsonl.zst test/chunk1/example_holdout_0.jsonl.zst",
        None,
        {},
        "train/chunk1/example_train_0.jsonl.zst",
    ),
    (
        "acme/declared",
        "data/a.parquet data/stats.json data/old/b.parquet",
        [config("default", train="data/*")],
        {},
        "data/a.parquet",
    ),
    (
        "acme/converted",
        "en/partial-train/0000.parquet en/test/0000.parquet de/train/0000.parquet",
        None,
        {"revision": "refs/convert/parquet", "config": "en"},
        "en/partial-train/0000.parquet",
    ),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout[0])
def test_a_repositorys_files_are_chosen_as_datasets_chooses_them(layout):
    name, files, configs, settings, read = layout
    chosen = listing(name, files, configs, **settings)
    assert [file.name for file in chosen.files] == (read or files).split()
    assert bool(chosen.warnings) == ("partial" in files)


def test_held_out_files_that_a_repository_counts_as_train_are_named():
    (warning,) = listing("acme/a", "Corpus.jsonl Test.jsonl").warnings
    assert "Test.jsonl" in warning and "Corpus" not in warning


def test_a_test_file_is_never_the_corpus_for_want_of_a_train_split():
    with pytest.raises(RecipeError, match=r"corpus\.jsonl belongs to none"):
        listing("acme/a", "corpus.jsonl test.jsonl")
    assert len(listing("acme/a", "corpus.jsonl test.jsonl", split="held-out").files) == 1
    assert len(listing("acme/a", "test.jsonl").files) == 1


@pytest.mark.parametrize("data_files", [5, [{"split": "train"}]])
def test_a_broken_card_is_told_as_such(data_files):
    with pytest.raises(RecipeError, match="no valid splits"):
        listing("acme/a", "a.jsonl", [{"config_name": "default", "data_files": data_files}])


@pytest.mark.parametrize("files", ["books.py urls.txt", "a.zip b.zip ids.csv", "requirements.txt"])
def test_a_stray_file_is_never_taken_for_the_data(files):
    with pytest.raises(RecipeError, match="no data files that can be read"):
        listing("acme/books", files)


def test_a_cards_parameters_are_followed_or_refused():
    card = config("default", train="*.txt")
    chosen = listing("acme/a", "a.txt", [card | {"sample_by": "document"}])
    assert chosen.settings == {"text_unit": "file"}
    wrapped = listing(
        "acme/a", "a.txt", [card | {"field": "data", "names": ["a", "b"], "header": None}]
    )
    assert wrapped.settings == {"records": "data", "column_names": ["a", "b"]}
    with pytest.raises(RecipeError, match="`skiprows`"):
        listing("acme/a", "a.txt", [card | {"skiprows": 3}])


@pytest.fixture
def hub(monkeypatch):
    with serving(Hub()) as site:
        monkeypatch.setenv("HF_ENDPOINT", site.url)
        monkeypatch.setenv("HF_TOKEN", "hf_nobody")
        site.push({"a.jsonl": b"{}"})
        yield site


def test_a_rate_limit_is_waited_out_as_told(hub, monkeypatch):
    waits = []
    monkeypatch.setattr(hub_answers, "time", SimpleNamespace(sleep=waits.append))
    hub.faults["/acme/texts"] = [(429, {"RateLimit": '"api";r=0;t=200'})]
    assert len(HubSource(hub="acme/texts").locate("").files) == 1
    assert waits == [201]
    hub.faults["/acme/texts"] = [(429, {"Retry-After": "90000"})]
    with pytest.raises(TokenkilnError, match=r"limits the rate.*90,000 s"):
        HubSource(hub="acme/texts").locate("")


@pytest.mark.parametrize(
    ("fault", "message"),
    [((402, {}), "quota"), ((403, {}), "terms"), ((401, {"X-Error-Code": "GatedRepo"}), "terms")],
)
def test_a_quota_and_a_gate_are_told_as_such(hub, monkeypatch, tmp_path, fault, message):
    from huggingface_hub import constants, hf_api

    hub.faults[""] = [fault] * 9
    with pytest.raises(RecipeError, match=message):
        HubSource(hub="acme/texts").locate("")
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
    with pytest.raises(RecipeError, match=message):
        fetch_from_hub("tokenizer", "acme/texts", None, ["*.json"])


def test_modelscope_is_paged_until_the_total_that_it_states(monkeypatch, tmp_path):
    with serving(ModelScope()) as site:
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", site.url)
        monkeypatch.setenv("MODELSCOPE_HOME", str(tmp_path))
        site.files, site.page_files = {f"{n}.jsonl": b"{}" for n in range(450)}, 150
        assert len(list_modelscope("acme/texts", "master")) == 450
        site.listed_files = 200
        with pytest.raises(TransientError, match="200 of the 450"):
            list_modelscope("acme/texts", "master")


@pytest.mark.parametrize("pattern", ["/d/", "/d/**/*.jsonl"])
def test_a_subfolder_whose_page_is_lost_fails_the_listing(pattern):
    with serving(Files()) as site:
        site.files = {"/d/a.jsonl": b"{}", "/d/e/b.jsonl": b"{}"}
        assert len(list_url(site.url + pattern)) == 2
        site.faults["/d/e/"] = ["reset"] * 9
        with pytest.raises(TransientError):
            list_url(site.url + pattern)


def test_a_public_bucket_needs_no_credentials(monkeypatch, tmp_path):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    bucket = boto3.resource("s3").create_bucket(Bucket="open", ACL="public-read")
    bucket.put_object(Key="a.jsonl", Body=b"{}", ACL="public-read")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    list_url("s3://open/a.jsonl")[""].fetch(tmp_path / "copy")
    server.stop()
    assert (tmp_path / "copy").read_bytes() == b"{}"
