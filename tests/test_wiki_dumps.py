"""Dumps on disk, through the pretrain flow."""

import bz2
import gzip
import os
import re
import tracemalloc

import pytest

from tests.support import data_files, read_jsonl, sample_file
from tests.wiki_dumps import FOOTER, header, multistream, page, plain, rivers, template
from tokenkiln.base.errors import DataError
from tokenkiln.records.account import Account
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import Reading
from tokenkiln.sources.reader import SourceFile
from tokenkiln.sources.readers.mediawiki.jobs import load_dumps
from tokenkiln.store.files import InputFile, hash_file, stamp
from tokenkiln.wiki.article_stages import clean

PAGES = [
    *rivers(60),
    page(70, "#OHJAUS [[Joki]]", redirect=True),
    page(71, "Keskustelua.", namespace=1),
    page(72, "{{Tynkä}}"),
    page(73, "Se on {{outo}} kylmää. Vesi on märkää.", title="Vesi & jää?"),
]


@pytest.fixture
def run(direct, tiny_tokenizer):
    def run(data, name="dump.xml", source=None, **values):
        (direct.folder / name).write_bytes(data)
        sources = [{"path": name, **(source or {})}]
        return direct.call(sources=sources, tokenizer=tiny_tokenizer, formats=["jsonl"], **values)

    return run


def articles(output, split="train"):
    return [row for path in sorted(output.glob(f"{split}/data-*")) for row in read_jsonl(path)]


def rows_of(shards):
    return [row for shard in shards for _, row in shard.rows(Ledger())]


def cleaned(workspace, path, shard_bytes=2**23):
    file = InputFile(hash_file(path), str(path), stamp(path))
    reading = Reading("mediawiki", max_record_bytes=2**22, shard_bytes=shard_bytes)
    [loaded] = load_dumps(
        [SourceFile(file, reading, None, 0)],
        lambda jobs: list(map(workspace.build, jobs)),
        Account(["dump"]),
    )
    return loaded.shards


def test_articles_keep_their_id_title_and_url_and_the_rest_is_counted(run, direct):
    summary = run(plain(PAGES))
    dropped = {"blank": 1, "other_namespace": 1, "redirect": 1}
    assert summary.records.model_dump() == {"read": 64, "added": 0, "kept": 61, "dropped": dropped}
    assert summary.details["wiki"] == {
        "sentences": 62,
        "sentences_left_out": 1,
        "share_left_out": 0.016129,
        "brackets_left_out": 0,
        "costliest_templates": {"Outo": 1},
    }
    url = "https://fi.wikipedia.org/wiki/Vesi_%26_j%C3%A4%C3%A4%3F"
    row = {"id": "73", "title": "Vesi & jää?", "url": url, "text": "Vesi on märkää."}
    assert row in articles(direct.out)


