"""Web archives, crawls' lists and folders of documents as sources."""

import gzip
import lzma
import shutil
import zlib
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from threading import Thread

import pytest
import yaml

from tests.support import ROOT, read_jsonl, sample_file
from tests.web_pages import PROSE, docx, epub, members, page, paragraphs, pdf, record, response
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.documents.pdf.reader import pdf_text
from tokenkiln.records.rows import BadRow

TEXT = "\n\n".join(PROSE)


def curate(direct, source, **more):
    summary = direct.call(flow="curate", sources=[source], formats=["jsonl"], **more)
    files = sorted(direct.out.glob("train/*.jsonl"))
    return summary, [row for file in files for row in read_jsonl(file)]


def crawl(count, name="a"):
    records = [record("warcinfo", "", b"software: tests")]
    for n in range(count):
        url = f"http://example.com/{name}/{n}"
        records += [
            record("request", url, b"GET /"),
            response(url, page(paragraphs([*PROSE, f"That was firing {n}."]))),
        ]
    return records


@pytest.mark.parametrize(
    ("name", "read", "url", "words"),
    [
        ("whirlwind.warc.gz", 1, "https://an.wikipedia.org/wiki/Escopete", "Guadalachara"),
        ("whirlwind.warc.wet.gz", 1, "https://an.wikipedia.org/wiki/Escopete", "Menú principal"),
        ("commoncrawl-16.warc.gz", 16, "http://01spb.ru/company/", "пожарной безопасности"),
        ("chunked.warc", 1, "http://www.iana.org/", "DNS Root"),
        ("gzipped-body.warc.gz", 1, "http://example.com/", "illustrative examples"),
    ],
)
def test_real_archives_give_their_pages(direct, name, read, url, words):
    summary, rows = curate(direct, sample_file(f"web/{name}"))
    assert summary.records.read == read
    assert set(summary.records.dropped) <= {"no_main_text"}
    assert words in {row["url"]: row["text"] for row in rows}[url]


def test_every_response_is_a_page_or_has_a_reason(direct):
    html, typed = page().encode(), "Content-Type: text/html"
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(html), html)
    records = [
        response("<http://example.com/wget>"),
        response(
            "http://example.com/gzip", gzip.compress(html), f"{typed}\r\nContent-Encoding: gzip"
        ),
        response("http://example.com/chunks", chunked, f"{typed}\r\nTransfer-Encoding: chunked"),
        response("http://example.com/decoded", html, f"{typed}\r\nContent-Encoding: gzip"),
        response("http://example.com/untyped", html, "Server: x"),
        response("http://example.com/cut", WARC_Truncated="length"),
        response("http://example.com/gone", status="404 Not Found"),
        response("http://example.com/logo", b"\x89PNG", "Content-Type: image/png"),
        response("http://example.com/mislabelled", pdf(["A paper"])),
        record(
            "response", "dns:example.com", b"20250102 example.com. IN A", Content_Type="text/dns"
        ),
        response("http://example.com/app", "<div id=app></div>"),
        response("http://example.com/deep", "<div>" * 600),
        response(
            "http://example.com/bomb",
            gzip.compress(b" " * 2**25),
            f"{typed}\r\nContent-Encoding: gzip",
        ),
        record("revisit", "http://example.com/wget", b""),
    ]
    (direct.folder / "a.warc.gz").write_bytes(members(records))
    summary, rows = curate(direct, "a.warc.gz", max_bad_fraction=0.5, dropped_output="dropped")
    names = ["wget", "gzip", "chunks", "decoded", "untyped", "cut"]
    assert [row["url"] for row in rows] == [f"http://example.com/{name}" for name in names]
    assert {row["text"] for row in rows} == {TEXT}
    assert list(rows[0]) == ["id", "url", "date", "text"]
    assert summary.records.dropped == {
        "http_status": 1,
        "not_html": 3,
        "no_main_text": 1,
        "bad_row": 2,
    }
    assert summary.details["truncated_by_crawler"] == 1
    assert [row["line"] for row in read_jsonl(direct.out / "rejected.jsonl")] == [12, 13]


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.warc.gz", members),
        ("a.warc", b"".join),
        ("a.warc.gz", lambda records: gzip.compress(b"".join(records))),
        ("a.warc.xz", lambda records: lzma.compress(b"".join(records))),
    ],
)
def test_any_packing_is_cut_into_parts_and_fails_when_cut_short(direct, name, pack):
    (direct.folder / name).write_bytes(data := pack(crawl(12)))
    _, rows = curate(direct, name, shard_bytes=4096)
    assert [row["url"] for row in rows] == [f"http://example.com/a/{n}" for n in range(12)]
    assert len(direct.entries("extract")) > 2
    last = len(data) - len(pack(crawl(12)[-1:]))
    for size in (len(data) // 2, last + 20, len(data) - 5):
        (direct.folder / name).write_bytes(data[:size])
        with pytest.raises(DataError, match=rf"{name}: .*truncated"):
            curate(direct, name)


def test_a_limit_extracts_only_its_pages(direct):
    (direct.folder / "a.warc.gz").write_bytes(members(crawl(12)))
    summary, rows = curate(direct, "a.warc.gz", limit=3)
    assert (summary.records.read, len(rows)) == (3, 3)


def test_an_error_page_saved_as_an_archive_is_refused(direct):
    (direct.folder / "a.warc.gz").write_text("<html>Slow down</html>")
    with pytest.raises(DataError, match="not a web archive"):
        curate(direct, "a.warc.gz")


def test_another_extractor_gives_other_text(direct):
    (direct.folder / "a.warc").write_bytes(response("http://example.com/"))
    assert curate(direct, "a.warc")[1][0]["text"] == TEXT
    _, rows = curate(direct, {"path": "a.warc", "extractor": "trafilatura"})
    assert rows[0]["text"] == "\n".join(PROSE)


@pytest.fixture
def mirror(tmp_path):
    root, names = tmp_path / "mirror", [f"crawl-data/C/segments/{n}.warc.gz" for n in range(4)]
    (root / "crawl-data/C/segments").mkdir(parents=True)
    for n, name in enumerate(names):
        (root / name).write_bytes(members(crawl(3, n)))
    (root / "crawl-data/C/warc.paths.gz").write_bytes(gzip.compress("\r\n".join(names).encode()))
    return root


def test_a_crawls_list_fetches_only_the_archives_that_a_limit_needs(direct, mirror):
    asked = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.add(self.path.rpartition("/")[2])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=mirror)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/crawl-data/C/warc.paths.gz"
        try:
            _, rows = curate(direct, url, limit=4)
        finally:
            server.shutdown()
    assert [row["url"][-3:] for row in rows] == ["0/0", "0/1", "0/2", "1/0"]
    assert asked == {"warc.paths.gz", "0.warc.gz", "1.warc.gz"}


