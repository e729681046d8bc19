"""`tokenkiln explore`, as a browser shows it."""

import shutil
import signal
import subprocess
from types import SimpleNamespace

import httpx
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright
from starlette.testclient import TestClient

import tokenkiln
from tests import chat_support
from tests.chat_support import chat
from tests.support import TOKENKILN, Project, write_jsonl
from tests.test_report import QUIET, SCRIPT
from tokenkiln.ask import browse
from tokenkiln.ask.tables import Tables
from tokenkiln.explore.server import Explorer

chat_tokenizer = chat_support.chat_tokenizer
ARABIC = "Kiln هذا نص عربي عن الفخار وحرقه في الفرن"
LONG = " ".join(f"clay{n}" for n in range(30))
FORUM = [f"{SCRIPT} of a kiln", ARABIC, f"{LONG} dries", f"{LONG} cracks", "My kiln is hot today."]
ODD_NAME = "<i>a&b=c#d.jsonl"


def steps(**words):
    return [
        {"regex": {"pattern": "kiln", "replacement": "oven"}},
        {"measure": ["words"]},
        {"keep": {"words": {"min": 4, "max": 36} | words}},
        {"dedup": {"method": "near"}},
    ]


def build(project, tokenizer, **words):
    """Line n of pots.jsonl has n words."""
    pots = [" ".join(f"pot{n}x{at}" for at in range(n)) for n in range(1, 41)]
    write_jsonl(project.folder / "pots.jsonl", pots)
    write_jsonl(project.folder / ODD_NAME, FORUM)
    sources = [{"path": "pots.jsonl", "name": "pots"}, {"path": ODD_NAME, "name": "forum"}]
    return project.call(sources=sources, steps=steps(**words), tokenizer=tokenizer)


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny_tokenizer):
    project = Project(tmp_path_factory.mktemp("explore"), server=None)
    summary = build(project, tiny_tokenizer)
    files = {path: path.stat().st_mtime_ns for path in project.folder.rglob("*")}
    command = [TOKENKILN, "explore", project.out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield SimpleNamespace(url=httpx.URL(server.stdout.readline().strip()), summary=summary)
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert files == {path: path.stat().st_mtime_ns for path in project.folder.rglob("*")}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_context()
        browser.close()


@pytest.fixture
def page(served, browser):
    """Afterwards, it has asked no other server, and has logged no error."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(str(served.url))
    yield page
    page.close()
    assert all(url.startswith(str(served.url.join("/"))) for url in requests)
    assert errors == []


def places(within):
    return within.locator(".row > p > a")


def test_rows_can_be_paged_filtered_sorted_and_searched(page):
    status = page.get_by_role("status")
    expect(status).to_contain_text("37 rows")
    first = places(page).all_inner_texts()
    page.get_by_role("link", name="Next").click()
    expect(places(page)).to_have_count(12)
    assert len({*first, *places(page).all_inner_texts()}) == 37
    page.get_by_role("group", name="source").get_by_text("pots").click()
    expect(status).to_contain_text("33 rows")
    page.get_by_label("Column").select_option("words")
    page.get_by_label("Value").fill("34")
    page.get_by_role("button", name="Add").click()
    expect(status).to_contain_text("3 rows")
    page.get_by_label("Order").select_option("most.words")
    page.get_by_role("button", name="Show").click()
    expect(places(page)).to_have_text([f"pots.jsonl:{line}" for line in (36, 35, 34)])
    page.get_by_role("link", name="Dropped").click()
    page.get_by_role("group", name="reason").get_by_text("words").click()
    expect(status).to_contain_text("7 rows")
    page.get_by_label("Search").fill("POT38X2 ")
    page.keyboard.press("Enter")
    expect(places(page)).to_have_text(["pots.jsonl:38"])
    expect(page.locator("mark")).to_have_text(["pot38x2 "])


def test_a_dragged_cut_says_what_a_run_with_its_line_does(page, served, direct, tiny_tokenizer):
    page.get_by_role("link", name="Measures and cuts").click()
    expect(page.locator(".recipe")).to_have_text("keep: {words: {min: 4, max: 36}}")
    box = page.locator("#chart").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 10, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.locator(".recipe")).to_have_text("keep: {words: {min: 21, max: 36}}")
    line = yaml.safe_load(page.locator(".recipe").inner_text())
    before, after = served.summary, build(direct, tiny_tokenizer, **line["keep"]["words"])
    rows = before.records.kept - after.records.kept
    tokens = before.splits["train"]["tokens"] - after.splits["train"]["tokens"]
    expect(page.locator("#kept")).to_contain_text(f"{rows} kept rows would be dropped")
    expect(page.locator("#kept .sum")).to_contain_text(f"{tokens:,} tokens")
    expect(places(page).first).to_have_text("pots.jsonl:20")
    page.get_by_role("spinbutton").fill("2")  # the rows above `max` have the same reason
    expect(places(page.locator("#dropped"))).to_have_text(["pots.jsonl:2", "pots.jsonl:3"])
    page.get_by_role("link", name="List them").click()
    expect(page.get_by_role("status")).to_contain_text("2 rows")


def test_a_rows_page_has_its_steps_and_its_match(page):
    page.get_by_placeholder("FILE:LINE").fill(f"{ODD_NAME}:4")
    page.keyboard.press("Enter")
    expect(page.locator("h2").first).to_contain_text("dropped: near_duplicate, by steps.3")
    expect(page.locator(".drop").locator("del, ins")).to_have_text(["dries", "cracks"])
    expect(page.get_by_text("From the source")).to_have_text("From the source forum.")
    expect(page.locator("#steps")).to_contain_text("words 31")
    page.get_by_role("link", name=f"{ODD_NAME}:3").click()
    expect(page.get_by_role("link", name="1 dropped row matched it")).to_be_visible()


def test_text_stays_text_and_runs_in_its_own_direction(page):
    page.get_by_role("group", name="source").get_by_text("forum").click()
    expect(page.locator("bdi[dir=rtl]")).to_have_text([ARABIC])
    page.get_by_label("Search").fill('"><img src=x>')
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("0 rows")
    assert page.locator("script, img, i").count() == 0
    page.go_back()
    page.get_by_role("link", name=f"{ODD_NAME}:1").click()
    expect(page.locator("#record .passage")).to_have_text(f"{SCRIPT} of a oven")
    expect(page.locator("#steps").locator("del, ins")).to_have_text(["kiln", "oven"])
    assert page.locator("script, img, i").count() == 0


@pytest.mark.parametrize("path", ["", "row", "measure", "effect", "cut.js", "absent"])
def test_it_only_reads_and_only_for_its_token(served, path):
    url, token = served.url.join(f"/{path}"), served.url.params["token"]
    with httpx.Client(trust_env=False, verify=False) as client:
        for given in ({}, {"token": ""}, {"token": token[:-1]}, {"token": "é"}):
            assert client.get(url, params=given).status_code == 403
        assert client.post(url, params={"token": token}).status_code in (404, 405)


@pytest.fixture
def get(direct):
    """Asks for a page of `direct`'s output, with no socket."""
    opened = []

    def get(path="", **chosen):
        opened[:] = opened or [Explorer(lambda: Tables(tokenkiln.open(direct.out)))]
        client = TestClient(opened[0].application)
        return client.get(f"/{path}", params=chosen | {"token": opened[0].token})

    yield get
    opened[0].close()


def test_a_conversation_shows_its_loss_and_max_tokens_is_a_cut(direct, chat_tokenizer, get):
    write_jsonl(direct.folder / "a.jsonl", [chat("Hot?", "Yes."), chat("Why? " * 99, "So.")])
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "max_tokens": 60}
    direct.call(flow="sft", sources=["a.jsonl"], **recipe)
    assert "<mark>Yes.&lt;|im_end|&gt;</mark>" in get("row", at="a.jsonl:1").text
    moved = get("measure", bound=900).text
    assert "max_tokens: 900" in moved and "1 dropped row would pass" in moved