def _cut_anywhere(xml):
    return b"".join(bz2.compress(xml[at : at + 700]) for at in range(0, len(xml), 700))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a-multistream1.xml-p1p73.bz2", multistream(PAGES)),
        ("single.xml.bz2", bz2.compress(plain(PAGES))),
        ("pbzip2.xml.bz2", _cut_anywhere(plain(PAGES))),
        ("a.xml.gz", gzip.compress(plain(PAGES))),
        ("utf-16.xml", plain(PAGES).decode().encode("utf-16")),
        ("windows.xml", b"\xef\xbb\xbf" + plain(PAGES).replace(b"\n", b"\r\n")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_packing_is_cleaned_in_parallel_to_the_same_bytes(run, direct, name, data):
    run(plain(PAGES))
    expected = data_files(direct.out)
    clean_stage = run(data, name, shard_bytes=2000).stages["clean"]
    assert data_files(direct.out) == expected
    assert clean_stage.built > 2


def test_a_multistream_dump_is_read_where_it_lies(run, direct):
    run(multistream(PAGES), "a.xml.bz2", shard_bytes=2000)
    assert not list(direct.entries("unpack")[0].glob("pages*"))


def test_a_folder_gives_its_dumps_and_not_their_index_or_other_xml(direct, tiny_tokenizer):
    (folder := direct.folder / "dumps").mkdir()
    (folder / "a-multistream.xml.bz2").write_bytes(multistream(rivers(7)))
    (folder / "a-multistream-index.txt.bz2").write_bytes(bz2.compress(b"600:1:Joki 1\n"))
    (folder / "dumpstatus.json").write_text('{"jobs": {}}')
    (folder / "sitemap.xml").write_text("<urlset/>")
    for source in ("dumps", "dumps/*.bz2"):
        assert direct.call(sources=[source], tokenizer=tiny_tokenizer).records.read == 7


def test_an_edited_article_keeps_its_side_of_the_split(run, direct):
    sides = []
    for pages in (rivers(60), [page(number, f"Uusi {number}.") for number in range(1, 61)]):
        run(plain(pages), test_fraction=0.3)
        sides.append({row["id"] for row in articles(direct.out, "test")})
    assert sides[0] == sides[1] != set()


def test_an_edit_cleans_few_parts_again_and_an_option_unpacks_nothing(run):
    run(plain(rivers(200)), shard_bytes=4000)
    edited = plain([page(999, "Uusi."), *rivers(200)])
    assert run(edited, shard_bytes=4000).stages["clean"].built <= 2
    stages = run(edited, source={"templates": {"convert": "{{{1}}}"}}, shard_bytes=4000).stages
    assert (stages["unpack"].built, stages["clean"].cached) == (0, 0)


TOWNS = [
    page(1, "Kylässä on {{Väki}} asukasta."),
    page(2, "Kylän väri on {{Väri|1}}."),
    *rivers(40, first=3),
]


def definitions(people="12", colour="sininen", unused="x"):
    return [
        template("Muu", unused),
        template("Väki", "{{Luvut}}"),
        template("Luvut", people),
        template("Väri", "{{Väri {{{1}}}}}"),
        template("Väri 1", colour),
    ]


def texts(output):
    return {row["id"]: row["text"] for row in articles(output)}


def test_definitions_may_follow_their_articles_at_any_shard_size_or_limit(run, direct):
    dump = multistream(TOWNS + definitions())
    details = run(dump, "a.xml.bz2").details
    expected = texts(direct.out)
    assert (expected["1"], expected["2"]) == ("Kylässä on 12 asukasta.", "Kylän väri on sininen.")
    assert run(dump, "a.xml.bz2", shard_bytes=1000).details == details
    assert texts(direct.out) == expected
    assert run(dump, "a.xml.bz2", limit=2).records.read == 2
    assert texts(direct.out) == {"1": expected["1"], "2": expected["2"]}


@pytest.mark.parametrize("sources", [["dumps"], ["dumps/a.xml", "dumps/b.xml", "dumps/c.xml"]])
def test_definitions_serve_their_own_wikis_other_files(direct, tiny_tokenizer, sources):
    (folder := direct.folder / "dumps").mkdir()
    (folder / "a.xml").write_bytes(plain(TOWNS))
    (folder / "b.xml").write_bytes(plain(definitions()))
    (folder / "c.xml").write_bytes(b"".join([header("sv"), *definitions(people="99"), FOOTER]))
    direct.call(sources=sources, tokenizer=tiny_tokenizer, formats=["jsonl"])
    assert texts(direct.out)["1"] == "Kylässä on 12 asukasta."


@pytest.mark.parametrize("limit", [1, len(TOWNS) + 1])
def test_definitions_in_a_later_file_serve_under_a_limit(direct, tiny_tokenizer, limit):
    (folder := direct.folder / "dumps").mkdir()
    (folder / "a.xml").write_bytes(plain(TOWNS))
    (folder / "b.xml").write_bytes(plain(definitions()))
    recipe = {"sources": ["dumps"], "tokenizer": tiny_tokenizer, "formats": ["jsonl"]}
    assert direct.call(**recipe, limit=limit).records.read == limit
    assert texts(direct.out)["1"] == "Kylässä on 12 asukasta."


def test_an_edited_template_recleans_only_what_can_depend_on_it(run, direct):
    def edit(**texts):
        return run(plain(TOWNS + definitions(**texts)), shard_bytes=2000).stages

    assert edit()["clean"].built > 3
    stages = edit(unused="y")
    assert (stages["clean"].built, stages["tokenize"].built) == (0, 0)
    assert edit(people="13")["clean"].built == 1
    assert texts(direct.out)["1"] == "Kylässä on 13 asukasta."
    stages = edit(colour="vihreä")  # whose name is computed
    assert (stages["clean"].built, stages["finish"].built) == (0, 1)
    assert texts(direct.out)["2"] == "Kylän väri on vihreä."


def test_the_newest_revision_counts_wherever_it_stands(run, direct):
    revision = (
        "<revision><id>%d</id><timestamp>%d-01-01T00:00:00Z</timestamp><text>%s</text></revision>"
    )
    revisions = [(2, 2020, "Vanha."), (1, 2024, "Uusi."), (3, 2010, "Vanhin.")]
    xml = f"<page><title>A</title><id>1</id>{''.join(revision % each for each in revisions)}</page>"
    run(plain([xml.encode()]))
    assert texts(direct.out) == {"1": "Uusi."}


def test_disambiguation_pages_are_dropped_and_counted(run):
    pages = [
        *(
            page(n, f"Joki voi olla:\n* a\n{mark}")
            for n, mark in enumerate(["{{A}}", "{{B}}", "{{dab}}"])
        ),
        page(9, "Joki{{disambiguation needed}} virtaa."),
        template("A", "{|\n| __DISAMBIG__\n|}"),
        page(7, "* [[Malline:B]]", title="MediaWiki:Disambiguationspage", namespace=8),
    ]
    assert run(plain(pages)).records.dropped == {"disambiguation": 3, "other_namespace": 2}


def test_a_real_wikis_templates_give_their_words(workspace):
    shards = cleaned(workspace, sample_file("wiki/ltgwiki-with-templates.xml.bz2"))
    prose = "\n".join(row["text"] for row in rows_of(shards))
    assert "Zeme (latiņu: Terra) — treša" in prose
    assert not re.findall(r"\{\{|<div|style=|\(\s*\)|\[\[", prose)


def test_a_limit_reads_the_first_pages(run, direct):
    assert run(multistream(PAGES), "a.xml.bz2", limit=7).records.read == 7
    assert {row["id"] for row in articles(direct.out)} == set("1234567")


@pytest.mark.parametrize("pack", [plain, multistream])
def test_bad_pages_are_rejected_with_their_lines_and_entities_never_expand(run, direct, pack):
    entity = page(80, "SECRET").replace(b"SECRET", b"&secret;")
    pages = [
        *rivers(30),
        entity,
        page(81, "x\n" * 1_200_000),
        page(82, "y").replace(b"y<", b"\xff<"),
    ]
    run(pack(pages), max_bad_fraction=1, max_record_bytes=10_000, shard_bytes=2000)
    lines = [n for n, line in enumerate(plain(pages).split(b"\n"), 1) if b"<page>" in line]
    assert [row["line"] for row in read_jsonl(direct.out / "rejected.jsonl")] == lines[-3:]
    doctype = b'<!DOCTYPE mediawiki [<!ENTITY secret "expanded">]>\n'
    assert run(doctype + plain(pages[:31]), max_bad_fraction=1).records.dropped == {"bad_row": 1}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (plain(PAGES)[:-100], "ends in the middle of a page"),
        (multistream(PAGES)[:-150], "truncated|damaged"),
        (multistream(PAGES)[:2000] + b"?" + multistream(PAGES)[2001:], "damaged"),
        (b"<html></html>", "not a MediaWiki dump"),
    ],
    ids=["cut", "cut-bz2", "flipped", "html"],
)
def test_a_damaged_dump_is_an_error_that_names_it(run, data, message):
    with pytest.raises(DataError, match=rf"dump\.xml: .*({message})"):
        run(data)


