"""A refresh frees what it supersedes, and a large run that is unchanged looks no job up."""

import gzip

import pyarrow.parquet as pq
import pytest

import tokenkiln
from tests.support import data_files, documents, write_jsonl
from tokenkiln.ask.tables import Tables
from tokenkiln.ask.why import why
from tokenkiln.store.files import remove
from tokenkiln.store.locks import locked
from tokenkiln.store.workspace import Workspace
from tokenkiln.tasks.publish import unchanged

TEXTS = documents(120, words=60)


def built(summary):
    return {name for name, counts in summary.stages.items() if counts.built} - {"find tokenizer"}


def entries(direct):
    return {stage.name: len(list(stage.iterdir())) for stage in direct.workspace.glob("cache/*")}


@pytest.fixture
def recipe(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", TEXTS)
    steps = ["normalize", {"measure": "characters"}, {"keep": {"characters": {"min": 9}}}, "dedup"]
    return {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "steps": steps} | {
        "shard_bytes": 20_000
    }


def refresh(direct, recipe, night):
    write_jsonl(direct.folder / "a.jsonl", [*TEXTS, f"The news of night {night}."])
    return direct.call(**recipe)


def test_refreshes_add_nothing_and_undoing_one_tokenises_nothing(direct, recipe):
    direct.call(**recipe)
    refresh(direct, recipe, 0)
    first = entries(direct)
    assert first["shuffle"] == 1
    for night in (1, 2):
        assert refresh(direct, recipe, night).stages["tokenize"].built == 1
    assert entries(direct) == first and len(list(direct.workspace.glob("trails/*"))) == 2
    assert not built(direct.call(**recipe))
    assert not built(refresh(direct, recipe, 1)) & {"load", "normalize", "tokenize"}


def test_a_kept_version_keeps_its_layers(direct, recipe):
    for night in range(4):
        refresh(direct, recipe | {"keep_versions": 2}, night)
    assert (entries(direct)["load"], entries(direct)["shuffle"]) == (3, 1)


def test_a_refresh_spares_what_another_output_uses(direct, recipe):
    direct.call(**recipe)
    direct.call(**recipe, output="other")
    for night in (1, 2):
        refresh(direct, recipe, night)
    write_jsonl(direct.folder / "a.jsonl", TEXTS)
    assert not built(direct.call(**recipe, output="other"))


def fates_in_versions(direct):
    for version in direct.out.glob("versions/*"):
        with Tables(tokenkiln.open(version), str(direct.workspace)) as tables:
            yield why(tables, "a.jsonl.gz", 2).reason


def packed_refresh(direct, night, **values):
    """Compressed, so that the workspace has the only copy of each night's rows."""
    rows = write_jsonl(direct.folder / "a.jsonl", [f"The news of night {night}."] * 2)
    (direct.folder / "a.jsonl.gz").write_bytes(gzip.compress(rows.read_bytes(), mtime=0))
    direct.call(flow="curate", sources=["a.jsonl.gz"], steps=["dedup"], **values)


def test_a_refresh_spares_what_another_outputs_earlier_version_uses(direct):
    for night in range(3):
        packed_refresh(direct, night, keep_versions=2)
        packed_refresh(direct, night, output="other")
    assert list(fates_in_versions(direct)) == ["duplicate"] * 3


def test_going_back_to_an_earlier_input_costs_no_kept_version_its_layers(direct):
    for night in (0, 1, 2, 1):
        packed_refresh(direct, night, keep_versions=2)
    assert list(fates_in_versions(direct)) == ["duplicate"] * 3
    packed_refresh(direct, 3, keep_versions=2)
    assert entries(direct)["load"] == len(list(direct.workspace.glob("trails/*"))) == 3


def test_what_a_live_run_may_need_goes_with_a_later_refresh(direct, recipe):
    with locked(direct.workspace / "runs" / ("0" * 32)):
        direct.call(**recipe)
        refresh(direct, recipe, 1)
    assert entries(direct)["shuffle"] == 2
    refresh(direct, recipe, 2)
    assert entries(direct)["shuffle"] == 1


def test_an_edit_of_the_recipe_frees_nothing(direct, recipe):
    direct.call(**recipe)
    direct.call(**recipe, seed=7)
    assert built(direct.call(**recipe)) == {"publish"}


@pytest.fixture
def looked_up(monkeypatch):
    names, lookup = [], Workspace.lookup
    monkeypatch.setattr(unchanged, "MANY_SHARDS", 1)
    monkeypatch.setattr(
        Workspace, "lookup", lambda w, job: names.append(job.name) or lookup(w, job)
    )
    return names


@pytest.mark.parametrize("flow", ["pretrain", "curate"])
def test_an_unchanged_run_looks_up_only_its_inputs(direct, recipe, looked_up, monkeypatch, flow):
    recipe |= {"flow": flow, "dropped_output": "dropped"}
    if flow == "curate":
        del recipe["tokenizer"]
    direct.call(**recipe)
    looked_up.clear()
    quick = direct.call(**recipe)
    assert set(looked_up) <= {"tokenizer", "load"}
    monkeypatch.setattr(unchanged, "MANY_SHARDS", 1000)
    assert quick == direct.call(**recipe)


def damage(path):
    path.write_bytes(path.read_bytes()[::-1])


CHANGES = {
    "tokenize": lambda direct: damage(direct.entries("tokenize")[0] / "tokens.bin"),
    "measure": lambda direct: remove(direct.entries("measure")[0]),
    "publish": lambda direct: damage(direct.out / "train" / "tokens-00000.npy"),
    "load": lambda direct: write_jsonl(direct.folder / "a.jsonl", TEXTS[::-1]),
}


@pytest.mark.parametrize("stage", CHANGES)
def test_a_change_to_an_entry_the_output_or_a_source_is_found(direct, recipe, looked_up, stage):
    direct.call(**recipe)
    before = data_files(direct.out)
    CHANGES[stage](direct)
    assert stage in built(direct.call(**recipe))
    assert stage == "load" or data_files(direct.out) == before


def test_a_file_that_a_step_reads_is_never_taken_as_unchanged(direct, looked_up):
    (direct.folder / "mine.py").write_text(
        "from pathlib import Path\nfrom tokenkiln.steps import annotate\n"
        "@annotate\ndef tag(row):\n"
        "    return {'tag': Path(__file__).with_name('tag.txt').read_text()}\n"
    )
    for tag in ("one", "two"):
        (direct.folder / "tag.txt").write_text(tag)
        assert direct.curate(["A kiln."], {"use": "mine.py:tag"})[0]["tag"] == tag
    for held_out, kept in ((TEXTS[0], TEXTS[1]), (TEXTS[1], TEXTS[0])):
        write_jsonl(direct.folder / "test.jsonl", [held_out])
        rows = direct.curate(TEXTS[:2], {"decontaminate": ["test.jsonl"]})
        assert [row["text"] for row in rows] == [kept]


ODD_LINES = [
    b"",
    b"  \r",
    b"not JSON",
    b'{"text": "two", "n": 1, "x": 0.5, "ok": true}' * 2,
    b'{"text": "\\ud800", "n": 1, "x": 0.5, "ok": true}',
    b'{"text": "\xff", "n": 1, "x": 0.5, "ok": true}',
    b'{"text": "a", "text": "b", "n": 1, "x": 0.5, "ok": true}',
    b'\xef\xbb\xbf{"text": "marked", "n": 1, "x": 0.5, "ok": true}',
    b'{"text": "\\u0000\\ud83d\\ude00\\/", "n": -9007199254740992, "x": 4.9e-324, "ok": false}',
    b'{"text": "2024-01-01", "n": 0, "x": Infinity, "ok": false}\r',
]


def test_parquet_from_arrows_parser_holds_the_values_of_pythons(direct):
    good = b'{"text": "kiln %d", "n": %d, "x": 0.1%d, "ok": true}'
    for at, line in enumerate(ODD_LINES):  # a shard each
        lines = [good % (at, 1, at), line, good % (at, 2, 7 * 10**17), b""]
        (direct.folder / f"{at}.jsonl").write_bytes(b"\n".join(lines))
    rows = direct.curate("*.jsonl", formats=["jsonl", "parquet"], max_bad_fraction=0.5)
    written = pq.read_table(direct.out / "train" / "data-00000.parquet").to_pylist()
    assert len(rows) == 24 and written[-2].pop("x") == float("inf")
    del rows[-2]["x"]  # JSON has no infinity
    assert written == rows
