"""The built-in steps that change and measure text."""

import json
import sys
import unicodedata

import pyarrow.compute as pc
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chat_support import chat, turns
from tests.test_steps import curate, written
from tokenkiln import RecipeError
from tokenkiln.records.columns import of_texts
from tokenkiln.steps import normalize, patterns
from tokenkiln.steps.patterns import Pattern


def after(direct, texts, *steps):
    curate(direct, texts, list(steps))
    return [row["text"] for row in written(direct)]


def test_a_pattern_means_what_it_does_in_python(direct):
    steps = [
        {"regex": {"pattern": r"\b(\w+)ä\b", "replacement": r"<\1>"}},
        {"regex": r"(?i)(?<=\d) LUE LISÄÄ.*"},
    ]
    assert after(direct, ["Hyvää päivää, ääni"], steps[0]) == ["<Hyvä> <päivä>, ääni"]
    assert after(direct, ["1 lue lisää x\nb", "lue lisää"], steps[1]) == ["1\nb", "lue lisää"]


_ATOMS = [
    *"aäİiKſ1٣ .",
    r"\w",
    r"\W",
    r"\d",
    r"\s",
    r"\S",
    "[^a]",
    "[a-ä]",
    r"[^\w.]",
    r"\n",
    "(a|1)",
]
_PIECES = st.tuples(st.sampled_from(_ATOMS), st.sampled_from(["", "", "+", "*", "?", "{2}"]))
_EDGES = st.sampled_from(["", "", r"\b", "^", "$", r"\B", "(?!a)", "(?<=ä)"])


@settings(max_examples=300)
@given(
    st.sampled_from(["", "(?i)", "(?m)", "(?s)", "(?a)", "(?ia)"]),
    st.lists(_PIECES.map("".join) | _EDGES, min_size=1, max_size=3),
    st.lists(st.text("aAäÄiIıİkKKsſ1٣ .\n\x1c\xa0", max_size=5), min_size=12),
)
def test_the_sieve_loses_no_match(flags, pieces, texts):
    source = flags + "".join(pieces)
    found = Pattern(source).found_in(of_texts(texts)).tolist()
    assert found == [regex.search(source, text) is not None for text in texts]


def test_a_pattern_that_backtracks_never_hangs(direct, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.05)
    assert after(direct, ["a" * 99 + "b"], {"regex": "(a|aa)+$"}) == ["a" * 99 + "b"]
    with pytest.raises(RecipeError, match="backtracks"):
        after(direct, ["a" * 99 + "ba"], {"regex": "^(a|aa)+(?=c)"})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"regex": "(a"}, "not a regular expression"),
        ({"regex": {"pattern": "a", "replacement": r"\2"}}, "doesn't fit"),
        ({"regex": {"pattern": "a", "columns": "titel"}}, "no row has the column 'titel'"),
        ({"redact": {"columns": ["txt"]}}, "Did you mean 'text'"),
        ({"redact": "emails"}, "email"),
        ("lines", "which lines"),
    ],
)
def test_a_wrong_option_is_named(direct, step, message):
    with pytest.raises(RecipeError, match=message):
        after(direct, ["a"], step)


PERSONAL = {
    "EMAIL": [
        "a.b+c@mail.example.co.uk",
        "päivi.o'neil@yhtiö.fi",
        "bob%40example.com",
        "taro＠example.jp",
        "ann[at]example[dot]org",
        "иван@почта.рф",
    ],
    "IP": ["192.168.1.20", "8.8.8.8", "2001:db8::8a2e:370:7334", "fe80::1", "10.0.0.1"],
    "PHONE": [
        *("+358 40 123 4567", "+14155550123", "+1 (415) 555-0123", "(415) 555-0123"),
        *("415-555-0123", "415.555.0123", "040 123 4567", "020 7946 0958", "040-1234567"),
        *("+44 (0)20 7946 0958", "1-800-555-0199", "06 12 34 56 78", "138-1234-5678"),
        *("０３－１２３４－５６７８", "٠١٠ ٠١٢٣٤٥٦٧", "8 (912) 345-67-89", "(11) 96123-4567"),
    ],
    "CREDIT_CARD": [
        "4111 1111 1111 1111",
        "5500-0000-0000-0004",
        "378282246310005",
        "４１１１ １１１１ １１１１ １１１１",
        "٤١١١١١١١١١١١١١١١",
    ],
    "IBAN": ["FI21 1234 5600 0007 85", "GB82WEST12345698765432", "DE89 3704 0044 0532 0130 00"],
    "SSN": ["078-05-1120"],
    "SECRET": ["ghp_" + "a1" * 18, "sk-" + "Ab1" * 16],
}
HARMLESS = [
    *("2024-01-15", "2024-01-15 10:30:00+02:00", "01-02-2020 10:30", "05.12.2020", "1990-2020"),
    *(
        "version 1.2.3.4",
        "Section\xa043.6.5.5",
        "v10.2.3.4",
        "numpy==1.26.4.1",
        "1.2.3.4.5",
        "300.1.2.3",
        "127.0.0.1",
    ),
    *("ISBN 978-0-306-40615-7", "0-306-40615-2", "123456789012", "1700000000000", "1 000 000 000"),
    *("550e8400-e29b-41d4-a716-446655440000", "3.14159265358", "+3.14159265", "$1,234,567.89"),
    *(
        "icon@2x.png",
        "react@18.2.0",
        "@user",
        "a[1::2]",
        "std::add",
        "12:30:45",
        "ORD-415-555-0123",
    ),
    *("4111 1111 1111 1112", "00:1a:2b:3c:4d:5e", "01 02 03 04 05 06 07", "x = 1+23456789"),
    *("q@k.transpose(0, 1)", "x@self.weight", "this@Outer.name", "a@b.to(device)", "x@w.data"),
    "att = q@k.mT",
    *("Chrome/124.0.0.0", "numpy 1.26.4.1", "Abschnitt 11.1.7.3", "years[2000::4]"),
    *("200 300 1000", "256 512 1024", "+1000000007", "01 02 03 04 05", "MA 02110-1301"),
    *("x = .4444444444444448", "6271 6272 6273 6274", "https://a.org/2004/06/20040607/b"),
    *(
        "Message-ID: <1.a@example.org>",
        "http://ann:password@example.org",
        "17179869184",
        "@ann@mastodon.social",
    ),
]


