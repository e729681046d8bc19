"""The steps `gopher`, `c4`, `fineweb` and `url_filter`."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import read_jsonl, write_jsonl
from tests.web_pages import PROSE
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.records.columns import of_texts
from tokenkiln.steps.web_rules.language_rules import ENGLISH, dialect_of
from tokenkiln.steps.web_rules.measures import Texts
from tokenkiln.steps.web_rules.tokens import codes_of, tokens_of

GOOD = "\n".join(PROSE)
FINNISH = """Uuni sytytettiin ennen aamunkoittoa, ja savenvalajat lisäsivät siihen vuoroin puita.
Puolenpäivän aikaan ensimmäinen kammio oli niin kuuma, että lämmittäjät siirtyivät ylemmäs mäkeen.
Ruukun päälle laskeutuva tuhka sulaa vihreäksi lasitteeksi, jota ei voi jäljitellä siveltimellä.
Ovia ei avata viikkoon, sillä liian nopeasti jäähtyvä astia halkeaa helposti kahtia keskeltä.
Kun tiilet lopulta puretaan, koko kylä saapuu katsomaan, mitä tuli on saanut tällä kertaa aikaan."""
CHINESE = """天还没亮，窑里就点起了火，陶工们轮流往里面添加劈好的松木。
到了中午，第一间窑室的温度已经很高，烧窑的人便沿着山坡往上移动。
落在罐子肩部的草木灰会熔成绿色的釉，这是任何画笔都无法模仿的效果。
整整一个星期没有人打开窑门，因为冷却太快的器物很容易裂成两半。"""


def curate(direct, rows, *steps):
    """The kept rows, and the reason for each other one by its line."""
    write_jsonl(direct.folder / "in.jsonl", rows)
    direct.summary = direct.call(
        flow="curate", sources=["in.jsonl"], steps=steps, formats=["jsonl"], dropped_output="gone"
    )
    gone = [row for file in (direct.folder / "gone").rglob("*.jsonl") for row in read_jsonl(file)]
    kept = read_jsonl(direct.out / "train" / "data-00000.jsonl")
    return kept, {row["line"]: row["reason"] for row in gone}


def test_each_rule_names_its_reason(direct):
    spoilt = {
        "gopher_repeated_paragraphs": "\n\n".join(PROSE * 2),
        "gopher_repeated_lines": "\n".join(PROSE * 2),
        "gopher_top_2_gram": GOOD + " cheap pots" * 30,
        "gopher_repeated_5_grams": f"{GOOD} {PROSE[0]} {PROSE[1]}",
        "gopher_few_words": "\n".join(PROSE[:2]),
        "gopher_hashes": GOOD + "".join(f" #tag{n}" for n in range(20)),
        "gopher_bullet_lines": "\n".join(f"- {line}" for line in PROSE),
        "gopher_ellipsis_lines": GOOD.replace(".", "..."),
        "gopher_few_letters": GOOD + "".join(f" {n}" for n in range(1000, 1030)),
        "gopher_few_stop_words": {"text": FINNISH, "language": "en"},
        "c4_lorem_ipsum": f"{GOOD}\nLorem ipsum dolor sit amet.",
        "c4_curly_brackets": f"{GOOD}\nif (hot) {{ wait }}",
        "c4_few_sentences": "\n".join(PROSE[:4]),
        "fineweb_unpunctuated": GOOD.replace(".", ""),
        "fineweb_short_lines": GOOD + "".join(f"\nJar j{n} was k{n}" for n in range(14)),
        "fineweb_repeated_line_characters": GOOD + "\nSee more photos" * 2,
    }
    kept, reasons = curate(direct, [*spoilt.values(), GOOD], "fineweb")
    assert [reasons.get(line) for line in range(1, len(spoilt) + 1)] == list(spoilt)
    assert [(row["text"], row["c4_sentences"]) for row in kept] == [(GOOD, 6)]
    assert kept[0]["gopher_words"] == len(GOOD.split())


def test_c4_removes_lines_before_finewebs_own_rules_see_them(direct):
    noise = [
        "Share",
        "Share",
        "",
        "Please enable JavaScript to go on.",
        "Read our Privacy Policy here.",
    ]
    text = "\n".join([f"{PROSE[0]}[12]", *noise, *PROSE[1:], "A heading of five words"])
    assert curate(direct, [text], "fineweb")[0][0]["text"] == f"{GOOD}\nA heading of five words"
    assert curate(direct, [text], "c4")[0][0]["text"] == GOOD
    assert curate(direct, [text], "gopher")[0][0]["text"] == text


@pytest.mark.parametrize("step", [{"fineweb": {"thresholds": {"gopher_few_letters": None}}}, "c4"])
def test_line_ends_quotes_code_and_formulas_cost_a_text_nothing(direct, step):
    code = "```c\nif (hot[0]) {\n\n    wait();\n}\n```"
    kept = f"{GOOD}\n{code}\n$$x^{{2}}$$\nShe said that $a_{{1}}[2]$ is `b[3]` and “hot.”"
    texts = [*(gap.join(PROSE) for gap in ("\r\n\r\n", "\n \n", "\r")), f"Share\n{kept}"]
    assert [row["text"] for row in curate(direct, texts, step)[0]] == [GOOD] * 3 + [kept]


def test_c4_leaves_a_file_of_code_whole_and_survives_empty_texts(direct):
    row = {"path": "a.c", "text": "int main() {\n\n}\n"}
    kept, reasons = curate(direct, [row, {"text": ""}, {"text": " \n"}], "c4")
    assert [{name: kept[0][name] for name in row}] == [row]
    assert reasons == {2: "c4_few_sentences", 3: "c4_few_sentences"}
    assert curate(direct, ["", GOOD], "fineweb")[1] == {1: "gopher_few_words"}


def test_a_new_threshold_repeats_no_measuring(direct):
    rows = [GOOD, "\n".join(PROSE[:4])]
    assert curate(direct, rows, "fineweb")[1] == {2: "c4_few_sentences"}
    for value in (4, None):
        assert not curate(direct, rows, {"fineweb": {"thresholds": {"c4_few_sentences": value}}})[1]
    assert len(direct.entries("web_measures")) == len(direct.entries("c4_lines")) == 1
    with pytest.raises(RecipeError, match="Did you mean 'c4_few_sentences'"):
        curate(direct, rows, {"fineweb": {"thresholds": {"c4_sentences": 4}}})


def test_a_known_language_has_its_own_thresholds(direct):
    texts = [GOOD, f"Otsikko\n{FINNISH}", CHINESE, "\n".join(FINNISH.split("\n") * 2)]
    assert curate(direct, texts, "fineweb")[1] == {4: "gopher_repeated_lines"}
    kept, reasons = curate(direct, texts, "language", "fineweb")
    assert [row["text"] for row in kept] == texts[:3]
    assert reasons == {4: "gopher_repeated_lines"}
    assert not curate(direct, [FINNISH], {"gopher": {"language": "fi"}})[1]


def test_a_language_may_be_named_in_any_usual_way():
    assert {dialect_of(label).stop_words[0] for label in ("fi", "FI-fi", "fin", "fin_Latn")} == {
        "ja"
    }
    assert all(dialect_of(label) is ENGLISH for label in (None, "en", "en-GB", "eng_Latn"))


@pytest.mark.parametrize(
    "tokens",
    ["( it 's )", "do n't", "well - known ,", "$ 3.50", "U.S.", "Dr.", "end . ”", "10 %", "a ... b",
     "https://example.com/a-b .", "can not", "5 km", "I ’ll", "1990 - 91", "one . Two", "x ™ y"],
)  # fmt: skip
def test_marks_are_tokens_of_their_own(tokens):
    found = tokens_of(of_texts([tokens.replace(" ", "")]), cuts_unspaced=False)
    assert found.codes.tolist() == codes_of(tokens.split()).tolist()


@settings(deadline=None)
@given(st.lists(st.sampled_from(["a", "bb", "ccc"]), min_size=1, max_size=80))
def test_runs_of_words_are_counted_as_a_plain_count_would(words):
    text = " ".join(words)
    both = Texts(of_texts([text, text]), "text", ENGLISH).gopher()
    measures = {column: values[1] for column, values in both.items()}
    for n in range(2, 11):
        runs = [" ".join(words[at : at + n]) for at in range(len(words) - n + 1)]
        if n < 5:
            top = sum(len(run) * count for run, count in Counter(runs).most_common(1))
            assert measures[f"gopher_top_{n}_gram"] == top / len(text)
            continue
        seen, covered = set(), set()
        for at, run in enumerate(runs):
            if at not in covered:
                covered.update(range(at, at + n) if run in seen else ())
                seen.add(run)
        repeated = sum(len(words[at]) for at in covered)
        assert measures[f"gopher_repeated_{n}_grams"] == repeated / len(text)


def test_url_filter_matches_domains_and_whole_words(direct):
    urls = {
        "https://notspam.example/": None,
        "https://spam.example.org/spam.example": None,
        "https://blogs.example/goodies": None,
        "https://news.example/essex": None,
        "https://user@WWW.Spam.Example.:8080/a": "url_domain",
        "ads.example/x": "url_domain",
        "https://xn--bcher-kva.example/": "url_domain",
        "https://blogs.example/good/1": "url_domain",
        "https://news.example/Free%20Money_now": "url_word",
        "https://news.example/?q=sex": "url_word",
        "https://news.example/onlinecasinos": "url_substring",
        "http://[broken": None,
        None: None,
    }
    listed = direct.folder / "domains.txt"
    listed.write_text(
        "\ufeff# ours\r\n0.0.0.0 ads.example # a hosts file\r\n\r\n*.Bücher.example\r\n"
    )
    step = {
        "domains": ["spam.example", "https://blogs.example/good/"],
        "domain_files": "domains.txt",
        "words": ["sex", "free-money"],
        "substrings": "Casino",
    }
    rows = [{"url": url, "text": f"Page {n}"} for n, url in enumerate(urls)]
    reasons = curate(direct, rows, {"url_filter": step})[1]
    assert [reasons.get(line) for line in range(1, len(urls) + 1)] == list(urls.values())
    listed.write_text("notspam.example\n")
    assert curate(direct, rows, {"url_filter": step})[1][1] == "url_domain"
    listed.write_text("a.example, b.example\n")
    with pytest.raises(DataError, match=r"domains\.txt, line 1"):
        curate(direct, rows, {"url_filter": step})
    with pytest.raises(RecipeError, match="url"):
        curate(direct, [GOOD], {"url_filter": {"words": "sex"}})
