"""The bytes of every flow, step, reader and format, pinned by their versions.

After a change that is meant, raise the version of what changed, run this with TOKENKILN_PIN=1, and
say why in the changelog. Without a new version the pin won't move: caches would serve old bytes.
"""

import dataclasses
import json
import os
import random
import shutil

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel

from tests import toy_translators as toys
from tests import web_pages, wiki_dumps
from tests.chat_support import TOOL_CHAT, chat, turns
from tests.llm_servers import KEY, MODEL, StandIn
from tests.support import FIXTURES, ROOT, documents, read_jsonl, write_jsonl
from tokenkiln.formats.export import FORMATS
from tokenkiln.recipes.catalog import FLOWS
from tokenkiln.sources.reader import READERS
from tokenkiln.steps.step import STEPS
from tokenkiln.store.files import digest_json, files_under, hash_file
from tokenkiln.store.keys import Versioned
from tokenkiln.store.workspace import RECORD, Workspace

PINS = FIXTURES / "pins"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOKENIZER = "data/tiny-tokenizer.json"
CHAT = {"tokenizer": TOKENIZER, "chat_template": "chatml", "test_fraction": 0.2}
CLEANING = {"replace": {"kiln": "oven", "clay": " "}, "strip": True, "max_bad_fraction": 0.1}
CURATION = {
    "dedup": "near",
    "decontaminate": ["evaluation.jsonl"],
    "filters": {
        "min_words": 8,
        "max_characters": 420,
        "max_symbol_fraction": 0.1,
        "max_repeated_fraction": 0.3,
    },
}
CHAT_FORMATS = {"formats": ["npy", "jsonl", "parquet", "trl", "cortex"]}
RECIPES = {
    "pretrain": {
        "sources": ["a.jsonl", {"path": "b.csv", "repeat": 3}],
        "tokenizer": TOKENIZER,
        "formats": ["npy", "jsonl", "hf", "parquet", "megatron", "nanotron", "llmc", "cortex"],
        "test_fraction": 0.2,
        "block_tokens": 32,
    }
    | CLEANING,
    "pretrain-phases": {
        "sources": ["pages.jsonl", {"path": "c.jsonl", "test_fraction": 0.3}],
        "tokenizer": TOKENIZER,
        "validation_fraction": 0.1,
        "mix": {"by": "stars", "exponent": 0.5},
        "phases": [{"name": "main", "total_tokens": 4000}, {"name": "last", "total_tokens": 900}],
        "max_bad_fraction": 0.1,
    },
    "curate-splits": {"flow": "curate", "sources": ["a.jsonl"], "max_bad_fraction": 0.1}
    | {"validation_fraction": 0.2, "test_fraction": 0.2},
    "pretrain-curated": {
        "sources": [{"path": "a.jsonl", "weight": 1}, {"path": "c.jsonl", "weight": 3}],
        "tokenizer": TOKENIZER,
        "formats": ["npy", "jsonl"],
        "total_tokens": 6000,
        "test_fraction": 0.1,
    }
    | CLEANING
    | CURATION,
    "pretrain-judged": {
        "sources": ["a.jsonl", "data/kiln-notes.jsonl"],
        "tokenizer": TOKENIZER,
        "formats": ["npy", "jsonl"],
        "max_bad_fraction": 0.1,
        "dedup": "exact",
        "filters": {
            "languages": ["en"],
            "quality": {"good": ["data/kiln-notes.jsonl"], "bad": ["c.jsonl"], "threshold": 0.2},
        },
    },
    "sft": {"flow": "sft", "sources": ["chats.jsonl", "data/chats.jsonl"], "packing": True}
    | {"max_tokens": 300, "system": "Be brief."}
    | CHAT
    | CHAT_FORMATS
    | CLEANING,
    "sft-curated": {"flow": "sft", "sources": ["chats.jsonl"], "formats": ["npy", "jsonl"]}
    | {"max_tokens": 300}
    | CHAT
    | CLEANING
    | CURATION,
    "sft-top": {"flow": "sft", "sources": ["chats.jsonl"], "formats": ["npy"], "max_tokens": 300}
    | {"steps": [{"measure": ["tokens", "answer_tokens"]}, {"top": {"rows": 9, "of": "tokens"}}]}
    | {"max_bad_fraction": 0.1}
    | CHAT,
    "preference": {"flow": "preference", "sources": ["pairs.jsonl", "data/pairs.jsonl"]}
    | {"dedup": "exact", "filters": {"min_words": 20}}
    | CHAT
    | CHAT_FORMATS
    | CLEANING,
    "prompts": {"flow": "prompts", "sources": ["chats.jsonl", "data/problems.jsonl"]}
    | CHAT
    | CHAT_FORMATS
    | CLEANING,
    "curriculum": {
        "flow": "curriculum",
        "sources": ["a.jsonl"],
        "conversations": [
            {"path": "chats.jsonl", "sft_fraction": 0.5},
            {"path": "data/identity.jsonl", "identity": {"name": "Kiln", "author": "us"}},
        ],
        "prompts": ["data/problems.jsonl"],
        "pretrain_max_characters": 150,
        "formats": ["npy", "jsonl", "cortex"],
        "dedup": "exact",
        "filters": {"min_words": 4},
    }
    | CHAT
    | CLEANING,
    "train-tokenizer": {
        "flow": "train-tokenizer",
        "sources": ["a.jsonl"],
        "vocab_size": 320,
        "replace": {"kiln": "oven"},
        "max_bad_fraction": 0.1,
    },
    "translate": {
        "flow": "translate",
        "sources": ["english.jsonl"],
        "target_language": "sk",
        "devices": ["cpu"],
        "formats": ["hf", "jsonl", "parquet"],
        "replace": {"bird": "cat"},
        "chunk_bytes": 1024,
    },
    "unpaired": {"flow": "unpaired", "sources": ["pairs.jsonl"], "max_bad_fraction": 0.1}
    | {"formats": ["npy", "jsonl", "parquet", "trl"]}
    | CHAT,
    "curate": {"flow": "curate", "sources": ["a.jsonl", "b.csv"], "max_bad_fraction": 0.1}
    | {"formats": ["parquet", "jsonl", "hf"]},
    "curate-chat": {"flow": "curate", "sources": ["chats.jsonl"], "max_bad_fraction": 0.1}
    | {"steps": ["normalize", "redact", "dedup", "template"], "formats": ["jsonl", "parquet"]},
    "pipeline": {
        "flow": "pipeline",
        "recipes": [
            {"flow": "curate", "sources": ["c.jsonl"], "steps": ["dedup"], "output": "clean"},
            {"flow": "pretrain", "sources": ["clean"], "tokenizer": TOKENIZER, "output": "out"},
        ],
    },
}
STEP_CASES = {
    "c4": "c4",
    "chunk": {"chunk": {"max_characters": 120, "overlap": 20}},
    "decontaminate": {"decontaminate": ["evaluation.jsonl"]},
    "dedup": "dedup",
    "dedup-near": {"dedup": "near"},
    "dedup-lines": {"dedup": "lines"},
    "dedup-prefer": {"dedup": {"method": "near", "prefer": "stars"}},
    "dedup-substrings": {"dedup": {"method": "substrings", "min_words": 20}},
    "dedup-semantic": {"dedup": {"method": "semantic", "embeddings": "vector"}},
    "embed": {"embed": MINILM},
    "extract": {"extract": {"of": "text", "extractor": "whole"}},
    "fineweb": "fineweb",
    "generate": {"generate": {"model": MODEL, "prompt": "{{ text }}", "samples": 2}},
    "gopher": "gopher",
    "keep": {"keep": {"stars": {"min": 2}, "url": {"matches": "[0-4]$"}}},
    "language": "language",
    "lines": {"lines": {"min_words": 9, "unique": True}},
    "measure": "measure",
    "measure-tokens": {"measure": {"columns": ["tokens", "turns"], "tokenizer": TOKENIZER}},
    "normalize": {"normalize": {"unicode": "NFKC", "whitespace": True, "quotes": True}},
    "quality": {"quality": {"good": ["data/kiln-notes.jsonl"], "bad": ["c.jsonl"]}},
    "redact": "redact",
    "regex": {"regex": {"pattern": "k(i)ln", "replacement": r"\1"}},
    "replace": {"replace": {"kiln": "oven", "kiln fires": "it"}},
    "sample": {"sample": 0.5},
    "sample-rows": {"sample": 20},
    "sample-per": {"sample": {"rows": 2, "per": "stars"}},
    "score": {"score": SST2},
    "template": {"template": "{{ stars }}: {{ text }}"},
    "top": {"top": {"fraction": 0.3, "of": "stars"}},
    "translate": {"translate": {"target_language": "sk", "devices": ["cpu"]}},
    "url_filter": {"url_filter": {"domains": ["b.example"], "words": ["7"]}},
    "use": {"use": "own.py:halves"},
}
READER_CASES = {
    "arrow": "t.arrow",
    "code": "t.py",
    "csv": "b.csv",
    "docx": "t.docx",
    "epub": "t.epub",
    "excel": "t.xlsx",
    "fasta": "t.fasta",
    "html": "data/pages",
    "json": "t.json",
    "jsonl": "c.jsonl",
    "markdown": "t.md",
    "mediawiki": "fiwiki.xml",
    "parquet": "t.parquet",
    "pdf": "t.pdf",
    "text": "t.txt",
    "tsv": "t.tsv",
    "warc": "t.warc.gz",
}
ROWS = {"flow": "curate", "formats": ["jsonl"]}
RECIPES |= {f"reader-{name}": ROWS | {"sources": [own]} for name, own in READER_CASES.items()}
RECIPES |= {
    f"step-{name}": ROWS | {"sources": ["pages.jsonl"], "steps": [step]}
    for name, step in STEP_CASES.items()
}
ROUNDED = ("step-embed", "step-score", "step-quality", "step-language")
"""Their last digits depend on the processor, so only the first are pinned."""
UNPINNED = {
    "pretrain-judged": ("quality", "train_classifier", "language"),
    "translate": ("convert",),  # the toy model's weights are trained on this processor
    "step-translate": ("convert",),
}
"""Stages that store floats, in recipes whose outputs don't."""
INDEXED = ("pretrain", "sft", "curate", "pipeline")
"""The recipes whose index is pinned. In the others it would only repeat what the steps did."""
INDEX_STAGES = ("index_types", "origins", "to_index")
OWN_STEP = """from tokenkiln.steps import expand

@expand
def halves(row):
    return [{"text": row["text"][:40]}, {"text": row["text"][40:]}]
"""


