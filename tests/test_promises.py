"""Small inputs on which a promise once failed: nothing leaks, goes stale, is lost or is refused."""

import errno
import gzip
import json
import os
import signal
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import web_pages
from tests.chat_support import chat
from tests.service_kit import is_gone
from tests.support import ROOT, documents, read_jsonl, wait_for, write_jsonl
from tokenkiln import DataError, RecipeError
from tokenkiln.base.errors import TokenkilnError
from tokenkiln.output import atomic_swap as swapping
from tokenkiln.store.files import files_under
from tokenkiln.tasks.engine.work import Follow
from tokenkiln.translation.number_check import changed_figure

TOKENIZER = ROOT / "examples/data/tiny-tokenizer.json"
CHAT = {"flow": "sft", "tokenizer": TOKENIZER, "chat_template": "chatml"}


def published(project):
    return b"".join(path.read_bytes() for path in files_under(project.out).values()).decode(
        errors="replace"
    )


def own_step(project, kind, body, head=""):
    source = f"import os, pathlib, re\nfrom tokenkiln.steps import {kind}\n{head}\n"
    (project.folder / "own.py").write_text(f"{source}@{kind}\ndef step(row):\n    {body}\n")
    return {"use": "own.py:step"}


# Leaked


def test_the_published_report_has_nothing_of_a_dropped_row(direct):
    rows = [{"text": "a", "salary": 5, "language": "en"}, {"text": "b", "salary": 987654}]
    rows += [{"text": "c", "salary": 7, "language": "Klingon"}]
    direct.curate(rows, {"keep": {"salary": {"max": 100}, "language": "en"}}, keep_columns=["text"])
    assert not any(word in published(direct) for word in ("987", "9.8", "Klingon"))


def test_replace_reaches_keys_file_names_and_the_recipes_own_text(direct):
    write_jsonl(direct.folder / "HERON.jsonl", [chat("a", "b") | {"meta": {"HERON": 2}}, "x"])
    settings = {"replace": {"HERON": "NAME"}, "max_bad_fraction": 0.5}
    assert direct.curate("HERON.jsonl", **settings)[0]["meta"] == {"NAME": 2}
    assert "HERON" not in published(direct)
    settings |= {"template_variables": {"project": "HERON"}, "system": "You are HERON."}
    direct.call(sources=["HERON.jsonl"], formats=["jsonl"], keep_columns="all", **CHAT | settings)
    assert "HERON" not in published(direct)


def test_a_template_doesnt_publish_what_it_removes(direct):
    direct.curate(["a HERON"], {"template": "{{ text | replace('HERON', 'bird') }}"})
    assert "HERON" not in published(direct)


def test_redact_replaces_a_number_that_its_column_names(direct):
    row = {"id": 2125550123, "phone": 2125550123, "who": {"tel": 2125550123.0, "m": "a@b.org"}}
    assert direct.curate([row | {"ssn": 123456789}], "redact") == [
        row | {"phone": "<PHONE>", "who": {"tel": "<PHONE>", "m": "<EMAIL>"}, "ssn": "<SSN>"}
    ]


# Stale or mixed


def test_a_list_that_is_edited_during_a_run_is_refused(direct, monkeypatch):
    (words := direct.folder / "words.txt").write_text("old")
    step = own_step(direct, "annotate", f"return {{'w': open('{words}').read()}}")
    perform = Follow.perform

    def editing(work):
        result = perform(work)
        words.write_text("new!")
        return result

    monkeypatch.setattr(Follow, "perform", editing)
    with pytest.raises(DataError, match=r"words\.txt.*changed during the run"):
        direct.curate(documents(20), step, shard_bytes=512)


