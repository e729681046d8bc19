"""The share of formulas, code blocks and table cells that come out right, beside trafilatura.

The pages are Debian's documentation packages, fetched with apt-get. The references come from pandoc
and from the pages' own TeX. TOKENKILN_BENCH_PAGES is the pages of each package, 25 by default.
"""

import json
import os
import random
import re
import shutil
import subprocess
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

import lxml.html
import trafilatura

from benchmarks.harness import WORK, print_table
from tokenkiln.documents.epub import epub_text
from tokenkiln.documents.word.reader import docx_text
from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.web.extraction import Extraction

SETS = {
    "used in development": "python-mpmath-doc libeigen3-doc postgresql-doc-15 maxima-doc "
    "python-cvxopt-doc debian-reference-en",
    "kept apart": "ceres-solver-doc octave-doc gap-doc git-doc nodejs-doc debian-policy "
    "sqlite3-doc cargo-doc",
}
FOLDER = WORK / "fidelity"
KINDS = ("formulas", "code blocks", "cells")
FORMULAS_CONVERTED = 1000
_UNSEEN = (
    "//script|//style|//nav|//*[@hidden]|//*[@class='navheader' or @class='navfooter']"
    "|//*[@class='linenos' or @class='lineno' or @class='headerlink' or @class='ttc']"
)
_DELIMITED = re.compile(r"(?s)\\\((.+?)\\\)|\\\[(.+?)\\\]|\$\$(.+?)\$\$")
_SIDE_BY_SIDE = {"a", "abbr", "b", "code", "em", "font", "i", "kbd", "samp", "span", "strong", "tt"}
_SIDE_BY_SIDE |= {"var", "small", "big", "u", "wbr"}


@dataclass
class Reference:
    formulas: list[str]
    code: list[str]
    rows: list[list[str | None]]
    """None is a column that a merged cell covers."""
    numbers: set[str]


def main() -> None:
    if not (shutil.which("pandoc") and shutil.which("apt-get")):
        print("\nSkipped the fidelity benchmark: it needs pandoc and apt-get.")
        return
    pages()
    converted()


def pages() -> None:
    extractors: dict[str, Callable[[bytes], str]] = {
        "tokenkiln": Extraction().text,
        "tokenkiln, whole": Extraction("whole").text,
        "trafilatura": lambda html: trafilatura.extract(html, include_formatting=True) or "",
    }
    rows = []
    for title, packages in SETS.items():
        files = [file for package in packages.split() for file in pages_of(package)]
        references = list(map(reference_of, files))
        for name, extract in extractors.items():
            right, wanted = Counter(), Counter()
            for file, reference in zip(files, references, strict=True):
                text = ""
                with suppress(BadRow, Dropped):
                    text = extract(file.read_bytes())
                for kind, _, is_right in verdicts(text, reference):
                    wanted[kind] += 1
                    right[kind] += is_right
            shares = [_share(right[kind], wanted[kind]) for kind in KINDS]
            rows.append([title, len(files), name, *shares, wanted["numbers"] - right["numbers"]])
    print_table(
        "Documentation pages: what comes out right",
        ["set", "pages", "extractor", *KINDS, "numbers not on the page"],
        rows,
    )


def converted() -> None:
    """The pages' formulas, as pandoc writes them. Only the EPUB keeps their TeX."""
    rows = []
    for title, packages in SETS.items():
        for name, pairs in round_trips(packages).items():
            rows.append([title, name, _share(sum(same for *_, same in pairs), len(pairs))])
    print_table(
        "Formulas that mean the same after a round trip", ["set", "through", "formulas"], rows
    )


def _share(right: int, wanted: int) -> str:
    return f"{right / max(wanted, 1):.1%} of {wanted:,}"


@cache
def pages_of(package: str) -> list[Path]:
    """A seeded sample of those that have code, a table or a formula."""
    if not (folder := FOLDER / package).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=FOLDER, check=True)
        subprocess.run(["dpkg-deb", "-x", *FOLDER.glob(f"{package}_*.deb"), folder], check=True)
    files = sorted(file for file in folder.rglob("*.html") if file.is_file())
    random.Random(0).shuffle(files)
    telling = re.compile(rb'<pre|<th[ >]|class="(math|fragment)|\\\(')
    files = [f for f in files if f.stat().st_size < 200_000 and telling.search(f.read_bytes())]
    return files[: int(os.environ.get("TOKENKILN_BENCH_PAGES", 25))]