@pytest.mark.parametrize("around", ["See {}.", "({})", "请联系{}获取", "{}", "to:{}, or\n"])
def test_personal_data_goes_and_what_only_looks_like_it_stays(direct, around):
    found = [(kind, text) for kind, own in PERSONAL.items() for text in own]
    texts = [around.format(text) for text in [*(text for _, text in found), *HARMLESS]]
    hidden = [around.format(f"<{kind}>") for kind, _ in found]
    assert after(direct, texts, "redact") == hidden + texts[len(found) :]


def test_the_words_around_a_value_tell_what_it_is_and_where_it_ends(direct):
    hidden = {
        "ping 1.2.3.4": "ping <IP>",
        "Tel.: 555 0123": "Tel.: <PHONE>",
        "请联系13812345678，谢谢": "请联系<PHONE>，谢谢",
        "+358 40 123 4567 365 days": "<PHONE> 365 days",
        "Ask ann@example.com.Then wait": "Ask <EMAIL>.Then wait",
        "FI21 1234 5600 0007 85 AND BE68 5390 0754 7034 ONLY": "<IBAN> AND <IBAN> ONLY",
        "17,4111111111111111,12/30": "17,<CREDIT_CARD>,12/30",
        "SSN: 078051120": "SSN: <SSN>",
        "postgres://ann:s3cr3t@db.example.org/a": "postgres://ann:<SECRET>@db.example.org/a",
    }
    assert after(direct, list(hidden), "redact") == list(hidden.values())


def test_a_text_in_capitals_has_its_language(direct):
    texts = [
        "LONDON (Reuters) - THE BANK RAISED ITS RATES ON TUESDAY FOR THE THIRD TIME THIS YEAR.",
        "DIE GROßE STRAßE WIRD AB MONTAG WEGEN BAUARBEITEN FÜR DEN VERKEHR GESPERRT.",
    ]
    curate(direct, texts, ["language"])
    assert [row["language"] for row in written(direct)] == ["en", "de"]


def test_redaction_reaches_every_column_and_a_tools_arguments(direct):
    def row(mail, phone):
        arguments = json.dumps({"body": f"Hi\n{mail}", "n": 2**70}, separators=(",", ":"))
        call = {"role": "assistant", "tool_calls": [{"function": {"arguments": arguments}}]}
        meta = {"from": mail, "cc": [mail], "n": 3}
        others = {"id": "4111111111111111", "phone": phone, "ssn": phone, "by": mail, "meta": meta}
        return {"messages": [*turns(mail), call], **others}

    curate(direct, [row("a@b.fi", "4155550123")], ["redact"])
    assert written(direct) == [row("<EMAIL>", "<PHONE>") | {"ssn": "<SSN>"}]
    narrow = {"kinds": "email", "columns": ["meta.cc"], "replacement": "x"}
    curate(direct, [before := row("a@b.fi", "1")], [{"redact": narrow}])
    assert written(direct) == [before | {"meta": before["meta"] | {"cc": ["x"]}}]