@pytest.mark.parametrize(
    "asks",
    [
        "path.exists() and path.stat().st_size",
        "os.path.exists(path) and os.path.getsize(path)",
        "path.exists() and load(path).N",
    ],
)
def test_a_function_reruns_when_a_computed_path_changes(direct, asks):
    head = (
        "import importlib.util as u\ndef load(path):\n"
        "    spec = u.spec_from_file_location('m', path)\n"
        "    spec.loader.exec_module(module := u.module_from_spec(spec))\n    return module\n"
    )
    path = "path = pathlib.Path(__file__).with_name(row['text'] + '.p' + 'y')"
    step = own_step(direct, "annotate", f"{path}; return {{'n': {asks}}}", head)
    assert direct.curate(["x"], step)[0]["n"] is False
    for text in ("N = 5", "N = 6" + " " * ("load" not in asks)):
        (direct.folder / "x.py").write_text(text)
        assert direct.curate(["x"], step)[0]["n"] == int(text[4])


def test_a_function_may_set_variables_and_use_a_subprocess_and_a_set(project):
    head = (
        "import subprocess\nos.environ.setdefault('TOKENIZERS_PARALLELISM_OF_OURS', 'false')\n"
        "os.environ.get('OMP_NUM_THREADS')\n"
        "def by_child(text):\n    path = pathlib.Path(__file__).with_name(f'{os.getpid()}.tmp')\n"
        "    subprocess.run(f'echo {text} > {path}', shell=True)\n"
        "    text = path.read_text()\n    path.unlink()\n    return text.strip()\n"
    )
    body = "return {'child': by_child(row['text']), 'order': ''.join(set('abcdefghijkl'))}"
    step = own_step(project, "annotate", body, head)
    rows = project.curate(["a", "b"], step)
    assert [row["child"] for row in rows] == ["a", "b"]
    project.curate(["a", "b"], step)
    assert project.summary.stages["use"].built == 0
    project.workspace = project.folder / "cold"
    assert project.curate(["a", "b"], step) == rows


def test_keys_have_one_order_whatever_the_shards(direct):
    rows = [{"text": text} | ({"more": 1} if n > 9 else {}) for n, text in enumerate(documents(20))]
    whole, cut = (direct.curate(rows, {"chunk": 50}, shard_bytes=size) for size in (2**20, 256))
    assert list(map(list, whole)) == list(map(list, cut))


def test_a_rows_language_score_doesnt_depend_on_its_neighbours():
    from tokenkiln.models.language_id import identifier

    rng = np.random.default_rng(0)
    letters = [
        chr(n) for start in (97, 0x430, 0x627, 0x915, 0x4E00) for n in range(start, start + 26)
    ]
    texts = ["".join(rng.choice([*letters, *" " * 9], 900)) for _ in range(600)] + documents(40)
    scores = identifier().identify(texts, False)[1]
    assert (identifier().identify(texts[-40:], False)[1] == scores[-40:]).all()


def test_a_full_disk_leaves_the_output_and_the_dropped_rows_as_they_were(direct, monkeypatch):
    steps, copy_file = [{"keep": {"text": {"matches": "a"}}}], swapping.copy_file
    direct.curate(["a", "b"], *steps, dropped_output="gone")

    def filling(file, target):
        if "dropped-" in target.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        copy_file(file, target)

    monkeypatch.setattr(swapping, "copy_file", filling)
    with pytest.raises(OSError, match="No space"):
        direct.curate(["aa", "c"], *steps, dropped_output="gone")
    assert read_jsonl(direct.out / "train/data-00000.jsonl") == [{"text": "a"}]


def test_the_changelog_begins_with_this_version():
    from tokenkiln.base.version import VERSION

    assert (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1].startswith(VERSION)


# Lost or misread


@pytest.mark.parametrize(
    ("files", "key"),
    [
        (
            {
                "a.csv": "Please describe the problem that you had,Channel\n"
                "My order never came,email\nThe app crashes,text\nI was billed twice,phone\n"
            },
            "field",
        ),
        ({"main.py": "import numpy", "README.md": "# A", "words.txt": "numpy"}, "include"),
        ({"a.md": "# A", "index.csv": "file,title\na.md,A"}, "include"),
        ({"a.txt": "It was dark. We left.\n\nThe end came soon.\n"}, "text_unit"),
    ],
)
def test_what_could_be_read_in_two_ways_names_the_key(direct, files, key):
    (direct.folder / "data").mkdir()
    for name, text in files.items():
        (direct.folder / "data" / name).write_text(text)
    with pytest.raises(TokenkilnError, match=f"`{key}`"):
        direct.curate("data")