def pandoc(text: str, *options: str) -> bytes:
    kept = FOLDER / "pandoc" / sha256(repr((text, options)).encode()).hexdigest()
    if not kept.exists():
        command = ["pandoc", "--quiet", "-o", "-", *options]
        made = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(made.stdout)
    return kept.read_bytes()


@cache
def reference_of(file: Path) -> Reference:
    tree = lxml.html.fromstring(file.read_bytes(), parser=lxml.html.HTMLParser(encoding="utf-8"))
    numbers = set(re.findall("[0-9]+", "".join(_shown(tree))))
    is_typeset = "mathjax" in file.read_text(errors="replace").lower()
    for node in tree.xpath(_UNSEEN):
        node.drop_tree()
    formulas = tree.xpath("//img[@class='math']/@alt|//div[@class='math']//img/@alt")
    for text in tree.xpath("//body//text()[not(ancestor::pre or ancestor::code)]") * is_typeset:
        formulas += ["".join(groups) for groups in _DELIMITED.findall(text)]
    listings = [
        "\n".join(line.text_content() for line in listing.xpath("div[@class='line']"))
        for listing in tree.xpath("//div[@class='fragment'][not(pre)]")
    ]
    for picture in tree.xpath("//img[@class='math']"):
        picture.tail = picture.get("alt") + (picture.tail or "")
    for picture in tree.xpath("//img"):
        picture.drop_tree()
    markup = lxml.html.tostring(tree, encoding="unicode")
    document = json.loads(pandoc(markup, "-f", "html", "-t", "json", "--preserve-tabs"))["blocks"]
    code = [text for _, text in _nodes(document, "CodeBlock")] + listings
    rows = [row for table in _nodes(document, "Table") for row in _rows(table)]
    return Reference(list(map(str, formulas)), list(filter(str.strip, code)), rows, numbers)


def _shown(node: lxml.html.HtmlElement) -> Iterator[str]:
    edge = "" if node.tag in _SIDE_BY_SIDE or not isinstance(node.tag, str) else " "
    yield f"{edge}{node.get('alt', '')}{node.text or ''}" if isinstance(node.tag, str) else ""
    for child in node:
        yield from _shown(child)
    yield edge + (node.tail or "")


def _nodes(tree: object, kind: str) -> Iterator[list]:
    if isinstance(tree, dict) and tree.get("t") == kind:
        yield tree["c"]
    for child in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from _nodes(child, kind)


def _words(tree: object) -> str:
    if isinstance(tree, list):
        return "".join(map(_words, tree))
    if not isinstance(tree, dict):
        return ""
    kind, content = tree["t"], tree.get("c")
    if kind == "Link" and any(_nodes(content, "Superscript")):  # a note's mark
        return ""
    return (
        content
        if kind == "Str"
        else content[1]
        if kind in ("Code", "CodeBlock", "Math")
        else _words(content)
    )


def _rows(table: list) -> Iterator[list[str | None]]:
    """Of a table of data, which has headings and holds no table and no listing."""
    _, _, _, head, bodies, foot = table
    has_listing = any("\n" in text.strip() for _, text in _nodes(table, "CodeBlock"))
    if not head[1] or has_listing or any(_nodes(table, "Table")):
        return
    rows = [*head[1], *(row for body in bodies for row in body[2] + body[3]), *foot[1]]
    covered: set[tuple[int, int]] = set()
    for number, (_, cells) in enumerate(rows):
        line: list[str | None] = []
        for _, _, down, across, blocks in cells:
            while (number, len(line)) in covered:
                line.append(None)
            covered |= {(number + r, len(line) + c) for r in range(down) for c in range(across)}
            line.append(_words(blocks))
        if len(cells) > 1:
            yield line


