"""Word and PDF files say what their reader sees."""

from collections import Counter

import pytest

from tests.support import sample_file
from tests.web_pages import PROSE, docx, pdf
from tokenkiln.documents.pdf.reader import pdf_text
from tokenkiln.documents.word.reader import docx_text
from tokenkiln.records.rows import Dropped


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*runs, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{''.join(runs)}</w:p>"


def maths(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


def word(body, **parts):
    return docx_text(docx(body, **parts), Counter())


def field(instruction, result, settings=""):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin">{settings}</w:fldChar></w:r>'
        f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
        f'<w:r><w:fldChar w:fldCharType="separate"/></w:r>{run(result)}'
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


RAISED, MONO = '<w:vertAlign w:val="superscript"/>', '<w:rFonts w:ascii="Consolas"/>'
ROOT = f"<m:rad><m:deg/><m:e>{maths(3)}</m:e></m:rad>"
LIMITS = f"<m:sub>{maths('i=1')}</m:sub><m:sup>{maths('n')}</m:sup><m:e>{maths('i')}</m:e>"
RUBY = f"<w:rt>{run('かま')}</w:rt><w:rubyBase>{run('窯')}</w:rubyBase>"
RUNS = {
    run(10) + run("n", RAISED) + run("+1", RAISED): "10^{n+1}",
    run(10) + run(6, '<w:rStyle w:val="Up"/>'): "10⁶",
    f"<m:oMath>{maths('x=')}<m:f><m:num>{ROOT}</m:num><m:den>{maths(2)}</m:den></m:f></m:oMath>": (
        r"$x=\frac{\sqrt{3}}{2}$"
    ),
    f'<m:oMath><m:nary><m:naryPr><m:chr m:val="∑"/></m:naryPr>{LIMITS}</m:nary></m:oMath>': (
        r"$\sum_{i=1}^{n}i$"
    ),
    run("m", '<w:rFonts w:ascii="Symbol"/>')
    + '<w:r><w:sym w:font="Symbol" w:char="F0B1"/></w:r>': "μ±",
    run("a") + run("b", "<w:vanish/>") + run("c", '<w:vanish w:val="0"/>'): "ac",
    f"<w:r><w:ruby>{RUBY}</w:ruby></w:r>": "窯",
    f"<w:fldSimple>{run(3)}</w:fldSimple><w:dir>{run('שלום')}</w:dir>": "3שלום",
    field("REF a", "3.1"): "3.1",
    field("FORMCHECKBOX", "", "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>"): "☒",
    run("page") + '<w:r><w:br w:type="page"/></w:r>' + run("Next"): "page\nNext",
    f"<w:del>{run('old')}</w:del><w:ins>{run('new')}</w:ins>": "new",
    run("&lt;b&gt; &amp;amp;"): "<b> &amp;",
}


@pytest.mark.parametrize(("runs", "text"), RUNS.items(), ids=RUNS.values())
def test_a_word_paragraph_says_what_it_shows(runs, text):
    styles = f'<w:style w:type="character" w:styleId="Up"><w:rPr>{RAISED}</w:rPr></w:style>'
    assert word(paragraph(run("See "), runs, run(" here.")), styles=styles) == f"See {text} here."


def test_words_lists_have_the_numbers_that_it_draws():
    levels = [(3, "decimal", "%1."), (1, "decimal", "%1.%2"), (1, "lowerLetter", "(%3)")]
    kind = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for at, (start, style, text) in enumerate(levels)
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{kind}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{n}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for n, more in [(1, ""), (2, restart)]
    )
    item = '<w:numPr><w:ilvl w:val="{}"/><w:numId w:val="{}"/></w:numPr>'.format
    places = [(0, 1), (1, 1), (2, 1), (1, 1), (0, 1), (1, 1), (0, 2), (0, 2)]
    text = word(
        "".join(paragraph(run("x"), settings=item(*at)) for at in places), numbering=numbering
    )
    assert text.split()[::2] == ["3.", "3.1", "(a)", "3.2", "4.", "4.1", "1.", "2."]


def test_words_code_tables_boxes_and_notes_are_kept():
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(run(text))}</w:tc>"

    box = f"<w:txbxContent>{paragraph(run('Boxed.'))}</w:txbxContent>"
    box = f"<w:r><w:drawing>{box}</w:drawing></w:r>"
    rows = [
        cell("North", '<w:vMerge w:val="restart"/>') + cell(1) + cell(2),
        cell("", "<w:vMerge/>") + cell(3) + cell(4),
        cell("Sum", '<w:gridSpan w:val="2"/>') + cell(6),
    ]
    body = paragraph(run("In 1911"), '<w:r><w:footnoteReference w:id="2"/></w:r>', box)
    body += paragraph(run("if a:", MONO)) + paragraph() + paragraph(run("    b", MONO))
    body += f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"
    assert word(
        body, footnotes=f'<w:footnote w:id="2">{paragraph(run("Or so."))}</w:footnote>'
    ) == (
        "In 1911\n\nBoxed.\n\n```\nif a:\n\n    b\n```\n\n"
        "North | 1 | 2\nNorth | 3 | 4\nSum |  | 6\n\n1. Or so."
    )