def test_backticks_are_a_row_unless_they_close_a_fence(direct):
    (direct.folder / "a.csv").write_text("text\none\n```\n")
    assert direct.curate("a.csv") == [{"text": "one"}, {"text": "```"}]
    (direct.folder / "a.csv").write_text("```csv\ntext\none\n```\n")
    assert direct.curate("a.csv") == [{"text": "one"}]


def test_a_missing_value_is_not_the_refused_one(direct):
    write_jsonl(direct.folder / "b.jsonl", ["other"])
    rows = [{"text": "x", "customer": name} for name in ("acme", "bolt", None)]
    found = direct.curate(
        rows, {"keep": {"customer": {"not": "acme"}}}, sources=["a.jsonl", "b.jsonl"]
    )
    assert found == [*rows[1:], {"text": "other"}]


def test_fineweb_judges_a_text_in_its_own_language(direct):
    page = ROOT / "examples/data/pages/poltto.html"
    assert len(direct.curate(str(page), "fineweb")) == 1


@pytest.mark.parametrize("option", [{"extractor": "trafilatura"}, {"delimiter": ";"}])
def test_an_option_that_no_reader_heeds_is_an_error(direct, option):
    write_jsonl(direct.folder / "a.jsonl", ["a"])
    with pytest.raises(RecipeError, match=f"`{next(iter(option))}` does nothing for jsonl"):
        direct.curate({"path": "a.jsonl"} | option)


def test_packing_brings_no_copies_together(direct):
    from tokenkiln.loaders.batch_packing import Packer
    from tokenkiln.loaders.pieces import LENGTH, RECORD, whole

    rng = np.random.default_rng(0)
    lengths = rng.lognormal(6.2, 1, 13000).astype(int).clip(5, 8192)
    records = rng.permutation(np.repeat(np.arange(len(lengths)), 3))[:8192]
    pieces, bounds = Packer("best_fit", 8192).pack(whole(records, records, lengths[records]), 0)
    batches = np.split(pieces[:, RECORD], bounds[1:-1])
    assert np.mean([len(set(own)) < len(own) for own in batches]) < 0.008
    assert pieces[:, LENGTH].sum() / len(batches) / 8192 > 0.995

    write_jsonl(direct.folder / "a.jsonl", [chat(text, "b") for text in documents(60, words=9)])
    source = {"path": "a.jsonl", "repeat": 10}
    direct.call(sources=[source], packing=True, max_tokens=512, formats=["parquet"], **CHAT)
    import pyarrow.parquet as pq

    table = pq.read_table(direct.out / "parquet/train/data-00000.parquet").to_pydict()
    assert len(set(zip(np.cumsum(table["starts_pack"]), table["record"], strict=True))) == 600


def test_a_spelled_number_is_the_same_and_swapped_digits_are_not():
    assert changed_figure("It is 1.5 wide.", "Es ist 5,1 breit.") == "number_changed"
    assert changed_figure("30 students", "dreißig Schüler", "de") is None
    assert changed_figure("30 students", "vierzig Schüler", "de") == "number_changed"


def test_an_element_of_an_array_on_one_line_has_its_number(direct):
    (direct.folder / "a.json").write_text(json.dumps([{"text": text} for text in "abc"]))
    direct.curate("a.json", {"keep": {"text": ["a", "b"]}}, dropped_output="gone")
    assert read_jsonl(direct.folder / "gone/dropped-00000.jsonl")[0]["line"] == 3


# Refused


