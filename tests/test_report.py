"""report.html, as a browser shows it."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import sync_playwright

import tokenkiln
from tests import chat_support
from tests.chat_support import assistant, chat, user
from tests.support import documents, write_jsonl
from tokenkiln.ask.text_diff import difference
from tokenkiln.report.page import render_report
from tokenkiln.report.passages import values_in
from tokenkiln.steps.web_rules.step import Gopher

chat_tokenizer = chat_support.chat_tokenizer
SCRIPT = "</div><script>document.title = 'ran'</script><img src=absent.png> &amp;"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def show():
    """Opens a report, and checks that it is one file in which no data became markup."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

        def opened(folder, **options):
            page, requests = browser.new_page(offline=True, **options), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(
                address := (
                    Path(folder) if Path(folder).is_file() else folder / "report.html"
                ).as_uri()
            )
            assert page.title().startswith("tokenkiln report")
            assert page.locator("script, img").count() == 0
            assert requests == [address]
            return page

        yield opened
        browser.close()


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def rows(page, title):
    lines = section(page, title).locator("tr").all_inner_texts()
    return [[cell.strip() for cell in line.split("\t")] for line in lines]


def test_the_report_shows_the_run_and_its_data_stays_text(direct, tiny_tokenizer, show):
    long = " ".join(documents(20))
    name = '"><img src=absent.png>.jsonl'
    write_jsonl(direct.folder / name, [SCRIPT, long, f"{long} more", f"{SCRIPT} {'#' * 99}", " "])
    recipe = {"sources": [{"path": name, "repeat": 2}], "tokenizer": tiny_tokenizer}
    recipe |= {"dedup": "near", "filters": {"max_symbol_fraction": 0.5}}
    summary = direct.call(**recipe)
    tokens, page = summary.splits["train"]["tokens"], show(summary.report)
    funnel = {row[0].split()[0]: row[2:] for row in rows(page, "From read to kept")[1:]}
    assert funnel == {
        "read": ["", "5"],
        "measure": ["1", "4"],
        "dedup": ["1", "3"],
        "flow": ["1", "2"],
        "kept": ["", "2"],
    }
    source = rows(page, "Tokens by source")[1]
    assert source[0].endswith(name)
    assert source[1:5] == ["2", f"{tokens // 2:,}", "2.00", "100.0%"]
    assert f"{SCRIPT}<|endoftext|>" in section(page, "Samples").inner_text()
    shown = section(page, "What was dropped").inner_text()
    assert f"{name}, line 4" in shown and SCRIPT in shown
    assert "symbol_fraction must be at most 0.5" in shown
    assert f"line 3 · resembles {name}, line 2" in shown
    assert "more" in page.locator("ins").inner_text()
    public = section(show(direct.out), "What was dropped")
    assert f"{name}, line 4" in public.inner_text() and public.locator(".passage").count() == 0
    assert direct.call(**recipe).stages["publish"].built == 0


def test_unknown_tokens_and_bytes_per_token_are_measured(direct, show):
    from tokenizers import Tokenizer, models

    tokenizer = Tokenizer(models.BPE({"</s>": 0, "<unk>": 1, "ä": 2}, [], unk_token="<unk>"))
    tokenizer.save(str(direct.folder / "tokenizer.json"))
    write_jsonl(direct.folder / "a.jsonl", ["äxy"])
    direct.call(sources=["a.jsonl"], tokenizer="tokenizer.json")
    figures = show(direct.out).locator("header").inner_text()
    assert "2.00\nbytes per token" in figures
    assert "50.00%\nunknown tokens" in figures


@pytest.mark.parametrize("flow", ["sft", "preference", "prompts"])
def test_conversations_are_curated_and_shown_with_their_masks(direct, chat_tokenizer, show, flow):
    def row(question):
        asked = [{"role": "system", "content": " ".join(documents(9))}, user(question)]
        if flow == "preference":
            return {"prompt": asked, "chosen": [assistant("Yes.")], "rejected": [assistant("No.")]}
        return {"messages": [*asked, assistant("Yes.")]}

    long, leak = " ".join(documents(9, seed=1)), "Is the kiln hot yet?"
    questions = [SCRIPT, "Is it fired?", long, f"{long.upper()} ", leak.upper()]
    write_jsonl(direct.folder / "a.jsonl", map(row, questions))
    write_jsonl(direct.folder / "exam.jsonl", [chat(leak, "No.")])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml"}
    recipe |= {"dedup": "near", "decontaminate": ["exam.jsonl"], "max_tokens": 9999}
    summary = direct.call(flow=flow, sources=["a.jsonl"], formats=["npy", "parquet"], **recipe)
    assert summary.records.dropped == {"contaminated": 1, "near_duplicate": 1}
    page = show(direct.out)
    marked = set(page.locator(".passage mark").all_inner_texts())
    answers = {"sft": ["Yes."], "preference": ["Yes.", "No."], "prompts": []}[flow]
    assert marked == {f"{answer}<|im_end|>" for answer in answers}
    assert rows(page, "Evaluation hits")[1][1] == "1"


