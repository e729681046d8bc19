"""From a page's markup to its text."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.web_pages import LINKS, PROSE, page, paragraphs
from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.web.extraction import Extraction
from tokenkiln.web.forest import LEVELS, SCALE, Forest

main, whole = Extraction().text, Extraction("whole").text
TEXT = "\n\n".join(PROSE)
SHAPES = """<h2>What you need</h2>
<ul><li>Clay<ul><li>Stoneware</li><li>Porcelain</li></ul></li><li><p>Dry <b>pine</b></p></li></ul>
<ol start="3"><li>Stack the pots</li><li>Light the fire</li></ol>
<table><tr><th>Cone</th><th>Note</th><th>Heat</th></tr><tr><td>6</td><td></td><td>1222</td></tr></table>
<pre><code><span>def</span> fire(kiln):
    return kiln.heat  # &lt;1300

fire(anagama)</code></pre>"""
SHAPED = """What you need

- Clay
  - Stoneware
  - Porcelain
- Dry pine

3. Stack the pots
4. Light the fire

Cone | Note | Heat
6 |  | 1222

```
def fire(kiln):
    return kiln.heat  # <1300

fire(anagama)
```"""
COMMENTS = "".join(
    f'<li class="comment"><div class="comment-author"><a href="/u">Reader {n}</a></div>'
    f'<div class="comment-content"><p>Thank you for post {n}! I tried this at home last year, '
    "and it went much as you say, though my own kiln is a good deal smaller.</p></div></li>"
    for n in range(12)
)


def test_the_main_text_has_no_menu_banner_script_or_footer():
    assert main(page().encode()) == TEXT


def test_comments_under_an_article_are_left_out():
    html = page().replace("</main>", f'<div id="comments"><ol>{COMMENTS}</ol></div></main>')
    assert main(html) == TEXT


@pytest.mark.parametrize("around", [page, str, "<html><body>{}</body></html>".format])
def test_paragraphs_lists_tables_and_code_keep_their_shape(around):
    body = "<h1>Firing</h1>" + paragraphs(PROSE[:3]) + SHAPES + paragraphs(PROSE[3:])
    assert main(around(body)) == "\n\n".join(["Firing", *PROSE[:3], SHAPED, *PROSE[3:]])


@pytest.mark.parametrize("body", ["<p>Closed on Mondays.</p>", "Closed on Mondays."])
def test_a_page_that_is_one_short_line_is_that_line(body):
    assert main(f"<html><body>{body}</body></html>") == "Closed on Mondays."


def test_a_page_laid_out_with_a_table_and_breaks_has_paragraphs():
    menu = "<br>".join(f'<a href="/{n}">Section {n}</a>' for n in range(12))
    html = f"<table><tr><td>{menu}</td><td><font>{'<br><br>'.join(PROSE)}</font></td></tr></table>"
    assert main(html) == TEXT


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        (
            "Печь затопили до рассвета, и гончары по очереди подбрасывали в неё дрова, пока",
            "cp1251",
        ),
        ("窯は夜明け前に火が入り、陶工たちは交代で松の薪をくべた。昼には温度が上がり", "shift_jis"),
        (
            "Der Ofen wurde früh angezündet, und die Töpfer legten abwechselnd Holz nach, bis",
            "cp1252",
        ),
    ],
)
def test_a_charset_comes_from_the_header_or_else_the_page(text, charset):
    texts = [f"{text} {n}." for n in range(5)]
    for head, header in [("", charset), (f"<meta charset={charset}>", None)]:
        html = page(paragraphs(texts), head).replace("©", "")
        assert main(html.encode(charset), header) == "\n\n".join(texts)
        assert main(html.encode(charset), header if header else "no-such") == "\n\n".join(texts)
        assert main(html.encode("utf-8"), header) == "\n\n".join(texts)
        assert main(html.encode("utf-16"), None) == "\n\n".join(texts)


@pytest.mark.parametrize(
    "html", ["", "<div id=app></div><script>run()</script>", f"<ul>{LINKS}</ul>", page("")]
)
def test_a_page_without_main_text_is_dropped(html):
    with pytest.raises(Dropped, match="no_main_text"):
        main(html)


@pytest.mark.parametrize("extractor", ["main", "trafilatura", "whole"])
@pytest.mark.parametrize(
    ("html", "limit"),
    [("<div>" * 5000 + "x", "deep"), ("<i>" * 200_001, "tags"), ("x" * (2**24 + 1), "larger")],
    ids=["deep", "tags", "large"],
)
def test_a_page_past_a_limit_is_a_bad_row(extractor, html, limit):
    with pytest.raises(BadRow, match=limit):
        Extraction(extractor).text(html.encode())


def test_a_page_just_within_the_depth_is_read():
    assert main("<div>" * 495 + paragraphs()) == TEXT


def test_the_other_extractors_can_be_chosen():
    assert Extraction("trafilatura").text(page().encode()) == "\n".join(PROSE)
    assert TEXT in whole(page())
    assert "- Section 11" in whole(page())


HEADLINES = "".join(
    f'<div class="c"><h3><a href="/{n}">Police seek witnesses to crash number {n}</a></h3>'
    f"<p>An elephant was born at zoo {n} on Monday, and its keepers say that both the mother and "
    "the calf are doing well.</p></div>"
    for n in range(15)
)
ARTICLE = '<meta property="og:type" content="article">'


def test_a_short_article_loses_the_teasers_and_links_around_it():
    story = f"<div><h1>Firing</h1>{paragraphs(PROSE[:2])}</div>"
    for more in (HEADLINES, re.sub("<p>.*?</p>|</?h3>", "", HEADLINES)):
        text = main(f"{ARTICLE}<div>{story}<div>{more}</div></div>")
        assert text.removeprefix("Firing\n\n") == "\n\n".join(PROSE[:2])


def test_a_short_post_loses_its_comments():
    post = f'<div class="entry-content">{paragraphs(PROSE[:2])}</div>'
    assert main(page(f'{post}<div id="comments"><ol>{COMMENTS}</ol></div>')) == "\n\n".join(
        PROSE[:2]
    )


@pytest.mark.parametrize(
    "start",
    ['<a name="top"/>', '<?xml version="1.0"?><script src="a.js"/><iframe src="b"/>'],
)
def test_a_self_closed_tag_does_not_swallow_the_page(start):
    assert main(f"{start}<div>{paragraphs()}</div>".encode()) == TEXT


def test_a_list_without_links_is_no_menu():
    items = f"<ul><li>{PROSE[4]}<li>{PROSE[5]}</ul>"
    assert PROSE[5] in main(f'<div id="header"><div>{paragraphs(PROSE[:4])}{items}')


def test_a_menu_in_a_table_is_not_joined_to_the_short_text_beside_it():
    menu = "<br>".join(f'<a href="/{n}">Section {n}</a>' for n in range(12))
    html = f"<table><tr><td>{menu}<td>{paragraphs(PROSE[:3])}</table>"
    assert main(html) == "\n\n".join(PROSE[:3])


def test_an_article_that_only_a_script_shows_comes_from_its_metadata():
    data = json.dumps({"@graph": [{"articleBody": "\n".join(PROSE)}]})
    head = f'<script type="application/ld+json">{data}</script>'
    assert main(page("", head)) == TEXT
    assert main(page(paragraphs(PROSE[:3]), head)) == "\n\n".join(PROSE[:3])


def test_a_stray_byte_or_a_wrong_header_does_not_garble_a_page():
    text = "Печь затопили до рассвета, и гончары по очереди подбрасывали в неё дрова."
    html = f"<p>{text}</p>".encode()
    assert whole(html + "д".encode()[:1], "iso-8859-1").startswith(text)
    assert whole(b"<p>\xa9</p>" + html).endswith(text)
    assert whole(f"<meta charset=cp1251><p>{text}".encode("cp1251"), "UTF-8") == text


TAGS = [
    "p",
    "div",
    "a",
    "b",
    "br",
    "li",
    "ul",
    "ol",
    "table",
    "tr",
    "td",
    "pre",
    "h1",
    "span",
    "nav",
    "x-y",
]
MARKUP = st.lists(
    st.sampled_from([*(f"<{s}{t}>" for t in TAGS for s in ("", "/")), *[None] * 12, " "]),
    max_size=60,
)


@given(MARKUP)
def test_any_markup_gives_each_of_its_words_once(pieces):
    html = "".join(piece or f" w{n} " for n, piece in enumerate(["<p>", None, *pieces]))
    wanted = [f"w{n}" for n, piece in enumerate(["<p>", None, *pieces]) if piece is None]
    assert sorted(word for word in whole(html).split() if "w" in word) == sorted(wanted)
    try:
        assert {word for word in main(html).split() if "w" in word} <= set(wanted)
    except Dropped as dropped:
        assert str(dropped) == "no_main_text"


def test_the_forest_gives_what_walking_its_trees_gives():
    rng = np.random.default_rng(0)

    def tree(depth):
        if not depth or rng.random() < 0.1:
            return int(rng.integers(-999, 999))
        return [int(rng.integers(5)), int(rng.integers(LEVELS)), tree(depth - 1), tree(depth - 1)]

    def walk(node, row):
        return node if isinstance(node, int) else walk(node[2 + (row[node[0]] > node[1])], row)

    trees, levels = (
        [tree(4) for _ in range(20)],
        rng.integers(LEVELS, size=(5, 100), dtype=np.uint8),
    )
    wanted = [sum(walk(each, row) for each in trees) / SCALE for row in levels.T.tolist()]
    assert Forest(trees, 5).odds(levels).tolist() == wanted