def test_long_lists_work_in_the_recipe_and_in_files(project):
    ids, rows = (
        [f"customer-{n:07}" for n in range(50_000)],
        [{"text": "customer-0000007"}, {"text": "b"}],
    )
    strings = dict.fromkeys(ids, "X")
    assert project.curate(rows, {"keep": {"text": ids}}, replace=strings) == [{"text": "X"}]
    (project.folder / "ids.txt").write_text("\r\n".join(ids))
    (project.folder / "names.tsv").write_text("b\tB\n\n")
    step = {"keep": {"text": {"not": {"file": "ids.txt"}}}}
    assert project.curate(rows, step, replace="names.tsv") == [{"text": "B"}]


def test_keep_finds_a_column_in_another_letter_case(direct):
    (direct.folder / "a.csv").write_text("TEXT,STARS\na,1\nb,3\n")
    assert direct.curate("a.csv", {"keep": {"stars": {"min": 2}}}) == [{"TEXT": "b", "STARS": "3"}]


def test_a_users_files_stay_in_the_output(direct):
    direct.curate(["a"])
    (direct.out / "LICENSE").write_text("Free.")
    (direct.out / ".git/refs").mkdir(parents=True)
    assert direct.curate(["b"]) == [{"text": "b"}]
    assert (direct.out / "LICENSE").read_text() == "Free." and (direct.out / ".git/refs").is_dir()


def test_resources_and_cut_or_half_decoded_bodies_are_pages(direct):
    body = web_pages.page().encode()
    chunked = "Content-Type: text/html\r\nTransfer-Encoding: chunked"
    records = [
        web_pages.record("resource", "https://a.example/", body, Content_Type="text/html"),
        web_pages.record("resource", "https://a.example/i", b"GIF8", Content_Type="image/gif"),
        web_pages.response("https://b.example/", b"%x\r\n%s" % (len(body), body[:-30]), chunked),
        web_pages.response(
            "https://c.example/", gzip.compress(body), chunked + "\r\nContent-Encoding: gzip"
        ),
    ]
    (direct.folder / "a.warc.gz").write_bytes(web_pages.members(records))
    assert len({row["text"] for row in direct.curate("a.warc.gz")}) == 1
    assert (direct.summary.records.kept, direct.summary.records.dropped) == (3, {"not_html": 1})


# Unbounded


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("expand", "return [{'text': row['text'] * n} for n in range(30)]"),
        ("annotate", "return {'b': row['text'] * 99}"),
    ],
)
def test_a_step_that_makes_much_is_done_in_parts_with_the_same_result(
    direct, monkeypatch, kind, body
):
    steps = [own_step(direct, kind, body), "dedup", {"chunk": 2000}, {"sample": 0.5}]
    rows, settings = [*documents(30), {"text": "x", "n": 1}], {"dropped_output": "gone"}
    whole, counts = direct.curate(rows, *steps, **settings), direct.summary.steps
    monkeypatch.setattr("tokenkiln.steps.batch._LAYER_BYTES", 50_000, raising=False)
    direct.workspace = direct.folder / "another"
    assert direct.curate(rows, *steps, **settings) == whole and direct.summary.steps == counts
    assert direct.summary.stages["use"].built > 5


def test_redacts_work_grows_with_the_columns(direct):
    def copied_cells(width):
        from tokenkiln.steps import text_changes as rewriting

        calls, every_string = [], rewriting._every_string

        def noting(value, *rest):
            calls.append(len(value) if isinstance(value, dict) else 1)
            return every_string(value, *rest)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rewriting, "_every_string", noting)
            direct.curate([{f"c{n}": n for n in range(width)}], "redact")
        return sum(calls)

    assert copied_cells(200) <= 4 * copied_cells(50)


def test_alike_vectors_are_not_all_compared(direct, monkeypatch):
    from tokenkiln.steps.dedup import semantic

    class Counting(np.ndarray):
        def __matmul__(self, other):
            compared.append(len(self) * other.shape[1])
            return np.asarray(self) @ np.asarray(other)

    def counting(*given):
        return read(*given).view(Counting)

    compared, read = [], semantic._read
    monkeypatch.setattr(semantic, "_read", counting)
    rows = [{"text": str(n), "v": [1, n / 1e6]} for n in range(8000)]
    assert len(direct.curate(rows, {"dedup": {"method": "semantic", "embeddings": "v"}})) == 1
    assert sum(compared) < 8000 * 600