def test_a_translation_stands_beside_its_source(tmp_path, show):
    description = {"kind": "translate", "recipe": {"model": SCRIPT}, "details": {SCRIPT: [1, 2]}}
    description |= {"records": {"read": 1, "kept": 1, "dropped": {}}, "splits": {}}
    description["samples"] = [{"source": SCRIPT, "translation": "فرن\x00"}]
    (tmp_path / "report.html").write_text(render_report(description, {}), "utf-8")
    page = show(tmp_path)
    assert rows(page, "Details") == [[SCRIPT, "1, 2"]]
    cells = section(page, "Source and translation").locator("td")
    assert cells.all_inner_texts() == [SCRIPT, "فرن\\x00"]


def test_a_curriculum_links_to_a_report_on_each_curated_part(direct, chat_tokenizer, show):
    write_jsonl(direct.folder / "text.jsonl", [*documents(20), "ok"])
    write_jsonl(direct.folder / "chats.jsonl", [chat(text, "Yes.") for text in documents(20, 1)])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml"}
    recipe |= {"sources": ["text.jsonl"], "filters": {"min_words": 2}, "dedup": "near"}
    summary = direct.call(flow="curriculum", conversations=[{"path": "chats.jsonl"}], **recipe)
    page = show(summary.report)
    assert "text.jsonl, line 21 · words 1\nok" in section(page, "What was dropped").inner_text()
    page.get_by_role("link", name="The report on sft").click()
    assert page.title() == "tokenkiln report: sft"
    page.get_by_role("link", name="The report on the whole").click()
    assert page.title() == "tokenkiln report: curriculum"


def test_a_measure_is_drawn_with_its_cut_and_the_page_fits_a_phone(direct, show):
    texts = [f"{'x' * length}{'y' * 200 * (length > 30)}" for length in range(1, 41)]
    write_jsonl(direct.folder / f"{'long' * 30}.jsonl", texts)
    steps = [{"measure": ["characters"]}, {"keep": {"characters": {"min": 10}}}]
    steps += [{"regex": {"pattern": "y+", "replacement": "z"}}]
    summary = direct.call(flow="curate", sources=["*.jsonl"], steps=steps)
    page = show(summary.report, viewport={"width": 360, "height": 700})
    measures = section(page, "Measures")
    assert measures.locator(".cut.min").count() == 1
    assert measures.locator(".passage").all_inner_texts() == ["x" * n for n in (10, 11, 9, 8)]
    assert "y" * 200 in section(page, "What was changed").locator("del").first.inner_text()
    overflow = (
        "[...document.querySelectorAll('html, section')].map(e => e.scrollWidth - e.clientWidth)"
    )
    assert set(page.evaluate(overflow)) == {0}


def test_every_trained_turn_of_a_long_conversation_is_shown(direct, chat_tokenizer, show):
    turns = [text for n in range(9) for text in (" ".join(documents(5, n)), f"Answer {n}.")]
    write_jsonl(direct.folder / "a.jsonl", [chat(*turns)])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "max_tokens": 9999}
    direct.call(flow="sft", sources=["a.jsonl"], **recipe)
    page, mask = show(direct.out), tokenkiln.open(direct.out)["train"].mask(0)
    marked = page.locator(".passage mark").all_inner_texts()
    assert marked == [f"Answer {n}.<|im_end|>" for n in range(9)]
    assert f"{mask.mean():.1%}\nof tokens trained" in page.locator("header").inner_text()


@pytest.mark.parametrize("values", [[2**70] * 3, [5], [-1e308, 1e308, 0.5], [2**53, 2**53 + 2]])
def test_any_numbers_can_be_drawn(direct, values):
    write_jsonl(direct.folder / "a.jsonl", [{"n": value} for value in values])
    steps = [{"keep": {"n": {"min": str(min(values))}}}]
    summary = direct.call(flow="curate", sources=["a.jsonl"], steps=steps, formats=["jsonl"])
    assert 'aria-label="A histogram of n"' in Path(summary.report).read_text()