def test_a_new_run_shows_on_reloading_and_bad_choices_are_explained(direct, get):
    direct.curate([{"text": "Clay.", "stars": 1}])
    assert "Clay." in get().text
    direct.curate([{"text": f"Glaze {n}.", "stars": n / 2} for n in range(4)])
    assert "Glaze 3." in get().text
    moved = get("measure", measure="stars", bound=0.7).text
    assert "- keep: {stars: {min: 0.7}}" in moved and "2 kept rows would be dropped" in moved
    for path, chosen, message in [
        ("", {"min.stars": "many"}, "must be a number"),
        ("", {"sort": "most.star"}, "stars"),
        ("measure", {"measure": "text"}, "There is no measure"),
        ("row", {"at": "nowhere"}, "give a file and a line"),
    ]:
        answer = get(path, **chosen)
        assert answer.status_code == 400 and message in answer.text


def test_a_cut_counts_the_rows_that_its_step_would_judge(direct, get):
    write_jsonl(direct.folder / "a.jsonl", [{"text": "Clay.", "stars": 2}])
    write_jsonl(direct.folder / "b.jsonl", [{"text": "Ash.", "stars": 2}, {"text": "Salt."}])
    first = {"path": "a.jsonl", "steps": [{"keep": {"stars": {"min": 1}}}]}
    direct.call(flow="curate", sources=[first, "b.jsonl"])
    assert "1 kept row would be dropped" in get("measure", bound=3).text
    assert "moves no row" in get("measure", bound=3, **{"is.source": "b.jsonl"}).text
    assert "also drop 1 kept row" in get("measure", bound=3, cut=1).text
    direct.call(flow="curate", sources=[first, "b.jsonl"], steps=[{"keep": {"stars": {"max": 3}}}])
    assert "Salt." in get(table="dropped").text


def test_a_sorted_page_reads_only_its_own_texts(direct, tiny_tokenizer, monkeypatch):
    build(direct, tiny_tokenizer)
    with Tables(tokenkiln.open(direct.out)) as tables:
        decoded = []
        monkeypatch.setattr(tables.decoder, "record", lambda ids: decoded.append(ids) or "")
        rows = browse.page(tables, "kept", browse.Filter(), 1, 2, browse.Order("words", True))
        browse.page(tables, "kept", browse.Filter(), 30, 3)
    assert ([row["words"] for row in rows], len(decoded)) == ([35, 34], 5)