def test_a_worker_that_is_stuck_in_c_ends_with_its_run(project):
    body = (
        "open(__file__ + '.pid', 'w').write(str(os.getpid())); re.match('(a+)+$', 'a' * 99 + 'b')"
    )
    write_jsonl(project.folder / "a.jsonl", ["a"])
    steps = [own_step(project, "keep", body)]
    run = project.start(project.recipe(flow="curate", sources=["a.jsonl"], steps=steps))
    marker = project.folder / "own.py.pid"
    worker = psutil.Process(int(wait_for(lambda: marker.exists() and marker.read_text())))
    os.kill(run.pid, signal.SIGKILL)
    try:
        wait_for(lambda: is_gone(worker), seconds=20)
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.kill()
        run.communicate()


def test_a_crash_names_the_step_the_function_and_the_shard(project):
    step = own_step(project, "keep", "ctypes.string_at(0)", "import ctypes")
    with pytest.raises(TokenkilnError, match=r"steps\.1: .*own\.py:step .* a\.jsonl #0.*SIGSEGV"):
        project.curate(["a"], "normalize", step)


def test_unpacking_a_body_stops_at_the_limit(direct):
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join([*(packer.compress(b" " * 2**24) for _ in range(24)), packer.flush()])
    records = [web_pages.response("https://a.example/", bomb, "Content-Encoding: gzip")]
    (direct.folder / "a.warc.gz").write_bytes(
        web_pages.members([*records, web_pages.response("b")])
    )
    tracemalloc.start()
    rows = direct.curate("a.warc.gz", max_bad_fraction=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rows) == 1 and peak < 2**28


@pytest.mark.parametrize(
    ("secret", "step"), [("Heron", {"replace": {"Heron": "X"}}), ("ann@example.org", "redact")]
)
def test_removed_text_is_in_no_columns_name_and_no_binary_value(direct, secret, step):
    table = pa.table({"text": ["A kiln"], f"by {secret}": [2], "raw": [f"to {secret}".encode()]})
    pq.write_table(table, direct.folder / "a.parquet")
    direct.call(flow="curate", sources=["a.parquet"], steps=[step])
    [row] = pq.read_table(direct.out / "train").to_pylist()
    assert secret not in repr(row) and list(row.values())[:2] == ["A kiln", 2]
    assert row["raw"].startswith(b"to ")


def test_replace_reaches_a_number_and_leaves_the_texts_column_its_name(direct):
    rows = [{"text": "a text", "customer": 47110, "meta": {"ids": [47110, 7]}}]
    assert direct.curate(rows, replace={"47110": "ID", "text": "word"}) == [
        {"text": "a word", "customer": "ID", "meta": {"ids": ["ID", 7]}}
    ]


def test_a_label_that_is_null_through_a_file_is_no_verdict_for_training(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", [{"prompt": "A?", "response": "Yes", "label": True}])
    write_jsonl(direct.folder / "b.jsonl", [{"prompt": "B?", "response": "No", "label": None}])
    recipe = {"flow": "sft", "tokenizer": tiny_tokenizer, "chat_template": "chatml"}
    assert direct.call(sources=["*.jsonl"], **recipe).records.dropped == {"unlabelled": 1}


def test_a_projects_list_of_packages_is_no_corpus(direct):
    (folder := direct.folder / "project").mkdir()
    (folder / "README.md").write_text("# Kilns")
    (folder / "requirements.txt").write_text("numpy\ntorch\n")
    with pytest.raises(RecipeError, match="no data file"):
        direct.curate("project")


@pytest.mark.parametrize(
    ("translation", "fault"),
    [("Es hat 5 Grad", "number_changed"), ("Es hat −5 Grad", None), ("Es hat minus 5 Grad", None)],
)
def test_a_translation_keeps_a_numbers_sign(translation, fault):
    assert changed_figure("It is -5 degrees", translation) == fault
