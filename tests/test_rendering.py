"""The text is what a reader of the page sees, with formulas as LaTeX."""

import json
from collections import Counter

import pytest

from tests.web_pages import PROSE, epub, members, page, paragraphs, response
from tokenkiln.documents.epub import epub_text
from tokenkiln.records.rows import BadRow
from tokenkiln.web.extraction import Extraction

main, whole = Extraction().text, Extraction("whole").text
KATEX = (
    '<span class="katex"><span class="katex-mathml"><math><semantics><mi>r</mi><annotation '
    'encoding="application/x-tex">r^2</annotation></semantics></math></span>'
    '<span class="katex-html" aria-hidden="true">r2</span></span>'
)
WIKIPEDIA = (
    '<span class="mwe-math-element"><span style="display: none;"><math alttext="{\\displaystyle '
    'a^2}"><mi>a</mi></math></span><img class="mwe-math-fallback-image-inline" alt="a"></span>'
)
MATHJAX_2 = (
    '<span class="MathJax_Preview">x2</span><span class="MathJax"><math><mi>x</mi></math></span>'
    '<script type="math/tex">x^2 % a square\n+1</script>'
)
IN_A_SENTENCE = {
    "10<sup>6</sup>, 3·10<sup>-4</sup> and 101<sub>2</sub>": "10⁶, 3·10⁻⁴ and 101₂",
    "2<sup>n+1</sup> a<sub>i</sub> 2<sup>2<sup>3</sup></sup>": "2^{n+1} a_{i} 2^{2³}",
    "the 4<sup>th</sup> Acme<sup>®</sup>": "the 4th Acme®",
    '10<span style="vertical-align: super">6</span>': "10⁶",
    '1911<a epub:type="noteref"><sup>3</sup></a>': "1911",
    '1911<sup><a href="#n3">[3]</a></sup>': "1911",
    '19<span role="doc-pagebreak">12</span>11': "1911",
    '<g class="gr">a</g> <path>b</path><svg><g><text>c</text></g></svg> B': "a b B",
    '<span data-tex="x^2">x2</span>': "$x^2$",
    '<a href="#area">km<sup>2</sup></a>': "km²",
    "<s>20</s>15": "20 15",
    'a<span style="DISPLAY: none"> b</span><b hidden>c</b>': "a",
    '<span class="sr-only">15 euros</span><span aria-hidden="true">€15</span>': "€15",
    '5 <font face="Symbol">m</font>g': "5 μg",
    'a <img src="a.png" alt="Save"> b <img alt="🔥">': "a Save b 🔥",
    "e<sup>st</sup>, the n<sup>th</sup>": "e^{st}, the nth",
    '10<span style="position:relative; top:-.5em; font-size:75%">6</span>': "10⁶",
    'a<span style="position:relative; top:-.5em">b</span> H<span class="sub">2</span>O': "ab H₂O",
    '<span class="frac">2<span class="sr-only">+</span><b>1</b>⁄<b>2</b></span>': "2+1⁄2",
    '<span class="sfrac"><span class="num">a + 1</span><span class="sr-only">/</span>'
    '<span class="den">2</span></span>': "(a + 1)/2",
    '√<span style="border-top:1px solid">x + 1</span>': "√(x + 1)",
    '0.<span style="text-decoration:overline">3</span>': "0.3\u0305",
    "H<span><sup></sup><br><sub>2</sub></span>O": "H₂O",
    'SO<span class="template-chem2-su"><span>2−</span><span>4</span></span>': "SO₄²⁻",
    '<b class="a-offscreen">€19.99</b><b aria-hidden="true">€<i>19</i><i>99</i></b>': "€19.99",
    '5<a href="#fn1">1</a> and note <a href="#fn2">2</a>': "5 and note 2",
    '5<sup class="reference">: 12</sup>': "5",
    '1911<span class="sidenote">25 of them</span>': "1911 (25 of them)",
    '<span style="display:block">1</span><span style="display:block">2</span>': "1 2",
    '5 <span style="font-family: Symbol, serif">m</span>g': "5 μg",
    '<img class="math" alt="theta"> <img alt="x^2 + 1">': "$theta$ $x^2 + 1$",
    '<object data="math/1.svg">x^2</object>': "$x^2$",
    KATEX: "$r^2$",
    KATEX * 2: "$r^2$ $r^2$",
    WIKIPEDIA: "$a^2$",
    MATHJAX_2: "$x^2 +1$",
    '<span class="math">\\(a &lt; b\\)</span>': "$a < b$",
    "\\(\\alpha\\), not <code>\\(\\beta\\)</code>": "$\\alpha$, not \\(\\beta\\)",
    "the group \\(a*\\)": "the group \\(a*\\)",
    '<img class="math" alt="x_1">': "$x_1$",
    '<img src="https://s0.wp.com/latex.php?latex=a%2Bb&bg=fff">': "$a+b$",
    '<math alttext="one half"><mfrac><mn>1</mn><mn>2</mn></mfrac></math>': "$\\frac{1}{2}$",
    "<m:math><m:msqrt><m:mn>2</m:mn></m:msqrt></m:math>": "$\\sqrt{2}$",
}