def write_sources(folder):
    shutil.copytree(ROOT / "examples" / "data", folder / "data")
    notes = (folder / "data" / "kiln-notes.txt").read_text().split("\n\n")
    write_jsonl(folder / "data" / "kiln-notes.jsonl", notes)
    texts, others = documents(200), documents(120, seed=1)
    edited = [f" {text} again\n" for text in texts[:40]]
    write_jsonl(folder / "a.jsonl", [*texts, *texts[:9], *edited, {"text": 1}, "", "clay"])
    (folder / "b.csv").write_text("id;text\n1;one kiln\n2; two\n")
    write_jsonl(folder / "c.jsonl", others)
    write_jsonl(folder / "evaluation.jsonl", [{"question": text} for text in texts[50:70:3]])
    chats = [chat(*texts[at : at + 2]) for at in range(0, 120, 2)]
    chats += [{"instruction": a, "output": b} for a, b in zip(others, texts[120:150], strict=False)]
    thought = chat("Which kiln?", "<think>the kiln</think> That one. ")
    write_jsonl(folder / "chats.jsonl", [*chats, *chats[:4], thought, TOOL_CHAT, {"id": 1}])
    sides = [
        {"prompt": texts[at], "chosen": others[at], "rejected": others[at + 40]} for at in range(40)
    ]
    whole = {"chosen": turns("A kiln?", texts[0]), "rejected": turns("A kiln?", texts[1])}
    write_jsonl(folder / "pairs.jsonl", [*sides, *sides[:3], whole])
    rng = random.Random(0)
    english = [
        {"id": f"{n:03d}", "prompt": toys.sentence(rng), "response": toys.sentence(rng), "n": n / 2}
        for n in range(300)
    ]
    write_jsonl(folder / "english.jsonl", english)
    write_pages(folder, notes, texts)
    write_each_format(folder, notes)