def verdicts(text: str, reference: Reference) -> Iterator[tuple[str, str, bool]]:
    """A formula has its TeX in delimiters, code its lines and indents, and a cell its column."""
    dense = "".join(text.split())
    for tex in reference.formulas:
        bare = "".join(re.sub(r"(?<!\\)%.*\n", "", tex).split()).removesuffix("\\")
        forms = (f"${bare}$", rf"\({bare}\)", rf"\[{bare}\]")
        yield "formulas", tex, any(form in dense for form in forms)
    for code in reference.code:
        yield "code blocks", code, _lines(code) in _lines(text)
    lines = [list(map(_letters, re.split(r"(?<!\S)\|(?!\S)", line))) for line in text.split("\n")]
    lines = [line for line in lines if len(line) > 1]
    lines += [line[1:] for line in lines if not line[0] and not line[-1]]  # as in Markdown
    for row in reference.rows:
        cells = {column: _letters(cell) for column, cell in enumerate(row) if cell}
        matches = ([line[at : at + 1] == [cell] for at, cell in cells.items()] for line in lines)
        best = max(matches, key=sum, default=[False] * len(cells))
        yield from (
            ("cells", f"{row[at]} in {row}", same) for at, same in zip(cells, best, strict=True)
        )
    unlisted = re.sub(r"(?m)^ *\d+\.(?= |$)", "", text)
    for number in set(re.findall("[0-9]+", unlisted)):
        yield "numbers", number, number in reference.numbers


def _lines(code: str) -> str:
    lines = (line.replace("\xa0", " ").rstrip() for line in code.split("\n"))
    return "\n".join(lines).strip("\n")


def _letters(cell: str) -> str:
    """Without the marks of formatting, in which the extractors differ."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell))


def round_trips(packages: str) -> dict[str, list[tuple[str, str, bool]]]:
    """For each format: a formula, what came out, and whether pandoc reads both alike."""
    files = (file for package in packages.split() for file in pages_of(package))
    found = sorted({" ".join(tex.split()) for file in files for tex in reference_of(file).formulas})
    found = random.Random(0).sample(found, min(len(found), FORMULAS_CONVERTED))
    known = {tex: shape for tex, shape in zip(found, _shapes(found), strict=True) if shape}
    source = _numbered(list(known))
    html = pandoc(source, "--mathml").decode()
    html = re.sub(r"(?s)<annotation.*?</annotation>", "", html)
    texts = {
        "MathML": Extraction("whole").text(html),
        "Word": docx_text(pandoc(source, "-t", "docx"), Counter()),
        "EPUB": epub_text(pandoc(source, "-t", "epub3", "-M", "title=Formulas"), Counter()),
    }
    results = {}
    for name, text in texts.items():
        given = dict(re.findall(r"(?m)^Formula (\d+) is\s+\$+(.*?)\$+$", text))
        ours = [given.get(str(number), "") for number in range(len(known))]
        alike = map(str.__eq__, known.values(), _shapes(ours))
        results[name] = list(zip(known, ours, alike, strict=True))
    return results


def _numbered(formulas: list[str]) -> str:
    return "".join(f"Formula {n} is $${tex}$$\n\n" for n, tex in enumerate(formulas))


def _shapes(formulas: list[str]) -> list[str]:
    """Each one's signs and structure, without spacing and fonts. Empty, if pandoc can't read it."""
    tree = lxml.html.fromstring(pandoc(_numbered(formulas), "--mathml").decode())
    paragraphs = (p for p in tree.iter("p") if (p.text or "").startswith("Formula"))
    maths = {p.text.split()[1]: p.find("math") for p in paragraphs}
    return ["" if (m := maths.get(str(n))) is None else _shape(m) for n in range(len(formulas))]


_ALIKE = str.maketrans("−∣∥·•‾^~→∗", "-|‖⋅∙¯\u0302\u0303\u20d7*")
_SCRIPTS = {
    "msub": "_",
    "munder": "_",
    "msup": "^",
    "mover": "^",
    "msubsup": "_^",
    "munderover": "_^",
}


def _shape(node: lxml.html.HtmlElement) -> str:
    parts = [_shape(child) for child in node if child.tag not in ("annotation", "mphantom")]
    if node.tag in _SCRIPTS:
        scripts = zip(_SCRIPTS[node.tag], parts[1:], strict=False)
        return parts[0] + "".join(s if set(s) <= {"'"} else f"{sign}<{s}>" for sign, s in scripts)
    if node.tag in ("mfrac", "msqrt", "mroot") or (node.tag in ("mtable", "mtr") and len(node) > 1):
        return f"{node.tag}<{('' if node.tag == 'msqrt' else ';').join(parts)}>"
    text = re.sub(r"[\s\u200b\u2061]", "", node.text or "").translate(_ALIKE)
    return unicodedata.normalize("NFKC", text).replace("′", "'") + "".join(parts)