def test_a_crawls_list_finds_its_base_or_asks_for_it(direct, mirror):
    listed = mirror / "crawl-data/C/warc.paths.gz"
    assert len(curate(direct, listed)[1]) == 12
    listed.rename(moved := direct.folder / "warc.paths.gz")
    with pytest.raises(RecipeError, match="base_url"):
        curate(direct, moved)
    source = {"path": moved, "base_url": "mirror", "exclude": ["0.warc.gz"]}
    assert len(curate(direct, source)[1]) == 9
    moved.write_text("../other.warc.gz\n")
    with pytest.raises(DataError, match="line 1"):
        curate(direct, source)


def test_a_folder_of_documents_gives_a_record_a_file_with_its_path(direct):
    def run(text):
        return f"<w:r><w:t>{text}</w:t></w:r>"

    cells = "".join(f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in ("Cone", "6"))
    wrapped = ["Firing", "The kiln was lit before dawn, and the potters took", "turns to feed it."]
    files = {
        "a/notes.md": b"\xef\xbb\xbf# Notes\r\n\r\n- one\r\n",
        "a/tool.py": b"def fire():\n    return 1\n",
        "book.epub": epub(["<h1>One</h1><p>Clay.</p>", "<img src='x'/>", "<p>Fire.</p>"]),
        "page.html": page().encode(),
        "paper.pdf": pdf(wrapped, ["The end."]),
        "report.docx": docx(
            f"<w:p>{run('Kept')}<w:ins>{run(' too.')}</w:ins></w:p>"
            f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>"
        ),
        "scan.pdf": pdf(None, None),
        "torn.docx": docx("")[:-30],
        "torn.epub": b"PK",
        "torn.pdf": b"%PDF-1.4 and no more",
        "void.md": b"\n",
    }
    for name, data in files.items():
        (direct.folder / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (direct.folder / "docs" / name).write_bytes(data)
    summary, rows = curate(direct, "docs", max_bad_fraction=0.5)
    assert {row["path"]: row["text"] for row in rows} == {
        "a/notes.md": "# Notes\n\n- one\n",
        "a/tool.py": "def fire():\n    return 1\n",
        "book.epub": "One\n\nClay.\n\nFire.",
        "page.html": TEXT,
        "paper.pdf": f"Firing\n{wrapped[1]} {wrapped[2]}\n\nThe end.",
        "report.docx": "Kept too.\n\nCone | 6",
    }
    assert summary.records.dropped == {"scanned_pdf": 1, "bad_row": 3, "blank": 1}


def test_a_saved_sites_scripts_and_styles_are_read_only_when_asked_for(direct):
    (site := direct.folder / "site" / "a_files").mkdir(parents=True)
    for name in ("../a.html", "saved_resource(1).html", "app.js", "style.css"):
        (site / name).write_text(page())
    assert [row["path"] for row in curate(direct, "site")[1]] == ["a.html"]
    for asked in ({"format": "code"}, {"include": ["*.js", "*.css"]}):
        assert curate(direct, {"path": "site"} | asked)[0].records.read == 2


def test_a_body_is_decoded_whatever_its_headers_say(direct):
    html, typed = page().encode(), "Content-Type: text/html\r\n"
    bodies = {
        "Transfer-Encoding: chunked\r\nContent-Encoding: gzip": gzip.compress(html),
        "Content-Encoding: deflate": zlib.compress(html, wbits=-15),
        "Content-Encoding: gzip": b"\xef\xbb\xbf" + html,
    }
    records = [response("http://example.com/", body, typed + own) for own, body in bodies.items()]
    (direct.folder / "a.warc").write_bytes(b"".join(records))
    assert [row["text"] for row in curate(direct, "a.warc")[1]] == [TEXT] * 3


def test_an_archive_cut_before_a_records_length_fails(direct):
    last = response("http://example.com/").partition(b"Content-Length: ")
    (direct.folder / "a.warc").write_bytes(b"".join([*crawl(2), *last[:2]]))
    with pytest.raises(DataError, match="truncated"):
        curate(direct, "a.warc")


def test_a_pdf_that_would_take_hours_is_a_bad_row(monkeypatch):
    monkeypatch.setattr("tokenkiln.documents.pdf.reader.MAX_PAGE_SECONDS", 0.2)
    draws = "/X Do " * 10
    forms = "".join(
        f"{n} 0 obj << /Subtype /Form /Resources << /XObject << /X {n + 1} 0 R >> >> "
        f"/Length {len(draws)} >> stream\n{draws}\nendstream endobj\n"
        for n in range(4, 16)
    )
    text = (
        "%PDF-1.4\n1 0 obj << /Type /Catalog /Pages 2 0 R >> endobj\n"
        "2 0 obj << /Type /Pages /Kids [3 0 R] /Count 1 >> endobj\n"
        "3 0 obj << /Type /Page /Contents 4 0 R "
        "/Resources << /XObject << /X 5 0 R >> >> >> endobj\n"
        f"{forms}trailer << /Root 1 0 R >>"
    )
    with pytest.raises(BadRow, match="too long"):
        pdf_text(text.encode(), 10**6, Counter())


def test_the_fineweb_example_takes_a_crawl_to_tokens(direct, mirror, tiny_tokenizer):
    recipe = yaml.safe_load((ROOT / "examples" / "fineweb.yaml").read_text())
    recipe["sources"][0]["path"] = mirror / "crawl-data/C/warc.paths.gz"
    summary = direct.call(**recipe | {"tokenizer": tiny_tokenizer, "test_fraction": 0})
    assert (summary.records.read, summary.records.kept) == (12, 1)


def test_the_offline_example_runs(project):
    shutil.copytree(ROOT / "examples" / "data" / "pages", project.folder / "data" / "pages")
    summary = project.run(shutil.copy(ROOT / "examples" / "web.yaml", project.folder))
    assert summary["records"]["kept"] == 2
    assert summary["records"]["dropped"] == {
        "duplicate": 1,
        "gopher_few_words": 1,
        "gopher_top_2_gram": 1,
        "no_main_text": 1,
    }


def test_a_crawls_routine_refusals_are_waited_out(direct, mirror, monkeypatch):
    monkeypatch.setattr("tokenkiln.remote.web.time.sleep", lambda _: None)
    statuses = cycle([503] * 6 + [403, 403, 200])

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return (
                super().send_head()
                if (status := next(statuses)) == 200
                else self.send_error(status)
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=mirror)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/crawl-data/C/warc.paths.gz"
        try:
            assert len(curate(direct, url, limit=4)[1]) == 4
        finally:
            server.shutdown()