def test_a_dump_without_its_end_gets_a_warning(run):
    assert "may be cut short" in run(plain(PAGES).removesuffix(FOOTER)).warnings[0]


def test_memory_does_not_grow_with_the_dump(workspace, tmp_path):
    peaks = []
    for count in (100, 400):
        pages = (page(number, f"Sana {number}." * 5000, namespace=1) for number in range(count))
        (tmp_path / "a.xml").write_bytes(b"".join([header(), *pages, FOOTER]))
        tracemalloc.start()
        cleaned(workspace, tmp_path / "a.xml", 2**20)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_file_name_that_is_not_utf8_is_spelled_out(direct, tiny_tokenizer):
    (folder := direct.folder / "old").mkdir()
    files = {b"caf\xe9.jsonl": b'{"text": "a"}\n{', b"wiki\xe9.xml": plain(PAGES), b"\xe9.bin": b""}
    for name, data in files.items():
        (folder / os.fsdecode(name)).write_bytes(data)
    summary = direct.call(sources=["old"], tokenizer=tiny_tokenizer, max_bad_fraction=0.5)
    assert read_jsonl(direct.out / "rejected.jsonl")[0]["file"].endswith(r"caf\xe9.jsonl")
    assert r"wiki\\xe9.xml" in (direct.out / "manifest.json").read_text("utf-8")
    assert r"\xe9.bin" in summary.model_dump_json().replace("\\\\", "\\")


def test_changed_articles_need_a_new_stage_version(workspace, tmp_path):
    wikitext = "'''A''' ({{IPAc-en|a}}; {{circa|9}}) on [[b|c]].<ref>d</ref>\n==Lähteet==\n* e"
    (tmp_path / "a.xml").write_bytes(plain([*PAGES, page(99, wikitext)]))
    [shard] = cleaned(workspace, tmp_path / "a.xml")
    assert (clean.version, shard.digest) == (9, "89d20319846ff4cc6934ba9ae927a40d")


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("enwiki-table-markup.xml.bz2", 5),
        ("bgwiki-shortened.xml.bz2", 1),
        ("zhwiki-one-page.xml", 1),
        ("enwiktionary-20150224-pages-articles-multistream.xml.bz2", 274),
    ],
)
def test_real_dumps_give_all_their_articles(workspace, name, count):
    shards = cleaned(workspace, sample_file(f"wiki/{name}"))
    assert len(rows_of(shards)) == count


def test_real_english_articles_hold_no_markup(workspace):
    shards = cleaned(workspace, sample_file("wiki/enwiki-shortened.xml.bz2"))
    texts = {row["title"]: row["text"] for row in rows_of(shards)}
    assert len(texts) == 98
    assert "At 1300 mi, Alabama has" in texts["Alabama"]
    del texts["ASCII"]  # quotes a keyboard's () as code
    prose = re.sub(r"\$[^$\n]*\\[^$\n]*\$", "x", "\n".join(texts.values()))
    assert not re.findall(r"thumb\||Category:|\{\{|<ref|\(\s*\)|\[\[|&[a-z]+;|'''", prose)