@pytest.mark.parametrize(("markup", "text"), IN_A_SENTENCE.items())
def test_a_sentence_says_what_the_page_shows(markup, text):
    body = paragraphs([*PROSE[:2], f"The potter wrote {markup} on the wall.", *PROSE[2:]])
    wanted = "\n\n".join([*PROSE[:2], f"The potter wrote {text} on the wall.", *PROSE[2:]])
    assert main(page(body)) == epub_text(epub([body]), Counter()) == wanted


CELL = "<mtd><mn>{}</mn></mtd>".format
MATHML = {
    "<mi>α</mi><mi>x</mi><mo>≤</mo><mi>sin</mi><mo>&#x2061;</mo><mi>y</mi>": r"\alpha x\leq\sin y",
    "<mroot><mi>x</mi><mn>3</mn></mroot>": r"\sqrt[3]{x}",
    "<msup><mrow><mi>a</mi><mi>b</mi></mrow><mn>10</mn></msup>": "{ab}^{10}",
    "<msup><mi>f</mi><mo>′</mo></msup><mi>ℝ</mi><mo>%</mo>": r"f'\mathbb{R}\%",
    "<munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover>": r"\sum_{i}^{n}",
    "<mover><mi>v</mi><mo>→</mo></mover><mtext> if so</mtext>": r"\vec{v}\text{ if so}",
    "<mfenced><mi>a</mi><mi>b</mi></mfenced>": "(a,b)",
    '<mo>(</mo><mfrac linethickness="0"><mi>n</mi><mi>k</mi></mfrac><mo>)</mo>': r"\binom{n}{k}",
    f"<mo>[</mo><mtable><mtr>{CELL(1)}{CELL(2)}</mtr><mtr>{CELL(3)}</mtr></mtable><mo>]</mo>": (
        r"\begin{bmatrix} 1 & 2 \\ 3 \end{bmatrix}"
    ),
    "<mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts>": "{}^{14}C",
}


@pytest.mark.parametrize(("mathml", "latex"), MATHML.items())
def test_mathml_becomes_latex(mathml, latex):
    assert whole(f"<math>{mathml}</math>") == f"${latex}$"


CODE = "```\nif a:\n\n    b\n```"
BLOCKS = {
    '<div style="font-family: monospace; white-space: pre"><div>if a:</div><br><div>    b</div>'
    "</div>": CODE,
    '<code class="language-py">if a:\n\n    b</code>': CODE,
    '<code style="white-space: pre-wrap">if a:\n\n    b</code>': CODE,
    '<div><pre>if a:\n\n    b</pre><div class="line-numbers-wrapper">1<br>2<br>3</div></div>': CODE,
    '<p style="white-space: pre-line">In 1911\n25 fell</p>': "In 1911\n25 fell",
    '<h2>Clay<a class="header-anchor" href="#clay">#</a></h2>': "Clay",
    "<table><tr><td></td><td><math display=block><mi>a</mi></math></td><td>(1)</td></tr>"
    "</table>": "$$a$$\n(1)",
    '<table class="ltx_eqn_table"><tr><td><math><mi>a</mi></math></td><td></td><td>(1)</td></tr>'
    "</table>": "$a$ (1)",
    "<table><thead><tr><th>A</th><th>B</th></tr></thead><tfoot><tr><td>Sum</td><td>1</td></tr>"
    '</tfoot><tr><td>Dry</td><td><img alt="Yes"></td></tr></table>': "A | B\nDry | Yes\nSum | 1",
    '<div role="table"><div role="row"><b role="cell">1</b><b role="cell">2</b></div>'
    "</div>": "1 | 2",
    '<pre><span class="linenos">1</span>if a:\n<span class="ln">2</span>\n    b</pre>': CODE,
    "<table><tr><td><pre>1\n2\n3</pre><td><pre>if a:\n\n    b</pre></table>": CODE,
    "<pre><div>if a:<br></div><div><br></div><div>    b<br></div><button>Copy</button></pre>": CODE,
    '<div class="fragment"><div class="line">if a:</div>\n<div class="line"></div>\n'
    '<div class="line">    b</div></div>': CODE,
    "<pre>```\na\n```</pre>": "````\n```\na\n```\n````",
    '<table><tr><th>A<th colspan="2">B<tr><td rowspan="2">n<td>1<td rowspan="2">2<tr><td>a | b'
    '<tr><td colspan="2">x<td>y</table>': "A | B | B\nn | 1 | 2\nn | a \\| b | 2\nx |  | y",
    '<ol type="a"><li>x<li value="7">y<li>z</ol>': "a. x\ng. y\nh. z",
    '<ol reversed type="I"><li>w<li>x<li>y<li>z</ol>': "IV. w\nIII. x\nII. y\nI. z",
    '<p>So <math display="block"><mi>x</mi></math> holds.</p>': "So\n$$x$$\nholds.",
    "<p>\\[a \\\\<br>\\beta\\]</p><p>$$\\gamma$$</p>": "$$a \\\\ \\beta$$\n\n$$\\gamma$$",
    '<p>Yes.</p><div style="display:none"><p>Buy pills.</p></div>': "Yes.",
    '<p>Why?</p><div role="tabpanel" hidden><p>Because.</p></div>': "Why?\n\nBecause.",
}