def write_pages(folder, notes, texts):
    prose = [" ".join(note.split()) for note in notes]
    pages = ["\n".join(prose[at : at + 4]) for at in range(0, 12, 2)]
    pages += [*texts[48:58], texts[48], f"{pages[0]} Again.", "Ｗide  “text”\r\nand\u00ad more "]
    pages += ["Write to ann@example.org, or call +1 212 555 0123, from 93.184.216.34."]
    rows = [
        {"text": text, "stars": n % 5, "url": f"https://{'ab'[n % 3 == 0]}.example/{n}"}
        | {"vector": [float(n % 7 == axis) for axis in range(7)]}
        for n, text in enumerate([*pages, *prose[:6]])
    ]
    write_jsonl(folder / "pages.jsonl", rows)
    (folder / "own.py").write_text(OWN_STEP)


def write_each_format(folder, notes):
    table = pa.table({"id": range(5), "text": notes[:5], "tags": [["a"], [], None, ["b"], ["c"]]})
    pq.write_table(table, folder / "t.parquet")
    with pa.ipc.new_stream(folder / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    book = openpyxl.Workbook()
    for row in (["Kilns"], [], ["id", "text", "hot"], [1, "one kiln", True], [2.5, "two"]):
        book.active.append(row)
    book.save(folder / "t.xlsx")
    files = {
        "t.py": "def fire(kiln):\n    return kiln\n",
        "t.md": "# Kilns\n\nThey *fire* clay.\n",
        "t.txt": "One kiln.\nTwo kilns.\n",
        "t.tsv": "id\ttext\n1\tone kiln\n2\ttwo\n",
        "t.fasta": ">a\nMKV\nLA\n>b\nGG\n",
        "t.json": json.dumps(table.to_pylist(), indent=1),
        "t.docx": web_pages.docx("<w:p><w:r><w:t>The kiln is hot.</w:t></w:r></w:p>"),
        "t.epub": web_pages.epub([web_pages.paragraphs(), "<p>The end.</p>"]),
        "t.pdf": web_pages.pdf(["The kiln is hot,", "and the clay is dry."], ["It cools."]),
        "t.warc.gz": web_pages.members([web_pages.response("https://a.example/")]),
        "fiwiki.xml": wiki_dumps.plain(wiki_dumps.rivers(3)),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def versions_in(value):
    """Of the readers, steps and the like among a job's arguments."""
    found = {f"{type(value).__name__} {value.version}"} if isinstance(value, Versioned) else set()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    return found.union(*map(versions_in, value)) if isinstance(value, list | tuple) else found


def rounded(value):
    if isinstance(value, list):
        return list(map(rounded, value[:4]))
    return round(value, 1) + 0 if isinstance(value, float) else value


def unversioned_change(pinned, found):
    """The first stage whose files differ, if its version doesn't. Later ones only follow it."""
    for name, own in found.items():
        if own != pinned.get(name):
            return name if name in pinned and own["version"] == pinned[name]["version"] else None
    return None


@pytest.fixture
def stages(monkeypatch):
    """The version and the files of each stage that is built, in order."""
    built, build = {}, Workspace.build

    def recording(workspace, job):
        entry = build(workspace, job)
        files = files_under(entry.path).items()
        digests = {name: hash_file(path).digest for name, path in files if name != RECORD}
        if digests:
            own = built.setdefault(job.name, {"version": set(), "files": []})
            own["version"] |= {str(job.stage.version), *versions_in(job.arguments)}
            own["files"].append(digest_json(digests))
        return entry

    monkeypatch.setattr(Workspace, "build", recording)
    return lambda: {
        name: {
            "version": ", ".join(sorted(own["version"])),
            "files": digest_json(sorted(own["files"]))[:12],
        }
        for name, own in built.items()
    }


def run(direct, name, tmp_path_factory):
    recipe = RECIPES[name] | {"shard_bytes": 8192}
    if name == "pipeline":
        return direct.call_pipeline(RECIPES[name]["recipes"])
    if name == "translate":
        recipe["model"] = toys.shared_nllb(tmp_path_factory)
    if name == "step-translate":
        step = STEP_CASES["translate"]["translate"] | {"model": toys.shared_nllb(tmp_path_factory)}
        recipe |= {"sources": ["english.jsonl"], "steps": [{"translate": step}], "limit": 40}
    if name != "step-generate":
        return direct.call(**recipe)
    with StandIn() as server:
        step = STEP_CASES["generate"]["generate"] | {"endpoint": server.endpoint}
        return direct.call(**recipe | {"steps": [{"generate": step}]})


@pytest.mark.parametrize("name", RECIPES)
def test_bytes_change_only_with_a_version(direct, tmp_path_factory, monkeypatch, stages, name):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_sources(direct.folder)
    summary = run(direct, name, tmp_path_factory)
    files = {path: hash_file(file).digest[:12] for path, file in files_under(direct.out).items()}
    described = ("README.md", "report.html", "manifest.json", "rejected.jsonl", "flagged.jsonl")
    found = {
        "records": summary.records.model_dump(include={"read", "kept", "dropped"}),
        "files": {path: own for path, own in files.items() if not path.endswith(described)},
        "stages": stages(),
    }
    if name not in INDEXED:
        found["files"] = {path: own for path, own in found["files"].items() if "index/" not in path}
        found["stages"] = {k: v for k, v in found["stages"].items() if k not in INDEX_STAGES}
    if name in ROUNDED:
        rows = read_jsonl(direct.out / "train" / "data-00000.jsonl")
        digest = digest_json([list(map(rounded, row.values())) for row in rows])[:12]
        found["files"] = {"rounded": digest}
        versions = "; ".join(own["version"] for own in found["stages"].values())
        found["stages"] = {"all": {"version": versions, "files": digest}}
    for stage in UNPINNED.get(name, ()):
        found["stages"].pop(stage, None)
    pin = PINS / f"{name}.json"
    pinned = json.loads(pin.read_text()) if pin.exists() else {}
    stage = unversioned_change(pinned.get("stages", {}), found["stages"])
    assert not stage, f"The bytes of `{stage}` have changed. Raise its version."
    if os.environ.get("TOKENKILN_PIN"):
        pin.write_text(json.dumps(pinned := found, indent=1) + "\n")
    assert found == pinned


def test_everything_that_is_registered_has_a_pin():
    assert {name.partition("-")[0] for name in STEP_CASES} == set(STEPS.names())
    assert set(READER_CASES) == set(READERS.names())
    assert {own.get("flow", "pretrain") for own in RECIPES.values()} == set(FLOWS)
    written = {name for own in RECIPES.values() for name in own.get("formats", ())}
    assert written == set(FORMATS.names())


def test_a_pin_moves_only_with_the_version_of_the_first_stage_that_changed():
    pinned = {"load": {"version": "1", "files": "a"}, "keep": {"version": "1", "files": "b"}}
    later = {"keep": {"version": "1", "files": "c"}}
    assert unversioned_change(pinned, pinned | later) == "keep"
    assert not unversioned_change(pinned, {"load": {"version": "2", "files": "d"}} | later)