def test_an_address_that_is_a_key_goes_and_its_value_stays(direct):
    curate(
        direct, [{"votes": {"a@b.fi": 1, "c@d.fi": 2}}], ["redact"], formats=["jsonl", "parquet"]
    )
    assert written(direct) == [{"votes": {"<EMAIL>": 1, "<EMAIL> 2": 2}}]


def test_lines_are_removed_by_each_rule(direct):
    text = "Home\n\nThe kiln is hot.\r\nLue lisää tästä\nThe kiln is hot.\n窑很热。"
    rules = {"min_words": 2, "drop": r"lisää\b", "unique": True}
    summary = curate(direct, [text, "Menu\n", ""], [{"lines": rules}])
    assert written(direct) == [{"text": "\nThe kiln is hot.\r\n窑很热。"}, {"text": ""}]
    assert summary.records.dropped == {"no_lines": 1}
    curate(direct, [chat("a.\nb", "c\nd.")], [{"lines": {"keep": r"\.$"}}])
    assert written(direct) == [chat("a.", "d.")]


def test_normalize_keeps_code_and_joiners_unless_asked(direct):
    text = "\ufeff a\u0308\u00ad\r\n    می\u200cخواهم  “ﬁ”\x00\n\n\n\nΟΣ\x1f "
    assert after(direct, [text], "normalize") == ["ä\n    می\u200cخواهم  “ﬁ”\n\n\n\nΟΣ"]
    everything = {"unicode": "NFKC", "whitespace": True, "quotes": True, "lowercase": True}
    assert after(direct, [text], {"normalize": everything}) == ['ä\nمی\u200cخواهم "fi"\n\nος']


def test_no_character_that_nfc_could_change_passes_its_sieve():
    signs = of_texts([chr(n) for n in range(sys.maxunicode // 8) if not 0xD800 <= n < 0xE000])
    passed = signs.filter(pc.invert(pc.match_substring_regex(signs, normalize._MAY_COMPOSE)))
    assert unicodedata.is_normalized("NFC", "a".join(passed.to_pylist()))
    assert not any(map(unicodedata.combining, passed.to_pylist()))


def test_every_measure_of_a_small_text(direct):
    curate(direct, ["Äx 12!\n\nÄx 12!\nok"], ["measure"])
    assert written(direct)[0] == {
        "text": "Äx 12!\n\nÄx 12!\nok",
        "characters": 17,
        "bytes": 19,
        "words": 5,
        "lines": 3,
        "mean_word_length": 2,
        "symbol_fraction": 2 / 12,
        "digit_fraction": 4 / 12,
        "uppercase_fraction": 2 / 6,
        "repeated_fraction": 0,
        "repeated_line_fraction": 1 / 3,
    }


def test_normalize_mends_mojibake_escapes_and_indents(direct):
    mended = {
        "cafÃ© â€œoneâ€\x9d\nvoilà, SÃO": "café “one”\nvoilà, SÃO",
        "Привет, мир".encode().decode("cp1251"): "Привет, мир",
        "«CAFÉ» und „GRUẞ“ für 5 €, „Spaß“": "«CAFÉ» und „GRUẞ“ für 5 €, „Spaß“",
        "\x1b[1;31mError\x1b(B\x1b[m \x1b]8;;a\x1b\\link": "Error link",
        "\n    if a:\n        b\n    c\n": "if a:\n    b\nc",
        "\u3000One\ntwo ": "One\ntwo",
    }
    assert after(direct, list(mended), "normalize") == list(mended.values())


@pytest.mark.parametrize(
    "unit", ["窯は熱い．", "بھٹی گرم ہے۔ ", "Uuni on kuuma… ", "เก้าอี้", "👩‍👩‍👧", "🇫🇮", "e\u0301"]
)
def test_a_chunk_ends_at_a_stop_and_never_inside_a_letter(direct, unit):
    pieces = after(direct, [unit * 30], {"chunk": 33})
    assert "".join(pieces) == unit * 30
    whole = "(?:เก้|า|อี้)+" if unit == "เก้าอี้" else f"(?:{unit})+"
    assert all(regex.fullmatch(whole, piece) for piece in pieces)


@pytest.mark.parametrize("most", range(30, 60, 7))
def test_a_chunk_holds_a_formula_whole(direct, most):
    text = "so $a + b = c. 5$ and then $$x +\ny$$ too " * 9
    pieces = after(direct, [text], {"chunk": most})
    assert "".join(pieces) == text and max(map(len, pieces)) <= most
    for formula in ("$a + b = c. 5$", "$$x +\ny$$"):
        assert sum(piece.count(formula) for piece in pieces) == 9


def test_a_phone_is_found_before_its_extension(direct):
    rows = direct.curate([{"text": "(212) 555-0187x12 or +44 20 7946 0958ext.3"}], "redact")
    assert rows[0]["text"] == "<PHONE>x12 or <PHONE>ext.3"