@pytest.mark.parametrize(("markup", "text"), BLOCKS.items())
def test_code_tables_lists_and_displayed_formulas_keep_their_shape(markup, text):
    assert whole(markup) == text
    body = paragraphs(PROSE[:3]) + markup + paragraphs(PROSE[3:])
    assert text.rpartition("\n\n")[2] in main(page(body))


def test_a_folded_answer_stays():
    for opener in ("<h3>Why?</h3>", "<div><button>Clay</button></div>"):
        assert whole(f"{opener}<div hidden>{PROSE[0] * 2}</div>").endswith(PROSE[0])
    assert whole(f"<h3>Clay</h3><div hidden>{PROSE[0] * 2}</div>") == "Clay"


def test_pandocs_formulas_are_tex_where_a_script_typesets_them():
    formula = '<p><span class="math inline">|x|</span></p>'
    assert (whole(f'<script src="katex.js"></script>{formula}'), whole(formula)) == ("$|x|$", "|x|")


def test_a_books_style_sheet_raises_and_hides():
    style = "<style>span.c1 { vertical-align: super } .c2, .c3 { display: none }</style>"
    book = epub([f'{style}<p>10<span class="c1">6</span><span class="c3">7</span></p>'])
    assert epub_text(book, Counter()) == "10⁶"


UNKNOWN = "<math><mstack><mn>1</mn></mstack></math>"
LOSSY = (
    f"<p>Clay is wet. It holds {UNKNOWN} parts. Call f() to dry it (or {UNKNOWN}) well.</p>"
    '<p>Heat helps. We get</p><div class="math"><img src="1.png"></div><p>as shown. It is so.</p>'
    '<p>The sum of <img src="2.png"> and one is odd.</p>'
)
WITHOUT_LOSSES = "Clay is wet. Call f() to dry it well.\n\nHeat helps.\n\nIt is so."


def test_what_cannot_be_rendered_takes_its_sentence_or_its_bracket():
    counts = Counter()
    assert whole(LOSSY, None, counts) == WITHOUT_LOSSES
    assert counts == {"sentences_left_out": 5, "brackets_left_out": 1}


def test_the_summary_counts_the_losses_of_files_and_archives(direct):
    (direct.folder / "a.html").write_text(LOSSY)
    (direct.folder / "a.warc.gz").write_bytes(members([response("http://a.example/", LOSSY)]))
    sources = [{"path": name, "extractor": "whole"} for name in ("a.html", "a.warc.gz")]
    summary = direct.call(flow="curate", sources=sources)
    assert summary.details["extraction"] == {"sentences_left_out": 10, "brackets_left_out": 2}


def test_the_step_extract_turns_a_column_into_text(direct):
    pages = [page(), LOSSY, None, "<script>run()</script>", 7]
    rows = (json.dumps({"url": f"http://a.example/{n}", "html": p}) for n, p in enumerate(pages))
    (direct.folder / "a.jsonl").write_text("\n".join(rows))
    summary = direct.call(
        flow="curate",
        sources=["a.jsonl"],
        steps=[{"extract": {"of": "html"}}],
        formats=["jsonl"],
        max_bad_fraction=0.5,
    )
    files = (direct.folder / summary.output).glob("train/*.jsonl")
    texts = [json.loads(line)["text"] for file in files for line in file.read_text().splitlines()]
    assert "\n\n".join(PROSE) in texts
    assert summary.records.dropped == {"no_main_text": 2, "bad_row": 1}
    assert summary.details["extraction"]["brackets_left_out"] == 1


def test_merged_cells_cannot_fill_the_memory():
    cell = f'<th rowspan="0" colspan="1000">{"x" * 900}'
    with pytest.raises(BadRow, match="merged cells"):
        whole(f"<table><tr>{cell}{'<tr><td>a' * 1000}")


@pytest.mark.parametrize(
    "html",
    [
        f'<a href="/">Home<div>{paragraphs()}</div>',
        page(f'<p><a href="/clay">{PROSE[0]}</p>{paragraphs(PROSE[1:])}'),
    ],
    ids=["around", "within"],
)
def test_a_link_that_is_never_closed_does_not_swallow_the_text(html):
    assert main(html).endswith("\n\n".join(PROSE))


def test_a_pages_own_charset_overrules_a_servers_default():
    text = "Печь затопили до рассвета."
    assert whole(f"<meta charset=windows-1251><p>{text}".encode("cp1251"), "ISO-8859-1") == text
    assert whole("<meta charset=utf-8><p>Töpfer".encode("latin-1"), "ISO-8859-1") == "Töpfer"