def test_an_old_equation_object_takes_its_sentence():
    equation = '<w:r><w:object><w:OLEObject ProgID="Equation.3"/></w:object></w:r>'
    counts, body = Counter(), paragraph(run("Clay is wet. Its area is "), equation, run(" in all."))
    assert docx_text(docx(body), counts) == "Clay is wet."
    assert counts == {"sentences_left_out": 1}


def read(*pages, **options):
    return pdf_text(pdf(*pages, **options), 10**6, Counter())


def at(height, text):
    return f"BT /F 11 Tf 50 {height} Td ({text}) Tj ET "


@pytest.mark.parametrize(
    ("end", "start", "joined"),
    [
        ("labo-", "ratory", "laboratory"),
        ("long-", "term", "long-term"),
        ("COVID-", "19", "COVID-19"),
        ("2019-", "2021", "2019-2021"),
        ("north-", "and south-facing", "north- and south-facing"),
        ("E-", "Mail", "E-Mail"),
        ("Anglo-", "Saxon", "Anglo-Saxon"),
        ("https://a.example/big-", "kiln", "https://a.example/big-kiln"),
    ],
)
def test_only_a_hyphen_that_broke_a_word_goes(end, start, joined):
    lines = [f"The long-term plan names the {end}", f"{start} again."]
    assert read(lines) == f"The long-term plan names the {joined} again."
    if not start[0].isupper():
        assert read(lines[:1], lines[1:]) == read(lines)


def test_only_what_stands_in_a_pdfs_margins_goes():
    bodies = [[f"Exercise {n + 1}", PROSE[n], f"Answer: {n + 4}"] for n in range(6)]
    wanted = "\n\n".join(map("\n".join, bodies))
    assert read(*bodies) == wanted
    pages = [
        at(750, f"Chapter {'AB'[n // 3]}")
        + "".join(map(at, (700, 686, 110), body))
        + at(40, f"Page {n + 7} of 90")
        for n, body in enumerate(bodies)
    ]
    assert read(*pages) == wanted


@pytest.mark.parametrize(
    ("stream", "letters", "text"),
    [
        ("(held 10) Tj /F 7 Tf 4 Ts (6) Tj /F 11 Tf 0 Ts ( cells) Tj", None, "held 10⁶ cells"),
        ("(H) Tj /F 7 Tf -2 Ts (2) Tj /F 11 Tf 0 Ts (O) Tj", None, "H₂O"),
        (r"[(caf) -111 (\264) 444 (e)] TJ", None, "café"),
        ("(ABC) Tj", {"A": "⽇", "B": "本", "C": "⻑"}, "日本長"),
        ("(CBA) Tj", {"A": "س", "B": "لا", "C": "م"}, "سلام"),
        ("(CBA) Tj", {"A": "س", "B": "\ufefc", "C": "م"}, "سلام"),
        ("(It is wet. Add 5 Ag of it to the clay.) Tj", {"A": "\ue001"}, "It is wet."),
    ],
)
def test_a_pdfs_glyphs_become_the_letters_that_they_show(stream, letters, text):
    assert read(f"BT /F 11 Tf 50 400 Td {stream} ET", letters=letters) == text


def test_a_pdfs_code_keeps_its_lines_and_indents():
    code = "(for each_pier in the_piers_of_the_harbour) Tj 24 -12 Td (dry) Tj -24 -24 Td (end) Tj"
    stream = f"BT 50 700 Td /F 10 Tf (Run this.) Tj 0 -12 Td /C 10 Tf {code} ET"
    listing = "for each_pier in the_piers_of_the_harbour\n    dry\n\nend"
    assert read(stream) == f"Run this.\n```\n{listing}\n```"


def test_pandocs_listings_stay_apart_and_whole_in_a_word_list():
    styles = '<w:style w:styleId="C"><w:name w:val="Source Code"/></w:style>'
    numbering = (
        '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="bullet"/>'
        '<w:lvlText w:val=" "/></w:lvl></w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    settings = '<w:pStyle w:val="C"/><w:numPr><w:numId w:val="1"/></w:numPr>'
    listing = paragraph(run("if a:"), "<w:r><w:br/></w:r>", run("  b"), settings=settings)
    text = word(listing * 2, styles=styles, numbering=numbering)
    assert text == "```\nif a:\n  b\n```\n\n```\nif a:\n  b\n```"


def test_a_pdf_whose_fonts_name_no_letters_is_dropped():
    with pytest.raises(Dropped, match="garbled_pdf"):
        read(["ABBA BAAB"], letters={"A": "\ue001", "B": "\ue002"})


def test_a_real_book_loses_its_running_heads_and_keeps_its_powers():
    book = sample_file("documents/real/GeoTopo-komprimiert.pdf").read_bytes()
    text = pdf_text(book, 10**7, Counter())
    assert "METRISCHE RÄUME" not in text
    assert "(x, y, z) ↦ x²+y²+z²−1" in text