def test_the_report_is_of_all_rows_and_all_sources(direct, show):
    write_jsonl(direct.folder / "a.jsonl", [{"text": "first", "stars": n} for n in (1, 2)])
    stars = [{"text": f"Pot {n}", "stars": n % 5 + 1, "url": f"http://{n}.org"} for n in range(300)]
    write_jsonl(direct.folder / "b.jsonl", stars)
    sources = [{"path": name, "steps": [{"measure": ["words"]}]} for name in ("a.jsonl", "b.jsonl")]
    steps = [{"keep": {"stars": {"max": 4}}}, {"url_filter": {"domains": ["7.org"]}}]
    summary = direct.call(flow="curate", sources=sources, steps=steps, shard_bytes=1024)
    page = show(summary.report)
    left = [row[-1] for row in rows(page, "From read to kept")[1:]]
    assert left == ["302", "302", "302", "242", "241", "241"]
    charts = section(page, "Measures").locator("article")
    assert [text.split()[0] for text in charts.locator("h3").all_inner_texts()] == [
        *("stars", "words", "words")
    ]
    assert charts.first.locator(".histogram small").all_inner_texts() == list("12345")
    assert charts.first.locator(".cut.max").get_attribute("style") == "width:20.0%"
    assert "keep: {stars: {max: 4}}: 242 passed, 60 failed" in charts.first.inner_text()
    assert charts.first.locator("figcaption b").all_inner_texts() == ["4", "4", "5", "5"]
    dropped = section(page, "What was dropped")
    assert dropped.locator("summary b").all_inner_texts() == ["stars", "url_domain"]
    assert "url http://7.org" in dropped.inner_text()
    assert "7.org" not in (direct.out / "report.html").read_text()


def test_each_row_is_shown_with_the_threshold_of_its_language(direct):
    rows = [{"text": "a b c " * 30, "language": "en"}, {"text": "ja on " * 45, "language": "fi"}]
    prose = " ".join(f"the w{n}ord of a{n}nd b{n}at" for n in range(30))
    write_jsonl(direct.folder / "a.jsonl", [*rows, {"text": f"{prose} and with", "language": "en"}])
    off = {"thresholds": {"gopher_short_words": None}}
    summary = direct.call(flow="curate", sources=["a.jsonl"], steps=[{"gopher": off}])
    page = Path(summary.report).read_text()
    shown = re.findall(r">([\d.]+)</b>, and must be at (least|most) ([\d.]+)", page)
    assert len({bound for _, _, bound in shown}) == 2
    assert all((float(value) > float(bound)) == (side == "most") for value, side, bound in shown)
    line = re.search(r"<code>(gopher: .*?)</code>", page)[1]
    assert Gopher(**yaml.safe_load(line)["gopher"]).thresholds


def test_warnings_and_long_rows_are_in_both_reports(direct, chat_tokenizer, show):
    write_jsonl(direct.folder / "a.jsonl", [chat("Hot?", "Yes."), chat("Why? " * 99, "So.")])
    write_jsonl(direct.folder / "my exams" / "exam.jsonl", ["Why?"])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "max_tokens": 60}
    summary = direct.call(flow="sft", sources=["a.jsonl"], decontaminate=["my exams"], **recipe)
    for page in (show(summary.report), public := show(direct.out)):
        assert "exam.jsonl have a question too short" in page.locator(".warning").first.inner_text()
        assert section(page, "Tokens in a record").locator("span.dropped").count() == 1
    assert str(direct.folder) not in public.content()
    shown = section(show(summary.report), "What was dropped").inner_text()
    assert re.search(r"line 2 · tokens \d+\nuser: Why\?", shown)


def test_each_turn_has_its_own_direction():
    arabic = "iPhone هو هاتف ذكي من الشركة"
    values = values_in([(False, f"<|im_start|>user\n{arabic}<|im_end|>\nanswer: "), (True, arabic)])
    assert [value for value in values if value[0]] == [
        *(("rtl", [(False, arabic)]), ("rtl", [(True, arabic)]))
    ]


def test_a_diff_finds_what_is_shared_after_a_long_prefix():
    shared, prefix = " ".join(documents(9)), "Menu. " * 900
    for runs, kind in (
        (difference(shared, prefix + shared), "new"),
        (difference(prefix + shared, shared), "old"),
    ):
        assert runs[0][0] == kind and {run[0] for run in runs[1:]} == {"same"}
    assert ("new", "\n") in difference("one\ttwo", "one\ntwo")
